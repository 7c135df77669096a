/* SPDX-License-Identifier: MIT */
/* What the variance shares with softmax and the norms. Each result keeps the folded axes. */
#ifndef LT_OPS_REDUCE_STATISTICS_H
#define LT_OPS_REDUCE_STATISTICS_H

#include "lower/map.h"

/*
 * Sums `value` over `axes`, and divides by `divisor`. `value` has the shape and the device of `x`.
 */
lt_tensor *divided_sum(struct reg value, const lt_tensor *x, axis_set axes, double divisor);

/* Returns the mean in `dtype`, a compute dtype. It is exact where the elements are all equal. */
lt_tensor *centre_of(const char *op, const lt_tensor *x, axis_set axes, lt_dtype dtype);

/* Starts a map with x - centre, in the dtype of `centre`. */
struct reg start_centred(struct map *map, const char *op, const lt_tensor *x,
			 const lt_tensor *centre);

#endif
