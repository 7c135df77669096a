/* SPDX-License-Identifier: MIT */
/* The windows that a kernel sees of an image, as a view. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H
#define LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H

#include "cpu/map/epilogue.h"
#include "cpu/runtime/temporary.h"

/* Along one axis, tap t of window i is at origin + i * stride + t * dilation; outside is zero. */
struct sliding {
	int64_t windows, taps;
	int64_t origin, stride, dilation; /* the dilation may be negative */
};

/*
 * Makes windows->view [n, windows down, windows across, c, taps down, taps across] of an f32 or f64
 * image [n, c, h, w]. It lies in the image if that has its channels last and needs no padding, and
 * otherwise, or with `must_copy`, in a padded copy that has. The caller frees it, even on failure.
 */
lt_status windows_of(struct temporary *windows, const struct device *device,
		     const struct view *image, const struct sliding sliding[2], bool must_copy);

/* Filters sliding over a batch of images: a forward pass, or one phase of an input's gradient. */
struct correlation {
	struct view out, image; /* [n, g * o, h, w] with the channels last, and [n, g * c, h, w] */
	struct view filters;	/* [g, c, kh, kw, o] */
	struct sliding sliding[2];
	const struct view *bias;	 /* NULL, or dense */
	const struct epilogue *epilogue; /* or NULL */
};

#endif
