/* SPDX-License-Identifier: MIT */
/*
 * An input's gradient, or a transposed convolution, as a correlation for each phase of the stride.
 */
#ifndef LT_BACKENDS_CPU_CONV_PHASES_H
#define LT_BACKENDS_CPU_CONV_PHASES_H

#include "cpu/conv/correlation.h"

/*
 * `whole` has x's gradient as its output, y's gradient as its image, and the filters with their
 * inputs and outputs swapped. Its sliding is zero.
 */
lt_status correlate_transposed(const struct device *device, struct correlation whole,
			       struct window window);

#endif
