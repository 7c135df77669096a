/* SPDX-License-Identifier: MIT */
/* What the variance shares with the normalization layers. Each result keeps the folded axes. */
#ifndef LT_OPS_REDUCE_STATISTICS_H
#define LT_OPS_REDUCE_STATISTICS_H

#include "lower/map.h"

/* The sum over `axes` of `value`, which has the shape and the device of `x`, over `divisor`. */
lt_tensor *divided_sum(struct reg value, const lt_tensor *x, axis_set axes, double divisor);

/* The mean in `dtype`, a compute dtype. It is exact where the elements are all equal. */
lt_tensor *centre_of(const char *op, const lt_tensor *x, axis_set axes, lt_dtype dtype);

#endif
