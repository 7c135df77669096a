/* SPDX-License-Identifier: MIT */
/* Planning a product, in tiles or as separate sums, and matmul through it. */
#include "gpu/product.h"

#include <stdlib.h>

#include "core/error.h"
#include "gpu/commands.h"

#define SIDE 16		       /* of the square of threads */
#define BLOCKS_PER_PROCESSOR 2 /* that keep a GPU busy */
#define LEAST_SPLIT_DEPTH 128

/* With no more rows or columns than this, most of each tile would be wasted. */
#define THIN 2
#define DOT_THREADS_PER_PROCESSOR 2048
#define LEAST_DOT_TERMS 16
#define MOST_DOT_TERMS 4096
#define DOT_NEIGHBOURS 32 /* threads that read side by side */

struct tiling {
	int rows, columns; /* that each thread has */
	int64_t row_tiles, column_tiles, tiles, split_depth, splits;
};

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
	product->starts[Y] = product->starts[X] = product->starts[SPLIT] = 0;
	product->height = product->width = 0;
	product->is_padded = false;
	for (size_t i = 0; i < ARRAY_SIZE(grids); i++) {
		grids[i]->operands = SPLIT;
		grids[i]->rank = 0;
	}
}

static int share_of(int64_t extent, int most)
{
	return (int)min64(most, 1 << min64(bits_for(ceil_div(extent, SIDE)), 3));
}

static void count_tiles(const struct product *product, struct tiling *tiling)
{
	tiling->row_tiles = ceil_div(grid_count(&product->rows), (int64_t)SIDE * tiling->rows);
	tiling->column_tiles =
		ceil_div(grid_count(&product->columns), (int64_t)SIDE * tiling->columns);
	tiling->tiles = tiling->row_tiles * tiling->column_tiles * grid_count(&product->batch);
}

/* The largest tiles that still fill the GPU, with the depth split where that helps. */
static struct tiling choose_tiling(const struct gpu *gpu, const struct product *product)
{
	int64_t wanted = (int64_t)BLOCKS_PER_PROCESSOR * gpu->processors;
	int64_t depth = grid_count(&product->depth);
	int64_t most_splits = max64(1, depth / LEAST_SPLIT_DEPTH);
	int most = dtypes[product->out->dtype].size == 8 ? 4 : 8;
	struct tiling tiling = { share_of(grid_count(&product->rows), most),
				 share_of(grid_count(&product->columns), most) };

	for (count_tiles(product, &tiling);
	     tiling.tiles * most_splits < wanted && tiling.rows * tiling.columns > 4;
	     count_tiles(product, &tiling))
		*(tiling.rows >= tiling.columns ? &tiling.rows : &tiling.columns) /= 2;
	tiling.splits = max64(1, min64(most_splits, wanted / tiling.tiles));
	tiling.split_depth = max64(SIDE, round_up(ceil_div(depth, tiling.splits), SIDE));
	tiling.split_depth = min64(tiling.split_depth, SIDE * turns_allowed(gpu));
	tiling.splits = max64(1, ceil_div(depth, tiling.split_depth));
	return tiling;
}

static void start_kernel(struct kernel *kernel, const char *template, int operands,
			 const struct product *product, lt_dtype out_dtype)
{
	lt_dtype dtype = product->out->dtype;

	kernel_start(kernel, template, operands);
	kernel_set(kernel, "PADDED", product->is_padded);
	kernel_set_dtype(kernel, "E", is_float(dtype) ? dtype : bits_dtype(dtype));
	kernel_set_dtype(kernel, "OUT", out_dtype);
	kernel_push(kernel, product->starts, operands);
	PUSH(kernel, product->height, product->width);
	kernel->reach += (double)(llabs(product->starts[Y]) + llabs(product->starts[X]) +
				  product->height + product->width);
}

static lt_status launch_tiles(struct job *job, const struct product *product,
			      const struct tiling *tiling, lt_dtype out_dtype, int64_t split_step)
{
	struct kernel kernel;

	start_kernel(&kernel, product_template, SPLIT, product, out_dtype);
	kernel_set(&kernel, "SIDE", SIDE);
	kernel_set(&kernel, "ROWS", tiling->rows);
	kernel_set(&kernel, "COLUMNS", tiling->columns);
	PUSH(&kernel, grid_count(&product->rows), grid_count(&product->columns),
	     grid_count(&product->depth), tiling->split_depth, split_step,
	     grid_spacing(&product->depth, A) < grid_spacing(&product->rows, A),
	     grid_spacing(&product->depth, B) < grid_spacing(&product->columns, B));
	kernel_push_divisor(&kernel, tiling->column_tiles);
	kernel_push_divisor(&kernel, tiling->row_tiles);
	kernel_push_divisor(&kernel, grid_count(&product->batch));
	kernel_push_grid(&kernel, "BATCH_AXES", &product->batch, 1);
	kernel_push_axes(&kernel, &product->rows, 3);
	kernel_push_axes(&kernel, &product->columns, 1);
	kernel_push_axes(&kernel, &product->depth, 3);
	kernel.reach += (double)tiling->split_depth;
	return kernel_launch(job, &kernel, tiling->tiles * tiling->splits);
}

static bool is_thin(const struct product *product)
{
	return min64(grid_count(&product->rows), grid_count(&product->columns)) <= THIN &&
	       product->batch.rank + product->rows.rank + product->columns.rank < LT_MAX_RANK;
}

/* How far apart neighbouring threads would read the larger factor. */
static int64_t spacing(const struct product *product, const struct grid *grid)
{
	return grid_spacing(grid,
			    grid_count(&product->rows) >= grid_count(&product->columns) ? A : B);
}

static struct tiling choose_dots(const struct gpu *gpu, const struct product *product)
{
	int64_t depth = grid_count(&product->depth);
	int64_t splits = (int64_t)DOT_THREADS_PER_PROCESSOR * gpu->processors /
			 (grid_count(&product->batch) * grid_count(&product->rows) *
			  grid_count(&product->columns));

	/* Where the sums lie close too, as a filter's do, they keep neighbours together for free.
	 */
	if (spacing(product, &product->depth) == 1 &&
	    min64(spacing(product, &product->rows), spacing(product, &product->columns)) >=
		    DOT_NEIGHBOURS)
		splits = max64(splits, DOT_NEIGHBOURS);
	splits = min64(splits, depth / LEAST_DOT_TERMS);
	return (struct tiling){ .splits =
					max64(max64(splits, 1), ceil_div(depth, MOST_DOT_TERMS)) };
}

static lt_status launch_dots(struct job *job, const struct product *product,
			     const struct tiling *tiling, lt_dtype out_dtype, int64_t split_step)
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

	ADD_AXIS(&splits, tiling->splits, [TARGET] = split_step, [SPLIT] = 1);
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
	start_kernel(&kernel, dots_template, PRODUCT_OPERANDS, product, out_dtype);
	PUSH(&kernel, grid_count(&items), grid_count(&depth), tiling->splits);
	kernel_push_grid(&kernel, "AXES", &items, 4);
	kernel_push_axes(&kernel, &depth, 3);
	return kernel_launch_items(job, &kernel, grid_count(&items));
}

lt_status product_run(struct job *job, const struct product *product)
{
	struct tiling tiling = (is_thin(product) ? choose_dots : choose_tiling)(job->gpu, product);
	__auto_type launch = is_thin(product) ? launch_dots : launch_tiles;
	struct view out = *product->out;
	struct product parts = *product;
	struct grid *grids[] = { &parts.columns, &parts.rows, &parts.batch }, lines = { 1 };
	struct partials partials = { .chunks = tiling.splits };

	if (!is_float(out.dtype))
		out.dtype = bits_dtype(out.dtype);
	if (tiling.splits == 1)
		return launch(job, product, &tiling, out.dtype, 0);

	for (size_t i = 0; i < ARRAY_SIZE(grids); i++) {
		int64_t step = grid_count(&lines);

		for (int axis = 0; axis < grids[i]->rank; axis++)
			ADD_AXIS(&lines, grids[i]->axes[axis].extent,
				 grids[i]->axes[axis].strides[TARGET]);
		grid_set_dense(grids[i], TARGET, step);
	}
	partials.dtype = sum_dtype(out.dtype);
	TRY(job_scratch_bytes(job, grid_count(&lines) * tiling.splits * dtypes[partials.dtype].size,
			      &partials.values));
	parts.starts[TARGET] = (int64_t)partials.values;
	TRY(launch(job, &parts, &tiling, partials.dtype, grid_count(&lines)));
	return gpu_fold_partials(job, FOLD_SUM, &partials, &lines, 0, &out);
}

lt_status gpu_matmul(struct job *job, const struct command *command)
{
	static const struct view absent;
	const struct view *a = command->in[0], *b = command->in[1], *out = command->out[0];
	const struct view *addend = command->input_count > 2 ? command->in[2] : &absent;
	int row = out->shape.ndim - 2, column = row + 1;
	struct product product;
	bool is_done = false;

	if (job->gpu->driver->matmul)
		TRY(job->gpu->driver->matmul(job, command, &is_done));
	if (is_done)
		return LT_OK;
	product_start(&product, a, b, addend->storage ? addend : NULL, out);
	for (int i = row - 1; i >= 0; i--)
		ADD_AXIS(&product.batch, out->shape.dims[i], a->strides[i], b->strides[i],
			 addend->strides[i], out->strides[i]);
	ADD_AXIS(&product.rows, out->shape.dims[row], a->strides[row], 0, addend->strides[row],
		 out->strides[row]);
	ADD_AXIS(&product.columns, out->shape.dims[column], 0, b->strides[column],
		 addend->strides[column], out->strides[column]);
	ADD_AXIS(&product.depth, a->shape.dims[column], a->strides[column], b->strides[row]);
	return product_run(job, &product);
}
