/* SPDX-License-Identifier: MIT */
/* Interpolating between elements, as for resizing an image. */
#ifndef LIBTENSOR_RESAMPLE_H
#define LIBTENSOR_RESAMPLE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

typedef struct lt_resample_options {
	size_t size;
	bool cubic;	      /* weigh four elements by Keys's kernel, and not two linearly */
	bool exclude_outside; /* leave out what lies past the ends; by default the ends repeat */
	bool has_slope;	      /* must be true if `slope` is given */
	double slope;	      /* of Keys's kernel at a distance of 1, his "a"; default -0.75 */
	double width;	      /* stretches the kernel, against aliasing when shrinking; default 1 */
} lt_resample_options;

#define LT_RESAMPLE(...) LT_OPTIONS(lt_resample_options, __VA_ARGS__)

/*
 * Gives the values of `x` at `positions` along `axis`. The positions are a vector of floats, in
 * which i stands for element i. An image is resized by one call for each axis. Integers become f32.
 */
LT_API lt_tensor *lt_resample(const lt_tensor *x, int axis, const lt_tensor *positions,
			      const lt_resample_options *options);

LT_END_DECLS

#endif
