/* SPDX-License-Identifier: MIT */
/* What the ops that fold axes share. */
#ifndef LT_OPS_REDUCE_REDUCE_H
#define LT_OPS_REDUCE_REDUCE_H

#include "lower/result.h"

int64_t folded_count(const lt_shape *shape, axis_set axes);

/* Returns the dtype of a fold's values. Sums and products of integers widen to 64 bits. */
lt_dtype fold_dtype(enum fold fold, lt_dtype dtype);

/*
 * Casts a result that still has its folded axes to `dtype`, drops the axes in `dropped`, and closes
 * the scope around it.
 */
lt_tensor *finish_fold(const char *op, lt_scope scope, lt_tensor *result, lt_dtype dtype,
		       axis_set dropped);

#endif
