/* SPDX-License-Identifier: MIT */
/* A product with very few rows or columns, computed as a dot product for each element. */
#include "gpu/commands/product.h"

/* With no more rows or columns than this, most of each tile would be wasted. */
#define THIN 2
#define DOT_THREADS_PER_PROCESSOR 2048
#define MIN_DOT_TERMS 16
#define MAX_DOT_TERMS 4096
#define DOT_NEIGHBOURS 32 /* threads that read side by side */

bool is_thin_product(const struct product *product)
{
	return min64(grid_count(&product->rows), grid_count(&product->columns)) <= THIN &&
	       product->batch.rank + product->rows.rank + product->columns.rank < LT_MAX_RANK;
}

/* Returns how far apart neighbouring threads would read the larger operand, along this grid. */
static int64_t spacing(const struct product *product, const struct grid *grid)
{
	return grid_spacing(grid,
			    grid_count(&product->rows) >= grid_count(&product->columns) ? A : B);
}

static lt_status launch_dots(struct job *job, const struct product *product,
			     const struct product_plan *plan, lt_dtype out_dtype,
			     int64_t split_step)
{
	struct grid items = { PRODUCT_OPERANDS }, splits = items, depth = product->depth;
	struct {
		const struct grid *grid;
		int64_t spacing;
	} parts[] = { { &product->columns, spacing(product, &product->columns) },
		      { &product->rows, spacing(product, &product->rows) },
		      { &product->batch, spacing(product, &product->batch) },
		      { &splits, spacing(product, &depth) } };
	struct kernel kernel;

	ADD_AXIS(&splits, plan->splits, [TARGET] = split_step, [SPLIT] = 1);
	for (size_t left = ARRAY_SIZE(parts); left; left--) {
		size_t densest = 0;

		for (size_t i = 1; i < left; i++)
			if (parts[i].spacing < parts[densest].spacing)
				densest = i;
		for (int axis = 0; axis < parts[densest].grid->rank; axis++)
			grid_add(&items, &parts[densest].grid->axes[axis]);
		parts[densest] = parts[left - 1];
	}
	depth.operands = PRODUCT_OPERANDS;
	product_start_kernel(&kernel, dots_template, PRODUCT_OPERANDS, product, out_dtype);
	PUSH(&kernel, grid_count(&depth), plan->splits);
	product_push_axes(&kernel, "TERM_AXES", &depth);
	return kernel_launch_grid(job, &kernel, &items, 4);
}

struct product_plan plan_dots(const struct gpu *gpu, const struct product *product)
{
	int64_t depth = grid_count(&product->depth);
	int64_t splits = (int64_t)DOT_THREADS_PER_PROCESSOR * gpu->processors /
			 (grid_count(&product->batch) * grid_count(&product->rows) *
			  grid_count(&product->columns));

	/*
	 * If the depth is dense and the sums lie far apart, let neighbouring threads share one sum,
	 * so that their loads coalesce. Sums that lie close together, as a filter's do, coalesce
	 * already.
	 */
	if (spacing(product, &product->depth) == 1 &&
	    min64(spacing(product, &product->rows), spacing(product, &product->columns)) >=
		    DOT_NEIGHBOURS)
		splits = max64(splits, DOT_NEIGHBOURS);
	splits = min64(splits, depth / MIN_DOT_TERMS);
	return (struct product_plan){ launch_dots,
				      max64(max64(splits, 1), ceil_div(depth, MAX_DOT_TERMS)) };
}
