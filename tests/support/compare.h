/* SPDX-License-Identifier: MIT */
/* Awkward operands, and strict comparisons, for the tests of the CPU's tile kernels. */
#ifndef LT_TESTS_COMPARE_H
#define LT_TESTS_COMPARE_H

#include <float.h>
#include <math.h>

#include "support.h"

/* These lengths lie around the widths of vectors, and the last spans many vectors. */
static const int64_t awkward_lengths[] = { 1, 7, 8, 9, 17, 1000 };

/* Returns the elements as unsigned integers of the same size. */
static inline lt_tensor *bits_of(const lt_tensor *x)
{
	static const lt_dtype by_size[] = { [1] = LT_U8, [2] = LT_U16, [4] = LT_U32, [8] = LT_U64 };

	assert_made(x);
	return lt_from_data(lt_data(lt_contiguous(x)), lt_shape_of(x),
			    by_size[lt_dtype_size(lt_dtype_of(x))], NULL);
}

#define assert_same_bits(actual, expected) assert_same(bits_of(actual), bits_of(expected))

/* Returns the distance from 1 to the next number, or 0 for an integer dtype. */
static inline double epsilon_of(lt_dtype dtype)
{
	return (double[]){ [LT_F16] = 0x1p-10,
			   [LT_BF16] = 0x1p-7,
			   [LT_F32] = FLT_EPSILON,
			   [LT_F64] = DBL_EPSILON }[dtype];
}

/* Returns a row of the values at which ops tend to go wrong. */
static inline lt_tensor *special_values(lt_dtype dtype)
{
	static const double floats[] = { 0,	    -0.0,     1,	 -1,	    0.5,
					 -3,	    20,	      -20,	 88.5,	    -100,
					 89,	    -104,     710,	 -740,	    65504,
					 0x1p-24,   0x1p-149, -0x1p-130, FLT_MIN,   FLT_MAX,
					 0x1p-1074, -DBL_MAX, INFINITY,	 -INFINITY, NAN };
	static const int64_t integers[] = { 0,	       1,	  -1,	     2,		7,
					    8,	       15,	  16,	     31,	32,
					    63,	       64,	  65,	     256,	INT8_MAX,
					    INT8_MIN,  INT16_MAX, INT16_MIN, INT32_MAX, INT32_MIN,
					    INT64_MAX, INT64_MIN };

	if (is_float(dtype))
		return lt_cast(lt_from_data(floats, LT_SHAPE(ARRAY_SIZE(floats)), LT_F64, NULL),
			       dtype);
	return lt_cast(lt_from_data(integers, LT_SHAPE(ARRAY_SIZE(integers)), LT_I64, NULL), dtype);
}

/*
 * Draws up to four axes, of which some may be long. The shape is often larger than a tile, or than
 * one thread's share.
 */
static inline lt_shape random_large_shape(int64_t most)
{
	lt_shape shape = random_shape(1, 4, 1, 9);

	for (int i = 0; i < 2; i++) {
		int64_t room = most / lt_shape_numel(shape);

		shape.dims[random_int(0, shape.ndim - 1)] *= random_int(1, room < 1	  ? 1 :
									   i || room < 99 ? room :
											    99);
	}
	return shape;
}

/* Returns `shape` with some extents made 1, so that it broadcasts to `shape`. */
static inline lt_shape random_narrowing(lt_shape shape)
{
	for (int i = 0; i < shape.ndim; i++)
		if (!random_int(0, 3))
			shape.dims[i] = 1;
	return shape;
}

#endif
