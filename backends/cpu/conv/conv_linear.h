/* SPDX-License-Identifier: MIT */
/* A typed convolution as linear commands, whose rows are the image's windows. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_LINEAR_H
#define LT_BACKENDS_CPU_CONV_CONV_LINEAR_H

#include "cpu/conv/correlation.h"

lt_status correlate_by_linear(const struct device *device, const struct correlation *correlation);

#endif
