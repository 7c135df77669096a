/* SPDX-License-Identifier: MIT */
/* The one matrix product behind matmul and convolution. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_H
#define LT_BACKENDS_CPU_GEMM_GEMM_H

#include "cpu/map/epilogue.h"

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

lt_status cpu_gemm(const struct device *device, const struct gemm *gemm);

#endif
