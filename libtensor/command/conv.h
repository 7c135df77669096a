/* SPDX-License-Identifier: MIT */
/* The operands of the optional forms of COMMAND_CONV. */
#ifndef LT_LIBTENSOR_COMMAND_CONV_H
#define LT_LIBTENSOR_COMMAND_CONV_H

#include "command/command.h"

/*
 * The filters of a typed convolution are not widened to the dtype of its sums.
 * It is a forward pass or, with floats, an input's gradient. No operand is empty.
 * The inputs are a prefix of this list, and each vector has an element for each channel that comes
 * out.
 *
 * With floats, the image, the bias and the result have one dtype: f32, f16 or bf16. The sums have a
 * fixed order. Filters of f16 or bf16 end the list at CONV_FILTERS or CONV_BIAS. Filters of i8 or
 * u8 end it at CONV_SCALE, and stand for (filters - zero point) * scale.
 *
 * With an image of i8 or u8, the filters are i8 or u8 too. Each sum is the i32 bias plus the
 * products of (image - zero point) and (filters - zero point), modulo 2^32. If the list ends at
 * CONV_IMAGE_ZERO_POINT, that is the i32 result. Otherwise the result is round(sum * scale) + zero
 * point, which is computed in f32 and saturates. NaN gives the lowest value.
 */
enum conv_operand {
	CONV_IMAGE,
	CONV_FILTERS,
	CONV_BIAS,

	/* These two are vectors with a stride of 1 or 0. The first has the filters' dtype. */
	CONV_FILTER_ZERO_POINT,
	CONV_SCALE, /* f32; an i32 result does not use it */

	/* These two are 0-d, and have the dtypes of the image and of the result. */
	CONV_IMAGE_ZERO_POINT,
	CONV_RESULT_ZERO_POINT,

	CONV_OPERANDS
};

/*
 * Only a back end that has a filter_panel_width() gets a packed convolution, which is an ungrouped
 * forward pass with no empty operand. The view of its filters has the weight's shape.
 *
 * In f32 the sums have a fixed order. The filters lie in panels of [kd, kh, kw, c, width], with
 * zeros after the last filter. The view has the strides of one panel, so it finds only the first
 * `width` filters.
 *
 * A typed one is of bytes, and has more than one input channel. Its filters are the rows
 * [kd, kh, kw, c] of a packed matrix, which core/encoding.h describes. The view gives only the
 * address of that matrix.
 */

/* Filters of this many elements fill 1 MiB when they are widened, as a product's panels may. */
enum { MAX_WIDENED_FILTERS = 1 << 18 };

#endif
