/* SPDX-License-Identifier: MIT */
/* A tiled product. Each tile is computed by one block, whose threads form a square. */
#include "gpu/commands/product.h"

#define SIDE 16		       /* the side of the square of threads */
#define BLOCKS_PER_PROCESSOR 2 /* enough to keep a GPU busy */
#define MIN_SPLIT_DEPTH 128

static lt_status launch_tiles(struct job *job, const struct product *product,
			      const struct product_plan *plan, lt_dtype out_dtype,
			      int64_t split_step)
{
	struct kernel kernel;

	product_start_kernel(&kernel, product_template, SPLIT, product, out_dtype);
	kernel_set(&kernel, "SIDE", SIDE);
	kernel_set(&kernel, "ROWS", plan->rows);
	kernel_set(&kernel, "COLUMNS", plan->columns);
	PUSH(&kernel, grid_count(&product->rows), grid_count(&product->columns),
	     grid_count(&product->depth), plan->split_depth, split_step,
	     grid_spacing(&product->depth, A) < grid_spacing(&product->rows, A),
	     grid_spacing(&product->depth, B) < grid_spacing(&product->columns, B));
	kernel_push_divisor(&kernel, plan->column_tiles);
	kernel_push_divisor(&kernel, plan->row_tiles);
	kernel_push_divisor(&kernel, grid_count(&product->batch));
	kernel_push_grid(&kernel, "BATCH_AXES", &product->batch, 1);
	product_push_axes(&kernel, "ROW_AXES", &product->rows);
	kernel_push_axes(&kernel, &product->columns, 1);
	product_push_axes(&kernel, "TERM_AXES", &product->depth);
	kernel.max_index += (double)plan->split_depth;
	return kernel_launch(job, &kernel, plan->tiles * plan->splits);
}

static int per_thread(int64_t extent, int limit)
{
	return (int)min64(limit, 1 << min64(bits_for(ceil_div(extent, SIDE)), 3));
}

static void count_tiles(const struct product *product, struct product_plan *plan)
{
	plan->row_tiles = ceil_div(grid_count(&product->rows), (int64_t)SIDE * plan->rows);
	plan->column_tiles = ceil_div(grid_count(&product->columns), (int64_t)SIDE * plan->columns);
	plan->tiles = plan->row_tiles * plan->column_tiles * grid_count(&product->batch);
}

/* Chooses the largest tiles that still fill the GPU, and splits the depth where that helps. */
struct product_plan plan_tiles(const struct gpu *gpu, const struct product *product)
{
	int64_t wanted = (int64_t)BLOCKS_PER_PROCESSOR * gpu->processors;
	int64_t depth = grid_count(&product->depth);
	int64_t max_splits = max64(1, depth / MIN_SPLIT_DEPTH);
	int limit = dtypes[product->out->dtype].size == 8 ? 4 : 8;
	struct product_plan plan = { .launch = launch_tiles,
				     .rows = per_thread(grid_count(&product->rows), limit),
				     .columns = per_thread(grid_count(&product->columns), limit) };

	for (count_tiles(product, &plan);
	     plan.tiles * max_splits < wanted && plan.rows * plan.columns > 4;
	     count_tiles(product, &plan))
		*(plan.rows >= plan.columns ? &plan.rows : &plan.columns) /= 2;
	plan.splits = max64(1, min64(max_splits, wanted / plan.tiles));
	plan.split_depth = max64(SIDE, round_up(ceil_div(depth, plan.splits), SIDE));
	plan.split_depth = min64(plan.split_depth, SIDE * iterations_allowed(gpu));
	plan.splits = max64(1, ceil_div(depth, plan.split_depth));
	return plan;
}
