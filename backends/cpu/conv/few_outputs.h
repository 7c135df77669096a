/* SPDX-License-Identifier: MIT */
/*
 * A correlation with so few outputs that they would leave most of each vector idle. Each tap is
 * then an output of its own, and a window's sum is that of its taps' outputs.
 */
#ifndef LT_BACKENDS_CPU_CONV_FEW_OUTPUTS_H
#define LT_BACKENDS_CPU_CONV_FEW_OUTPUTS_H

#include "cpu/conv/correlation.h"

/* The answer does not depend on the batch size or on any stride in memory. */
bool few_outputs_suit(const struct correlation *correlation);
lt_status few_outputs_correlate(const struct device *device, const struct correlation *correlation);

#endif
