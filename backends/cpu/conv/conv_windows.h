/* SPDX-License-Identifier: MIT */
/* Viewing an image as a convolution's windows. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H
#define LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H

#include "cpu/conv/correlation.h"
#include "cpu/runtime/temporary.h"

/*
 * Sets windows->view to [n, three axes of windows, c, three axes of taps] for an f32 or f64 image
 * [n, c, d, h, w]. The view points into the image if the image has its channels last, needs no
 * padding, and `must_copy` is false. Otherwise it points into a padded, channels-last copy. The
 * caller frees `windows`, even on failure.
 */
lt_status windows_of(struct temporary *windows, const struct device *device,
		     const struct view *image, const struct sliding *sliding, bool must_copy);

/* Replaces an image whose channels are not last with a copy, which the caller frees. */
lt_status put_channels_last(struct view *image, struct temporary *copy,
			    const struct device *device);

#endif
