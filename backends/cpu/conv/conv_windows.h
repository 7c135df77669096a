/* SPDX-License-Identifier: MIT */
/* Viewing an image as a convolution's windows. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H
#define LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H

#include "command/sliding.h"
#include "cpu/map/epilogue.h"
#include "cpu/runtime/temporary.h"

/*
 * Sets windows->view to [n, windows down, windows across, c, taps down, taps across] for an f32 or
 * f64 image [n, c, h, w]. The view points into the image if the image has its channels last, needs
 * no padding, and `must_copy` is false. Otherwise it points into a padded, channels-last copy. The
 * caller frees `windows`, even on failure.
 */
lt_status windows_of(struct temporary *windows, const struct device *device,
		     const struct view *image, const struct sliding sliding[2], bool must_copy);

/* Filters sliding over a batch of images: a forward pass, or one phase of an input's gradient. */
struct correlation {
	struct view out, image; /* [n, g * o, h, w] with the channels last, and [n, g * c, h, w] */
	struct view filters;	/* [g, c, kh, kw, o] */
	struct sliding sliding[2];
	const struct view *bias;	 /* optional; dense */
	const struct epilogue *epilogue; /* optional */
};

#endif
