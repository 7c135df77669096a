/* SPDX-License-Identifier: MIT */
/* Running a product, and adding up its parts where the depth is split. */
#include <stdlib.h>

#include "core/error.h"
#include "gpu/commands/commands.h"
#include "gpu/commands/product.h"

void product_start(struct product *product, const struct view *a, const struct view *b,
		   const struct view *addend, const struct view *out)
{
	struct grid *grids[] = { &product->batch, &product->rows, &product->columns,
				 &product->depth };

	product->out = out;
	product->starts[A] = (int64_t)view_address(a);
	product->starts[B] = (int64_t)view_address(b);
	product->starts[ADDEND] = addend ? (int64_t)view_address(addend) : 0;
	product->starts[TARGET] = (int64_t)view_address(out);
	product->starts[SPLIT] = 0;
	for (int side = 0; side < WINDOW_AXES; side++)
		product->starts[Z + side] = product->extents[side] = 0;
	product->padded_sides = 0;
	for (size_t i = 0; i < ARRAY_SIZE(grids); i++) {
		grids[i]->operands = SPLIT;
		grids[i]->rank = 0;
	}
}

/* Integers wrap, so the signed dtypes share the kernels of the unsigned ones. */
static lt_dtype element_dtype(const struct product *product)
{
	return is_float(product->out->dtype) ? product->out->dtype :
					       bits_dtype(product->out->dtype);
}

void product_start_kernel(struct kernel *kernel, const char *template, int operands,
			  const struct product *product, lt_dtype out_dtype)
{
	kernel_start(kernel, template, operands);
	kernel_set(kernel, "PADDED_SIDES", product->padded_sides);
	kernel_set_dtype(kernel, "E", element_dtype(product));
	kernel_set_dtype(kernel, "OUT", out_dtype);
	kernel_push(kernel, product->starts, operands);
	kernel_push(kernel, product->extents, WINDOW_AXES);
	for (int side = 0; side < WINDOW_AXES; side++)
		kernel->max_index +=
			(double)(llabs(product->starts[Z + side]) + product->extents[side]);
}

/* Only windows of rank 3 need a fourth axis, so all other products share one variant. */
void product_push_axes(struct kernel *kernel, const char *setting, const struct grid *grid)
{
	int rank = (int)max64(grid->rank, 3);

	kernel_set(kernel, setting, rank);
	kernel_push_axes(kernel, grid, rank);
}

lt_status product_run(struct job *job, const struct product *product)
{
	struct product_plan plan =
		(is_thin_product(product) ? plan_dots : plan_tiles)(job->gpu, product);
	struct view out = *product->out;
	struct product parts = *product;
	struct grid *grids[] = { &parts.columns, &parts.rows, &parts.batch }, lines = { 1 };
	struct partials partials = { .chunks = plan.splits };

	out.dtype = element_dtype(product);
	if (plan.splits == 1)
		return plan.launch(job, product, &plan, out.dtype, 0);

	for (size_t i = 0; i < ARRAY_SIZE(grids); i++) {
		int64_t step = grid_count(&lines);

		for (int axis = 0; axis < grids[i]->rank; axis++)
			ADD_AXIS(&lines, grids[i]->axes[axis].extent,
				 grids[i]->axes[axis].strides[TARGET]);
		grid_set_dense(grids[i], TARGET, step);
	}
	partials.dtype = sum_dtype(out.dtype);
	TRY(job_scratch_bytes(job, grid_count(&lines) * plan.splits * dtypes[partials.dtype].size,
			      &partials.values));
	parts.starts[TARGET] = (int64_t)partials.values;
	TRY(plan.launch(job, &parts, &plan, partials.dtype, grid_count(&lines)));
	return gpu_fold_partials(job, FOLD_SUM, &partials, &lines, 0, &out);
}
