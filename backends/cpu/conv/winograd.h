/* SPDX-License-Identifier: MIT */
/* 3x3 convolution by Winograd's method, which takes 16 multiplications where the sum has 36. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_H

#include "cpu/conv/conv_windows.h"

/* Whether the method applies and saves time. Neither the batch nor any stride in memory counts. */
bool winograd_suits(const struct correlation *correlation);

/*
 * The method subtracts, so it makes NaNs of infinities. It sets the flag of each image whose result
 * is not finite, which the caller must then sum directly.
 */
lt_status winograd_correlate(const struct device *device, const struct correlation *correlation,
			     _Atomic bool *spoiled);

/* Writes the filters' gradient to `filters`, from the output's in `out`. There is one flag. */
lt_status winograd_filter_grad(const struct device *device, const struct correlation *correlation,
			       _Atomic bool *spoiled);

#endif
