/* SPDX-License-Identifier: MIT */
/* The pooling kernels of one instruction set. */
#include "cpu/ukernels/conv/pooling.h"

#include "cpu/ukernels/vector.h"

/* This many windows go through their taps together, to share the overhead of those short loops. */
enum { GROUP = 4 };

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

/* Returns the bytes from a window's first tap in x_grad to another, or -1 if it is not written. */
static inline int64_t offset_in_grad(const struct pooling_run *run, struct tap tap)
{
	if (tap.plane < run->first_plane || tap.plane >= run->end_plane)
		return -1;
	return tap_at(&run->x_grad, 0, tap) - run->x_grad.data;
}

/* Returns true if all those offsets fit a 32-bit lane. */
static inline bool has_short_offsets(const struct pooling_run *run)
{
	const struct tap last = { run->taps[0] - 1, run->taps[1] - 1, run->taps[2] - 1 };

	return tap_at(&run->x_grad, 0, last) - run->x_grad.data <= INT32_MAX;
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

/* Tests whether the largest element so far stays so beside x. The first of equals or NaNs does. */
#define keeps(largest, x) (((x) <= (largest)) | ((largest) != (largest)))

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
