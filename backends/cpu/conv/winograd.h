/* SPDX-License-Identifier: MIT */
/* 3x3 convolution by Winograd's method, which takes 16 multiplications where the sum has 36. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_H

#include "cpu/conv/conv_windows.h"

/*
 * Returns true if Winograd's method applies and saves time. The answer does not depend on the batch
 * size or on any stride in memory.
 */
bool winograd_suits(const struct correlation *correlation);

/*
 * Winograd's method subtracts, so it turns infinities into NaNs. This sets non_finite[n] for each
 * image n whose result is not finite. The caller must compute those images again directly.
 */
lt_status winograd_correlate(const struct device *device, const struct correlation *correlation,
			     _Atomic bool *non_finite);

/*
 * Writes the filters' gradient to `filters`, given the output's gradient in `out`. It sets the
 * single flag *non_finite if the result is not finite.
 */
lt_status winograd_filter_grad(const struct device *device, const struct correlation *correlation,
			       _Atomic bool *non_finite);

#endif
