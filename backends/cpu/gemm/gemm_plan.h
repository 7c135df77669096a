/* SPDX-License-Identifier: MIT */
/* The plan of a matrix product: its method, its cache blocks, and its division among threads. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_PLAN_H
#define LT_BACKENDS_CPU_GEMM_GEMM_PLAN_H

#include "cpu/gemm/gemm_axes.h"
#include "cpu/map/epilogue.h"
#include "cpu/ukernels/gemm/gemm.h"

/*
 * Describes c [batch..., rows..., n] = a [batch..., rows..., depth...] times b [batch..., depth...,
 * n], plus the addend. The batch, the rows and the depth may each span several axes, so a can be a
 * view of an image's windows. All the operands have c's dtype, which is f32, f64, or an integer of
 * 32 or 64 bits.
 */
struct gemm {
	int batch_rank, row_rank;
	const struct view *a, *b;
	const struct view *c;	   /* dense along n */
	const struct view *addend; /* optional; of c's shape and dense along n; it may be c */

	/* This is optional. If it is set, c must consist of whole rows of the epilogue's output. */
	const struct epilogue *epilogue;
	/*
	 * If this is set, or if b is frozen, the order of each sum depends on the depth
	 * alone. A row then has the same bits in any batch.
	 */
	bool has_fixed_order;
	/*
	 * If this is set, b is frozen and already lies in the kernel's panels, one after another.
	 * Its view has the strides of the first.
	 */
	bool b_is_packed;
};

/*
 * The largest blocks of rows and of depth, which are also the lengths of the offset tables.
 * GEMM_ROW_BLOCK should be a multiple of every micro-kernel's tile_rows.
 */
enum { GEMM_ROW_BLOCK = 96, GEMM_DEPTH_BLOCK = 512 };

struct gemm_matrices {
	char *data;
	struct axes batch, rows, columns;
};

enum gemm_method {
	GEMM_PACKED,   /* b is copied into panels, a block at a time */
	GEMM_IN_PLACE, /* b's dense rows serve as panels */
	GEMM_DOTS,     /* dot products, where a and b are dense along the depth and one is thin */
};

struct gemm_plan {
	const struct gemm_kernel *kernel;
	struct gemm_matrices a, b, c, addend;
	int64_t size; /* the bytes in an element */
	int64_t batch, rows, columns, depth;
	bool has_fixed_order;

	/* These fix the order of every sum, and never depend on the number of threads. */
	enum gemm_method method;
	bool pack_a;
	gemm_multiply *multiply;
	int64_t depth_parts; /* the parts are summed separately, and then added in order */
	int64_t part_depth;
	int64_t block_depth;

	/* A task is one part of the depth of one piece of one matrix. */
	int64_t piece_rows, piece_columns; /* at most; see piece_start() */
	int64_t row_pieces, column_pieces;
	int64_t tasks;
};

static inline bool has_fixed_order(const struct gemm *gemm)
{
	return gemm->has_fixed_order || storage_is_frozen(gemm->b->storage);
}

/* The panels are dealt out evenly. Piece `column_pieces` starts at the end of the columns. */
static inline int64_t piece_start(const struct gemm_plan *plan, int64_t piece)
{
	int64_t width = plan->kernel->tile_columns;

	return min64(ceil_div(plan->columns, width) * piece / plan->column_pieces * width,
		     plan->columns);
}

void gemm_plan(struct gemm_plan *plan, const struct gemm *gemm, int threads, size_t l2_share);

#endif
