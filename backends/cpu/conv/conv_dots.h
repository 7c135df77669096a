/* SPDX-License-Identifier: MIT */
/* An integer convolution by the processor's dot products of bytes, which reads windows in place. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_DOTS_H
#define LT_BACKENDS_CPU_CONV_CONV_DOTS_H

#include "cpu/conv/correlation.h"

bool dots_suit(const struct correlation *correlation);
lt_status correlate_by_dots(const struct device *device, const struct correlation *correlation);

#endif
