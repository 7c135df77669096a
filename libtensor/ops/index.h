/* SPDX-License-Identifier: MIT */
/* Indexing that other ops build on. */
#ifndef LT_OPS_INDEX_H
#define LT_OPS_INDEX_H

#include "ops/result.h"

/* lt_gather(), with `axis` resolved and the choice of refusing negative indices. */
lt_tensor *gather(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		  bool from_end);

/* Its gradient: zeros of `shape`, with each of `values` added where it was gathered from. */
lt_tensor *scatter_sum(const char *op, const lt_shape *shape, int axis, const lt_tensor *index,
		       const lt_tensor *values);

#endif
