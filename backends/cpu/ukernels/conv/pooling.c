/* SPDX-License-Identifier: MIT */
/* The pooling kernels of one instruction set. */
#include "cpu/ukernels/conv/pooling.h"

#include "cpu/ukernels/vector.h"

/* This many windows go through their taps together, to share the overhead of those short loops. */
enum { GROUP = 4 };

/*
 * With up to this many channels, gradients are added an element at a time. A vector would
 * overlap the next pixels, and each load would wait for the store before it.
 */
enum { FEW_CHANNELS = 4 };

struct tap {
	int64_t plane, row, column;
};

/* Goes through the rows of taps in the planes from `first` to `end` - 1. */
#define FOR_EACH_TAP_ROW(at, run, first, end)                         \
	for (struct tap at = { first }; at.plane < (end); at.plane++) \
		for (at.row = 0; at.row < (run)->taps[1]; at.row++)

static inline char *tap_at(const struct pooling_image *image, int64_t window, struct tap tap)
{
	return image->data + window * image->window_stride + tap.plane * image->tap_strides[0] +
	       tap.row * image->tap_strides[1] + tap.column * image->tap_strides[2];
}

/* The rows of an image of rank 2 come as planes, each of one row. */
static inline bool is_2x2(const struct pooling_run *run)
{
	return run->taps[0] == 2 && run->taps[1] == 1 && run->taps[2] == 2;
}

/*
 * Tests whether x is its window's largest element. A NaN matches, because a window that contains a
 * NaN has NaN as its largest element.
 */
#define holds(x, largest) (((x) == (largest)) | ((x) != (x)))

#define VECTOR vf32
#define INTEGERS vi32
#define TYPED(name) name##_f32
#include "cpu/ukernels/conv/pooling_typed.h"

#define VECTOR vf64
#define INTEGERS vi64
#define TYPED(name) name##_f64
#include "cpu/ukernels/conv/pooling_typed.h"

#define VECTOR vi32
#define INTEGERS vi32
#define TYPED(name) name##_i32
#include "cpu/ukernels/conv/pooling_typed.h"

#define VECTOR vi64
#define INTEGERS vi64
#define TYPED(name) name##_i64
#include "cpu/ukernels/conv/pooling_typed.h"

#define VECTOR vu64
#define INTEGERS vi64
#define TYPED(name) name##_u64
#include "cpu/ukernels/conv/pooling_typed.h"

#define FLOATS(name) [LT_F32] = name##_f32, [LT_F64] = name##_f64
#define NUMBERS(name) \
	FLOATS(name), [LT_I32] = name##_i32, [LT_I64] = name##_i64, [LT_U64] = name##_u64

const struct pooling_kernels KERNELS(pooling) = {
	.passes = {
		[POOL_MAX] = { NUMBERS(max) },
		[POOL_ARGMAX] = { NUMBERS(argmax) },
		[POOL_MAX_GRAD] = { FLOATS(max_grad) },
		[POOL_SUM] = { FLOATS(sum) },
		[POOL_SUM_GRAD] = { FLOATS(sum_grad) },
	},
};
