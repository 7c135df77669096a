/* SPDX-License-Identifier: MIT */
/* Running a correlation by the method that suits it. */
#ifndef LT_BACKENDS_CPU_CONV_CORRELATE_H
#define LT_BACKENDS_CPU_CONV_CORRELATE_H

#include "cpu/conv/correlation.h"

lt_status correlate(const struct device *device, const struct correlation *job);
lt_status correlation_filter_grad(const struct device *device, const struct correlation *job);

#endif
