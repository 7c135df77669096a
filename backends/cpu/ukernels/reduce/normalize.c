/* SPDX-License-Identifier: MIT */
/* Softmax and the norms, in three passes over lines that stay in the cache. */
#include "cpu/ukernels/reduce/normalize.h"

#include "core/util.h"
#include "cpu/ukernels/lanes.h"
#include "cpu/ukernels/map/functions.h"

/* Short lines go through each pass in groups, so that the latencies of their sums overlap. */
#define GROUP_BYTES 8192

/*
 * A reduction takes UNROLL vectors at a time. It sums each block separately, which limits the
 * rounding error.
 */
#define UNROLL 8
#define BLOCK_VECTORS (32 * UNROLL)
#define GRADIENT_BLOCK_VECTORS 64
#define COLUMN_ROWS 4

/*
 * What a pass computes: the largest x, or the sum of x - centre, of its square, or of its
 * exponential. KEPT_EXPONENTIALS also stores the exponentials.
 */
enum statistic { LARGEST, DISTANCES, SQUARES, EXPONENTIALS, KEPT_EXPONENTIALS };

#define SCALAR float
#define VECTOR vf32
#define MASK vi32
#define TYPED(name) name##_f32
#define SCALED_EXP scaled_exp_f32
#define SCALED_ONE EXP_SCALE
#include "cpu/ukernels/reduce/normalize_typed.h"

#define SCALAR double
#define VECTOR vf64
#define MASK vi64
#define TYPED(name) name##_f64
#define SCALED_EXP exp_f64
#define SCALED_ONE 1
#include "cpu/ukernels/reduce/normalize_typed.h"

const struct normalize_kernels KERNELS(normalize) = {
	{ [LT_F32] = normalize_f32, [LT_F64] = normalize_f64 },
	{ [LT_F32] = normalize_columns_f32, [LT_F64] = normalize_columns_f64 },
	{ [LT_F32] = gradient_f32, [LT_F64] = gradient_f64 },
	{ [LT_F32] = channel_gradient_f32, [LT_F64] = channel_gradient_f64 },
	{ [LT_F32] = column_sums_f32, [LT_F64] = column_sums_f64 },
	{ [LT_F32] = column_gradient_f32, [LT_F64] = column_gradient_f64 },
};
