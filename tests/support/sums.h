/* SPDX-License-Identifier: MIT */
/* What the tests of matmul, convolution and pooling share. */
#ifndef LT_TESTS_SUMS_H
#define LT_TESTS_SUMS_H

#include "support.h"

#define PICK(...) \
	((int64_t[]){ __VA_ARGS__ }[random_int(0, ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ })) - 1)])

static inline lt_tensor *channels_last(const lt_tensor *x)
{
	lt_axes there = { lt_ndim(x) }, back = there;

	for (int i = 1; i < there.count; i++) {
		there.axes[i] = i + 1 < there.count ? i + 1 : 1;
		back.axes[there.axes[i]] = i;
	}
	return lt_permute(lt_contiguous(lt_permute(x, there)), back);
}

/*
 * The operand is row-major, has its channels last if it has four axes, or has a random layout. Now
 * and then it is broadcast.
 */
static inline lt_tensor *random_operand(lt_shape shape, lt_dtype dtype)
{
	lt_shape distinct = shape;
	lt_tensor *x;

	for (int i = 0; i < shape.ndim; i++)
		if (random_int(0, 15) == 0)
			distinct.dims[i] = 1;
	x = random_tensor(distinct, dtype);
	if (random_int(0, 1))
		x = random_layout(x);
	else if (shape.ndim == 4 && random_int(0, 1))
		x = channels_last(x);
	return lt_expand(x, shape);
}

/*
 * Each of `terms` additions rounds a partial sum, which is at most 4 * terms and, of independent
 * terms, near their square root. The errors add up as a random walk. f16 and bf16 then round once.
 */
#define assert_sums_close(actual, expected, terms) \
	check_sums_close(actual, expected, terms, __FILE__, __LINE__)

static inline void check_sums_close(const lt_tensor *actual, const lt_tensor *expected,
				    int64_t terms, const char *file, int line)
{
	lt_dtype dtype = lt_dtype_of(expected);
	double unit = dtype == LT_F64 ? 0x1p-53 : 0x1p-24;
	double last_place = dtype == LT_F16 ? 0x1p-10 : dtype == LT_BF16 ? 0x1p-7 : 0;

	/*
	 * Broadcast operands repeat a term, so that the sum is large and its errors lean one way.
	 */
	check_close(actual, expected, last_place + terms * unit, 16 * (terms + 1) * unit, file,
		    line);
}

#endif
