/* SPDX-License-Identifier: MIT */
/* Convolution by Winograd's methods, which trade multiplications for additions. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_H

#include "cpu/conv/correlation.h"

/*
 * Returns true if F(2x2, 3x3), which takes 16 multiplications where the sum has 36, applies and
 * saves time. The answer does not depend on the batch size or on any stride in memory.
 */
bool winograd_suits(const struct correlation *correlation);

/*
 * Winograd's method subtracts, so it turns infinities into NaNs. This sets non_finite[n] for each
 * image n whose result is not finite. The caller must compute those images again directly.
 */
lt_status winograd_correlate(const struct device *device, const struct correlation *correlation,
			     _Atomic bool *non_finite);

/*
 * These work like the two above, by F(2, 3) along the last side alone. That saves up to a third of
 * the multiplications, for windows of any rank, length, stride and dilation. With frozen filters,
 * the choice does not depend on the batch size.
 */
bool winograd_pairs_suit(const struct correlation *correlation);
lt_status winograd_pairs_correlate(const struct device *device,
				   const struct correlation *correlation, _Atomic bool *non_finite);

/*
 * Writes the filters' gradient to `filters`, given the output's gradient in `out`. It sets the
 * single flag *non_finite if the result is not finite.
 */
lt_status winograd_filter_grad(const struct device *device, const struct correlation *correlation,
			       _Atomic bool *non_finite);

#endif
