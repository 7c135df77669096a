/* SPDX-License-Identifier: MIT */
/* What the ops that fold axes share. */
#ifndef LT_OPS_REDUCE_REDUCE_H
#define LT_OPS_REDUCE_REDUCE_H

#include "lower/result.h"

int64_t folded_count(const lt_shape *shape, axis_set axes);

/* The dtype of a fold's values: sums and products of integers widen. */
lt_dtype fold_dtype(enum fold fold, lt_dtype dtype);

/* Casts a result that has kept its axes, drops those in `dropped`, and returns it from the scope.
 */
lt_tensor *finish_fold(const char *op, lt_scope scope, lt_tensor *result, lt_dtype dtype,
		       axis_set dropped);

#endif
