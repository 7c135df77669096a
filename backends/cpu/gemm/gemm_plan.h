/* SPDX-License-Identifier: MIT */
/* How a matrix product is read, blocked and shared out. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_PLAN_H
#define LT_BACKENDS_CPU_GEMM_GEMM_PLAN_H

#include "cpu/gemm/gemm_axes.h"
#include "cpu/map/epilogue.h"
#include "cpu/ukernels/gemm/gemm.h"

/*
 * c [batch..., rows..., n] = a [batch..., rows..., depth...] by b [batch..., depth..., n], plus the
 * addend. The batch, the rows and the depth may each span several axes, so a can be the windows of
 * an image where it lies. All have c's dtype: f32, f64, or an integer of 32 or 64 bits.
 */
struct gemm {
	int batch_rank, row_rank;
	const struct view *a, *b;
	const struct view *c;	   /* dense along n */
	const struct view *addend; /* NULL, or of c's shape and dense along n; it may be c */

	/*
	 * Column j meets the element that lies j places after a's, as in a depthwise convolution.
	 * Floats only; a cache line past the last such element must be readable.
	 */
	bool columnwise;
	const struct epilogue *epilogue; /* or NULL; c is then whole rows of its output */

	/* NULL, or as COMMAND_MATMUL has them: b is then i8, and c is f32. */
	const struct view *scale, *zero_point;
};

/* The longest blocks, and so the lengths of the offset tables. Every tile's height divides the
 * rows. */
enum { GEMM_ROW_BLOCK = 96, GEMM_DEPTH_BLOCK = 512 };

struct gemm_matrices {
	char *data;
	struct axes batch, rows, columns;
};

enum gemm_method {
	GEMM_PACKED,   /* b is copied into panels, a block at a time */
	GEMM_IN_PLACE, /* b's dense rows serve as panels */
	GEMM_DOTS,     /* the depth is dense on both sides, and one side is thin */
};

struct gemm_plan {
	const struct gemm_kernel *kernel;
	struct gemm_matrices a, b, c, addend;
	int64_t size; /* of an element */
	int64_t batch, rows, columns, depth;
	bool columnwise;
	struct gemm_quantization quantization; /* without scales, unless b is i8 */

	/* These fix the order of every sum, and never depend on the number of threads. */
	enum gemm_method method;
	bool pack_a;
	gemm_pack *pack_b;
	gemm_multiply *multiply;
	int64_t depth_parts; /* summed apart, and then joined in order */
	int64_t part_depth;
	int64_t block_depth;

	/* A task is one part of the depth of one piece of one matrix. */
	int64_t piece_rows, piece_columns;
	int64_t row_pieces, column_pieces;
	int64_t tasks;
};

void gemm_plan(struct gemm_plan *plan, const struct gemm *gemm, int threads, size_t l2_share);

#endif
