/* SPDX-License-Identifier: MIT */
/* How a convolution's windows slide along an axis, for the back ends that plan it as a product. */
#ifndef LT_COMMAND_SLIDING_H
#define LT_COMMAND_SLIDING_H

#include "command/command.h"
#include "core/util.h"

/*
 * Along one axis, tap t of window i reads position origin + i * stride + t * dilation. Positions
 * outside the image read as zero.
 */
struct sliding {
	int64_t windows, taps;
	int64_t origin, stride, dilation; /* the dilation may be negative */
};

static inline int64_t gcd(int64_t a, int64_t b)
{
	return b ? gcd(b, a % b) : a;
}

/*
 * The positions of x that equal `phase` modulo the stride are all reached by the same taps, which
 * are evenly spaced. This narrows x's gradient to those positions and the filters to those taps,
 * and returns how the taps slide over y's gradient.
 */
static inline struct sliding select_phase(struct view *x_grad, struct view *filters,
					  const struct window *window, int axis, int64_t phase)
{
	int64_t stride = window->stride[axis], dilation = window->dilation[axis];
	int64_t kernel = window->kernel[axis], padded = phase + window->padding[axis];
	int64_t common = gcd(stride, dilation), spacing = stride / common, first = 0;
	struct sliding sliding = { .windows =
					   ceil_div(x_grad->shape.dims[2 + axis] - phase, stride),
				   .stride = 1,
				   .dilation = -dilation / common };

	while (first < kernel && (padded - first * dilation) % stride)
		first++;
	sliding.taps = ceil_div(kernel - first, spacing);
	sliding.origin = (padded - first * dilation) / stride;
	view_narrow(x_grad, 2 + axis, phase, sliding.windows, stride);
	view_narrow(filters, 2 + axis, sliding.taps ? first : 0, sliding.taps, spacing);
	return sliding;
}

#endif
