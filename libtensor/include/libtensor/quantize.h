/* SPDX-License-Identifier: MIT */
/* Quantized tensors: i8 values that stand for (value - zero_point) * scale. */
#ifndef LIBTENSOR_QUANTIZE_H
#define LIBTENSOR_QUANTIZE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * A quantized tensor answers queries, with dtype i8, and may be the weight of lt_linear(). Every
 * other function refuses it, so that its values are never taken for plain numbers. To save or move
 * a quantized tensor, take it apart, and join the parts again with lt_quantized_from().
 *
 * `scale` is positive and finite, and is kept as f32. `zero_point` is an integer from -128 to 127,
 * or LT_NONE for 0. Each of the two is 0-d, for the whole tensor, or 1-d, with an element for each
 * position along `axis`. If both are 0-d, `axis` is ignored.
 */

/*
 * Quantizes floats as round(x / scale) + zero_point. Ties go to even, the result saturates, and NaN
 * is taken as 0.
 */
LT_API lt_tensor *lt_quantize(const lt_tensor *x, const lt_tensor *scale,
			      const lt_tensor *zero_point, int axis);

/* Makes a quantized tensor from i8 `values`, without copying them. */
LT_API lt_tensor *lt_quantized_from(const lt_tensor *values, const lt_tensor *scale,
				    const lt_tensor *zero_point, int axis);

/* Returns the numbers that a quantized tensor stands for, as f32. */
LT_API lt_tensor *lt_dequantize(const lt_tensor *x);

LT_API bool lt_is_quantized(const lt_tensor *x);

/*
 * These return the parts of a quantized tensor: a plain view of the values, a copy of the f32
 * scale, and a copy of the i8 zero point.
 */
LT_API lt_tensor *lt_quantized_values(const lt_tensor *x);
LT_API lt_tensor *lt_quantized_scale(const lt_tensor *x);
LT_API lt_tensor *lt_quantized_zero_point(const lt_tensor *x);

/*
 * Returns the axis of the channels, counted from 0. It returns -1 if one scale serves the whole
 * tensor, and on failure.
 */
LT_API int lt_quantized_axis(const lt_tensor *x);

LT_END_DECLS

#endif
