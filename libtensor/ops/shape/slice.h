/* SPDX-License-Identifier: MIT */
/*
 * Reading and writing regions of a tensor. These functions record on the tape, and a NULL tensor
 * fails.
 */
#ifndef LT_OPS_SHAPE_SLICE_H
#define LT_OPS_SHAPE_SLICE_H

#include "lower/result.h"

/*
 * These narrow an axis of the region that is still whole. region_slice() works like lt_slice(), and
 * region_select() keeps one position, which it checks.
 */
lt_status region_slice(const char *op, struct region *region, int axis, int64_t start, int64_t end,
		       int64_t step);
lt_status region_select(const char *op, struct region *region, int axis, int64_t position);

lt_tensor *crop(const char *op, const lt_tensor *x, const struct region *region);
lt_tensor *narrow(const char *op, const lt_tensor *x, int axis, int64_t start, int64_t count,
		  int64_t step);

/*
 * Stores `value` in the region of `x`, or adds it there. `value` has the region's shape, may have
 * any dtype, and may overlap `x`.
 */
lt_status write_region(const char *op, lt_tensor *x, const struct region *region,
		       const lt_tensor *value, bool accumulate);

/*
 * Fails for LT_ALL_AXES or a bad count. An op that takes a number for each axis needs them listed.
 */
lt_status check_listed(const char *op, const lt_axes *axes);

#endif
