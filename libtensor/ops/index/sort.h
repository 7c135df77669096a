/* SPDX-License-Identifier: MIT */
/* Sorting that other ops build on. */
#ifndef LT_OPS_INDEX_SORT_H
#define LT_OPS_INDEX_SORT_H

#include "lower/result.h"

/*
 * Returns the first `count` positions of lt_argsort(), along an axis that is not negative. A NULL
 * `x` fails.
 */
lt_tensor *sorted_positions(const char *op, const lt_tensor *x, int axis, bool descending,
			    int64_t count);

#endif
