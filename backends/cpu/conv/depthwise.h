/* SPDX-License-Identifier: MIT */
/* Depthwise convolution, in which each channel has one filter of its own. */
#ifndef LT_BACKENDS_CPU_CONV_DEPTHWISE_H
#define LT_BACKENDS_CPU_CONV_DEPTHWISE_H

#include "cpu/conv/correlation.h"

static inline bool is_depthwise(const struct view *filters)
{
	const int64_t *dims = filters->shape.dims;

	return dims[FILTER_GROUPS] > 1 && dims[FILTER_INPUTS] == 1 && dims[FILTER_OUTPUTS] == 1;
}

/* Returns true if the filters are depthwise, or have square groups that the kernels can take. */
bool depthwise_suits(const struct view *filters);

/* These read an image in place if its channels are last, and otherwise copy it. */
lt_status depthwise_correlate(const struct device *device, const struct correlation *correlation);
lt_status depthwise_filter_grad(const struct device *device, const struct correlation *correlation);

/*
 * The phases of an input's gradient write to neighbouring pixels, and have too little arithmetic to
 * hide their traffic to memory. This runs a few of them together, over one part of the images at a
 * time.
 */
enum { MAX_INTERLEAVED_PHASES = 4 };

lt_status depthwise_correlate_phases(const struct device *device,
				     const struct correlation *correlations, int count);

#endif
