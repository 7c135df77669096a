/* SPDX-License-Identifier: MIT */
/* Choosing a matrix product's method, blocks and tasks. */
#include "cpu/gemm/gemm_plan.h"

#include <math.h>
#include <stdlib.h>

#include "cpu/runtime/cache_hints.h"
#include "memory/topology.h"

enum {
	/*
	 * With no more rows or columns than these, an operand is read too few times to repay
	 * transposing it.
	 */
	FEW_ROWS = 12,
	FEW_COLUMNS = 4,

	/*
	 * A dot product must be long enough to outweigh the final sum across its lanes. Its blocks
	 * can be long, because each lane sums only a part of one.
	 */
	MIN_DOT_DEPTH = 64,
	DOT_BLOCK_BYTES = 16 * KiB,

	/*
	 * Rows of b that lie this close, or all within half of L1, are as quick to read as a packed
	 * panel. Others are streamed, at most this many side by side.
	 */
	NEAR_ROW_BYTES = 256,
	MAX_STREAMS = 96,
	/* Fewer streams pay only for one row of a, and rows of b longer than SHORT_ROW_BYTES. */
	MIN_STREAMS = 32,
	SHORT_ROW_BYTES = 1024,

	/*
	 * With more rows, waiting for a frozen b takes too little of the time to need prefetching.
	 */
	MAX_PREFETCHING_ROWS = 4 * GEMM_ROW_BLOCK,

	DEPTH_UNIT = 8,

	/*
	 * A product with a small result and a long depth can be shared among threads only by
	 * splitting the depth into parts.
	 */
	MIN_PART_DEPTH = 768,
	/* A part is at least this many times as deep as the result's longer side. */
	PART_ASPECT = 4,
	MAX_DEPTH_PARTS = 64,
	MAX_PARTIAL_SUMS = 1 << 18,

	/*
	 * The costs, in multiply-adds, of loading an element of a and of packing an element of b.
	 */
	A_COST = 4,
	B_COST = 16,

	/* A task of fewer multiply-adds is not worth handing to another thread. */
	MIN_TASK_WORK = 1 << 17,

	/* Spare tasks are added up to this many for each thread, if they stay above these sizes. */
	TASKS_PER_THREAD = 8,
	MIN_SPARE_ROWS = 768,
	MIN_SPARE_COLUMNS = 48,
	MIN_SPARE_WORK = 1 << 21,
};

static void describe(struct gemm_matrices *matrices, const struct view *view, int batch_rank,
		     int first_column)
{
	matrices->data = view_data(view);
	axes_of(&matrices->batch, view, 0, batch_rank);
	axes_of(&matrices->rows, view, batch_rank, first_column);
	axes_of(&matrices->columns, view, first_column, view->shape.ndim);
}

static bool b_rows_are_near(const struct gemm_plan *plan)
{
	int64_t stride = llabs(plan->b.rows.strides[0]);

	return stride <= NEAR_ROW_BYTES ||
	       plan->depth <= (int64_t)topology_caches()->l1 / 2 / stride;
}

/*
 * Returns true if b can stay unpacked although many rows of a read it. Its rows must lie close, and
 * a whole number of vectors apart, because loads that straddle cache lines are slow.
 */
static bool b_rows_suit_many(const struct gemm_plan *plan)
{
	return b_rows_are_near(plan) &&
	       plan->b.rows.strides[0] % (plan->kernel->lanes * plan->size) == 0;
}

/*
 * Returns how many rows of b may be streamed side by side. A narrower panel shares most of its
 * cache lines with the next, so its rows must stay in L1, even where they all fall in one set.
 */
static int64_t most_streams(const struct gemm_plan *plan)
{
	return plan->kernel->tile_columns * plan->size > 2 * CACHE_LINE ? MAX_STREAMS :
									  STREAMS_PER_ROW;
}

/*
 * Streaming b overlaps its reading with the sums. Packing does not, but updates c less often, and
 * is cheap if b is in the cache.
 */
static bool should_stream_b(const struct gemm_plan *plan)
{
	bool is_cached = plan->depth <= (int64_t)MAX_CACHED_BYTES / 2 / plan->size / plan->columns;

	return !plan->has_fixed_order &&
	       plan->rows <= max64(FEW_ROWS, most_streams(plan) / (is_cached ? 2 : 1));
}

static bool streams_b(const struct gemm_plan *plan)
{
	return plan->method == GEMM_IN_PLACE && !b_rows_are_near(plan);
}

static int64_t count_streams(const struct gemm_plan *plan)
{
	if (plan->rows == 1 && plan->columns * plan->size > SHORT_ROW_BYTES)
		return STREAMS_PER_ROW;
	return min64(max64(STREAMS_PER_ROW * plan->rows, MIN_STREAMS), most_streams(plan));
}

static enum gemm_method choose_method(const struct gemm_plan *plan)
{
	const struct gemm_matrices *b = &plan->b;

	if (!plan->has_fixed_order && (plan->rows <= FEW_ROWS || plan->columns <= FEW_COLUMNS) &&
	    plan->depth >= MIN_DOT_DEPTH && axes_are_dense(&plan->a.columns, plan->size) &&
	    axes_are_dense(&b->rows, plan->size))
		return GEMM_DOTS;
	if (b->rows.rank == 1 && axes_are_dense(&b->columns, plan->size) &&
	    plan->columns >= plan->kernel->lanes &&
	    (should_stream_b(plan) || b_rows_suit_many(plan)))
		return GEMM_IN_PLACE;
	return GEMM_PACKED;
}

/* Cuts `total` into the fewest equal blocks of at most about `limit`, and returns their size. */
static int64_t even_block(int64_t total, int64_t limit, int64_t multiple)
{
	return total ? round_up(ceil_div(total, ceil_div(total, limit)), multiple) : multiple;
}

/* Packing a pays if each step of depth lands on another cache line and several tiles read it. */
static bool should_pack_a(const struct gemm_plan *plan)
{
	const struct gemm_matrices *a = &plan->a;

	return plan->method != GEMM_DOTS && a->rows.extents[0] > FEW_ROWS &&
	       llabs(a->columns.strides[0]) > max64(NEAR_ROW_BYTES, llabs(a->rows.strides[0])) &&
	       plan->columns > plan->kernel->tile_columns;
}

/* Returns the longest block of depth (BLIS's KC). A tile's rows of a take up to a third of L1. */
static int64_t longest_block(const struct gemm_plan *plan)
{
	int64_t a_step = llabs(plan->a.columns.strides[0]), budget = topology_caches()->l1 / 3;
	int64_t step_bytes = plan->kernel->tile_rows * plan->size;

	if (plan->method == GEMM_DOTS)
		return DOT_BLOCK_BYTES / plan->size;
	if (streams_b(plan))
		return count_streams(plan);
	/* A transposed a that stays unpacked loads a whole cache line at each step. */
	if (plan->a.rows.count > 1 && plan->a.rows.strides[0] == plan->size &&
	    a_step >= CACHE_LINE && !plan->pack_a)
		step_bytes = CACHE_LINE;
	return min64(round_up(ceil_div(budget, step_bytes), DEPTH_UNIT), GEMM_DEPTH_BLOCK);
}

static void split_depth(struct gemm_plan *plan)
{
	int64_t results = plan->batch * plan->rows * plan->columns, parts = 1;
	int64_t shortest = MIN_PART_DEPTH;

	if (plan->has_fixed_order) {
		plan->depth_parts = 1;
		plan->part_depth = plan->depth;
		plan->block_depth = min64(FIXED_DEPTH_BLOCK, round_up(plan->depth + 1, DEPTH_UNIT));
		return;
	}
	/*
	 * A large result is better cut into pieces, which need no final addition. But a b that is
	 * read in place is quickest to read in whole rows, so then the depth is split regardless.
	 */
	if (plan->method != GEMM_IN_PLACE)
		shortest = max64(shortest, PART_ASPECT * max64(plan->rows, plan->columns));
	while (parts < MAX_DEPTH_PARTS && plan->depth / (2 * parts) >= shortest &&
	       results <= MAX_PARTIAL_SUMS / (2 * parts))
		parts *= 2;
	plan->part_depth =
		parts > 1 ? round_up(ceil_div(plan->depth, parts), DEPTH_UNIT) : plan->depth;
	plan->depth_parts = parts;
	plan->block_depth = even_block(plan->part_depth, longest_block(plan), DEPTH_UNIT);
}

static void cut(struct gemm_plan *plan, int64_t row_pieces, int64_t column_pieces)
{
	plan->piece_rows = round_up(ceil_div(plan->rows, row_pieces), plan->kernel->tile_rows);
	plan->piece_columns =
		round_up(ceil_div(plan->columns, column_pieces), plan->kernel->tile_columns);
	plan->row_pieces = ceil_div(plan->rows, plan->piece_rows);
	plan->column_pieces =
		min64(column_pieces, ceil_div(plan->columns, plan->kernel->tile_columns));
	plan->tasks = plan->batch * plan->depth_parts * plan->row_pieces * plan->column_pieces;
}

/* Estimates the busiest thread's time for each step of depth. */
static double cost(const struct gemm_plan *plan, int64_t threads)
{
	double rows = min64(plan->piece_rows, plan->rows);
	double columns = min64(plan->piece_columns, round_up(plan->columns, plan->kernel->lanes));

	if (plan->column_pieces > threads)
		columns = (double)plan->columns / (double)plan->column_pieces;
	return ceil_div(plan->tasks, threads) * (rows * columns + A_COST * rows + B_COST * columns);
}

/*
 * Returns the fewest pieces into which the columns can be cut. A packed block of b takes up to 3/8
 * of L2. If b is not packed, the same limit keeps the few rows of c in L1 or L2. If a is packed
 * too, each piece would pack it again, so b is allowed to outgrow L2 and is prefetched a panel at a
 * time.
 */
static int64_t fewest_column_pieces(const struct gemm_plan *plan, int64_t l2)
{
	int64_t height = plan->method == GEMM_DOTS ? FEW_ROWS :
			 streams_b(plan)	   ? 3 * plan->rows :
						     max64(plan->block_depth, 2 * FEW_ROWS);
	int64_t budget = plan->pack_a && plan->method == GEMM_PACKED ? 2 * l2 : l2 * 3 / 8;
	int64_t panels = budget / (height * plan->size * plan->kernel->tile_columns);

	return ceil_div(plan->columns, max64(panels, 1) * plan->kernel->tile_columns);
}

/* Spare tasks let a fast thread take work from a slow one, but each reads a or packs b again. */
static void add_spare_tasks(struct gemm_plan *plan, int64_t row_pieces, int64_t column_pieces,
			    double wanted)
{
	bool packs_b = plan->method == GEMM_PACKED;
	int64_t fewest_rows = packs_b || plan->pack_a ? MIN_SPARE_ROWS : GEMM_ROW_BLOCK;

	while (plan->tasks < wanted && plan->piece_rows >= 2 * fewest_rows)
		cut(plan, row_pieces *= 2, column_pieces);
	while (plan->tasks < wanted && packs_b && !plan->pack_a &&
	       plan->piece_columns >= 2 * MIN_SPARE_COLUMNS)
		cut(plan, row_pieces, column_pieces *= 2);
}

static void share_out(struct gemm_plan *plan, int64_t threads, int64_t l2)
{
	double work = (double)plan->batch * (plan->rows + B_COST) * (plan->columns + A_COST) *
		      (plan->depth + 1);
	int64_t matrices = plan->batch * plan->depth_parts, fewest = fewest_column_pieces(plan, l2);
	int64_t best_rows = 1, best_columns = fewest;
	double best;

	if (work < (double)threads * MIN_TASK_WORK)
		threads = max64(1, (int64_t)(work / MIN_TASK_WORK));
	cut(plan, best_rows, best_columns);
	best = cost(plan, threads);
	/* For each cut of the rows, cut the columns so that the last round of tasks is full. */
	for (int64_t rows = 1; rows <= threads && matrices < TASKS_PER_THREAD * threads; rows++) {
		int64_t columns = round_up(matrices * rows * fewest, threads) / (matrices * rows);

		cut(plan, rows, columns);
		if (cost(plan, threads) < best) {
			best = cost(plan, threads);
			best_rows = rows;
			best_columns = columns;
		}
	}
	cut(plan, best_rows, best_columns);
	if (threads > 1)
		add_spare_tasks(plan, best_rows, best_columns,
				fmin(TASKS_PER_THREAD * threads, work / MIN_SPARE_WORK));
}

static gemm_multiply *choose_multiply(const struct gemm_plan *plan, const struct gemm *gemm)
{
	const struct gemm_kernel *kernel = plan->kernel;

	if (plan->method == GEMM_DOTS)
		return kernel->multiply_dots;
	/* For several rows of a, the streamed kernel's prefetches only slow down a cached b. */
	if (streams_b(plan) &&
	    (plan->rows == 1 || (int64_t)view_bytes(gemm->b) > half_cache_bytes() / 2))
		return kernel->multiply_streamed;
	/* Panels that are not in L2 must be prefetched while the previous ones are multiplied. */
	if (plan->method == GEMM_PACKED && (plan->pack_a || (storage_is_frozen(gemm->b->storage) &&
							     plan->rows <= MAX_PREFETCHING_ROWS)))
		return kernel->multiply_by_panels;
	return kernel->multiply;
}

void gemm_plan(struct gemm_plan *plan, const struct gemm *gemm, int threads, size_t l2_share)
{
	int batch_rank = gemm->batch_rank, first_column = batch_rank + gemm->row_rank;
	lt_dtype dtype = gemm->c->dtype;

	plan->size = dtypes[dtype].size;
	plan->kernel = gemm_kernel_for(dtype);
	describe(&plan->a, gemm->a, batch_rank, first_column);
	describe(&plan->b, gemm->b, batch_rank, gemm->b->shape.ndim - 1);
	describe(&plan->c, gemm->c, batch_rank, first_column);
	plan->addend.data = NULL;
	if (gemm->addend)
		describe(&plan->addend, gemm->addend, batch_rank, first_column);
	plan->batch = plan->c.batch.count;
	plan->rows = plan->c.rows.count;
	plan->columns = plan->c.columns.count;
	plan->depth = plan->a.columns.count;

	plan->has_fixed_order = has_fixed_order(gemm);
	plan->method = gemm->b_is_packed ? GEMM_PACKED : choose_method(plan);
	plan->pack_a = should_pack_a(plan);
	plan->multiply = choose_multiply(plan, gemm);
	split_depth(plan);
	share_out(plan, threads, (int64_t)l2_share);
}
