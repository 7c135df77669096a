/* SPDX-License-Identifier: MIT */
/*
 * Correlations that would fill few lanes of a vector, recast as depthwise ones that fill them all.
 */
#ifndef LT_BACKENDS_CPU_CONV_DEPTHWISE_FORMS_H
#define LT_BACKENDS_CPU_CONV_DEPTHWISE_FORMS_H

#include "cpu/conv/correlation.h"

/*
 * Returns true if each channel has a few filters of its own. With each channel repeated for its
 * filters, the correlation is depthwise.
 */
bool has_channel_multiplier(const struct view *filters);
lt_status multiplier_correlate(const struct device *device, const struct correlation *correlation);
lt_status multiplier_filter_grad(const struct device *device,
				 const struct correlation *correlation);

/*
 * Returns true if long rows have very few channels, each with one filter. A run of adjacent pixels
 * can then serve as the channels of one wide pixel. runs_correlate() takes no epilogue.
 */
bool runs_suit(const struct correlation *correlation);
lt_status runs_correlate(const struct device *device, const struct correlation *correlation);

#endif
