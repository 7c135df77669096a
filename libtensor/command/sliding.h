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
	int64_t origin, stride, dilation;
};

static inline int64_t gcd(int64_t a, int64_t b)
{
	return b ? gcd(b, a % b) : a;
}

/* Returns the distance from the first window's first tap to just past the last window's last. */
static inline int64_t covered_extent(const struct sliding *sliding)
{
	return (sliding->windows - 1) * sliding->stride + (sliding->taps - 1) * sliding->dilation +
	       1;
}

/* Returns true if some tap reads the padding of an axis that has this extent. */
static inline bool leaves_image(const struct sliding *sliding, int64_t extent)
{
	return sliding->origin < 0 || sliding->origin + covered_extent(sliding) > extent;
}

/* Describes how a forward pass's windows slide over x, along each axis. */
static inline void forward_sliding(struct sliding *sliding, const struct window *window,
				   const struct view *y)
{
	for (int i = 0; i < WINDOW_AXES; i++)
		sliding[i] = (struct sliding){ .windows = y->shape.dims[2 + i],
					       .taps = window->kernel[i],
					       .origin = -window->padding[i],
					       .stride = window->stride[i],
					       .dilation = window->dilation[i] };
}

/* Returns how many phases of the stride hold a position of x's gradient, along one axis. */
static inline int64_t phase_count(const struct view *x_grad, const struct window *window, int axis)
{
	return min64(window->stride[axis], x_grad->shape.dims[2 + axis]);
}

/* Steps to the next combination of phases, the last axis first. Returns false after the last. */
static inline bool next_phase(int64_t *phase, const struct view *x_grad,
			      const struct window *window)
{
	for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
		if (++phase[axis] < phase_count(x_grad, window, axis))
			return true;
		phase[axis] = 0;
	}
	return false;
}

/*
 * The positions of x that equal `phase` modulo the stride are all reached by the same taps, which
 * are evenly spaced. This narrows x's gradient to those positions and the filters to those taps,
 * last tap first, and returns how the taps slide over y's gradient.
 */
static inline struct sliding select_phase(struct view *x_grad, struct view *filters,
					  const struct window *window, int axis, int64_t phase)
{
	int64_t stride = window->stride[axis], dilation = window->dilation[axis];
	int64_t kernel = window->kernel[axis], padded = phase + window->padding[axis];
	int64_t common = gcd(stride, dilation), spacing = stride / common, first = 0, last;
	struct sliding sliding = { .windows =
					   ceil_div(x_grad->shape.dims[2 + axis] - phase, stride),
				   .stride = 1,
				   .dilation = dilation / common };

	while (first < kernel && (padded - first * dilation) % stride)
		first++;
	sliding.taps = ceil_div(kernel - first, spacing);
	last = sliding.taps ? first + (sliding.taps - 1) * spacing : 0;
	sliding.origin = (padded - last * dilation) / stride;
	view_narrow(x_grad, 2 + axis, phase, sliding.windows, stride);
	view_narrow(filters, 2 + axis, last, sliding.taps, -spacing);
	return sliding;
}

#endif
