/* SPDX-License-Identifier: MIT */
/* How a matrix product is read, blocked and shared out. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_PLAN_H
#define LT_BACKENDS_CPU_GEMM_GEMM_PLAN_H

#include "cpu/gemm/gemm.h"
#include "cpu/gemm/gemm_axes.h"
#include "cpu/ukernels/gemm/gemm.h"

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
