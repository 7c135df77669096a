/* SPDX-License-Identifier: MIT */
/* Quantized tensors: i8 values that stand for (value - zero_point) * scale. */
#ifndef LIBTENSOR_QUANTIZE_H
#define LIBTENSOR_QUANTIZE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * A quantized tensor answers queries, with dtype i8, and may be the weight of lt_linear(). Every
 * other function refuses it, so that its values are never taken for plain numbers. To save or move
 * one, take it apart, and join the parts again with lt_quantized_from().
 *
 * `scale` is positive and finite, and is kept as f32. `zero_point` is an integer from -128 to 127,
 * or LT_NONE for 0. Each is 0-d, for the whole tensor, or 1-d, with an element for each position
 * along `axis`. If both are 0-d, `axis` is ignored.
 */

/* round(x / scale) + zero_point of floats: ties go to even, it saturates, and NaN stands for 0. */
LT_API lt_tensor *lt_quantize(const lt_tensor *x, const lt_tensor *scale,
			      const lt_tensor *zero_point, int axis);

/* Gives i8 `values` their meaning, without a copy of them. */
LT_API lt_tensor *lt_quantized_from(const lt_tensor *values, const lt_tensor *scale,
				    const lt_tensor *zero_point, int axis);

/* The numbers that it stands for, as f32. */
LT_API lt_tensor *lt_dequantize(const lt_tensor *x);

LT_API bool lt_is_quantized(const lt_tensor *x);

/* Its parts: a plain view of the values; copies of the f32 scale and the i8 zero point. */
LT_API lt_tensor *lt_quantized_values(const lt_tensor *x);
LT_API lt_tensor *lt_quantized_scale(const lt_tensor *x);
LT_API lt_tensor *lt_quantized_zero_point(const lt_tensor *x);

/* The axis of the channels, from 0; -1 if one scale serves the whole tensor, or on failure. */
LT_API int lt_quantized_axis(const lt_tensor *x);

LT_END_DECLS

#endif
