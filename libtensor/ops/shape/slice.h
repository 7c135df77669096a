/* SPDX-License-Identifier: MIT */
/* Reading and writing regions of a tensor. All of it is recorded, and a NULL tensor fails. */
#ifndef LT_OPS_SHAPE_SLICE_H
#define LT_OPS_SHAPE_SLICE_H

#include "lower/result.h"

/* These narrow an axis that is still whole: as lt_slice() does, and to one checked position. */
lt_status region_slice(const char *op, struct region *region, int axis, int64_t start, int64_t end,
		       int64_t step);
lt_status region_select(const char *op, struct region *region, int axis, int64_t position);

lt_tensor *crop(const char *op, const lt_tensor *x, const struct region *region);
lt_tensor *narrow(const char *op, const lt_tensor *x, int axis, int64_t start, int64_t count,
		  int64_t step);

/* Converts `value`, which has the region's shape and may overlap `x`, and stores or adds it. */
lt_status write_region(const char *op, lt_tensor *x, const struct region *region,
		       const lt_tensor *value, bool accumulate);

/* Fails unless `axes` lists its axes, for an op that takes a number with each. */
lt_status check_listed(const char *op, const lt_axes *axes);

#endif
