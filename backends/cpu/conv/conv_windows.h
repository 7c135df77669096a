/* SPDX-License-Identifier: MIT */
/* Viewing an image as a convolution's windows. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H
#define LT_BACKENDS_CPU_CONV_CONV_WINDOWS_H

#include "cpu/conv/correlation.h"
#include "cpu/runtime/temporary.h"

/*
 * Sets windows->view to [g, n, three axes of windows, c, three axes of taps]. The view points into
 * the image if that needs no padding, and either has its channels last or `takes_any_layout` is
 * set. Otherwise it points into a padded, channels-last copy. The caller frees `windows`, even on
 * failure.
 */
lt_status grouped_windows(struct temporary *windows, const struct device *device,
			  const struct correlation *job, bool takes_any_layout);

/*
 * Replaces an image with its part that starts at `first` and has these extents, with zeros where
 * that lies outside it. The part has its channels last, and is a copy unless it can be a view and
 * `must_copy` is false. The caller frees the copy, even on failure.
 */
lt_status pad_image(struct view *image, const int64_t *first, const int64_t *extents,
		    bool must_copy, struct temporary *copy, const struct device *device);

/* Replaces an image whose channels are not last with a copy, which the caller frees. */
lt_status put_channels_last(struct view *image, struct temporary *copy,
			    const struct device *device);

enum repetition { REPEAT_EACH, REPEAT_ALL }; /* a a b b, or a b a b */

/*
 * Replaces the view with a copy that is `times` times as long along `axis`, and has that axis
 * innermost. The caller frees the copy, even on failure.
 */
lt_status repeat_along(struct view *view, int axis, enum repetition repetition, int64_t times,
		       struct temporary *copy, const struct device *device);

#endif
