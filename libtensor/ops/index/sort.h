/* SPDX-License-Identifier: MIT */
/* Sorting that other ops build on. */
#ifndef LT_OPS_INDEX_SORT_H
#define LT_OPS_INDEX_SORT_H

#include "lower/result.h"

/* The first `count` of lt_argsort(), along a resolved axis. NULL fails. */
lt_tensor *sorted_positions(const char *op, const lt_tensor *x, int axis, bool descending,
			    int64_t count);

#endif
