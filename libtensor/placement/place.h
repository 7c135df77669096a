/* SPDX-License-Identifier: MIT */
/* Where a new tensor goes. */
#ifndef LT_PLACEMENT_PLACE_H
#define LT_PLACEMENT_PLACE_H

#include "lower/result.h"

struct place {
	struct device *device;
	lt_stream *stream;	   /* NULL if no stream was named */
	struct device *pinned_for; /* NULL for memory that is not pinned */
};

/*
 * Checks a caller's placement. If it names no device or stream, `fallback` is used, or the current
 * device if that is NULL.
 */
lt_status read_placement(const char *op, const lt_placement *given, struct device *fallback,
			 struct place *place);

/* Makes a row-major, uninitialized tensor in that place. */
lt_tensor *new_in_place(const char *op, const struct place *place, const lt_shape *shape,
			lt_dtype dtype);

/* Checks a caller's shape, dtype and placement, and then works like new_in_place(). */
lt_tensor *new_checked(const char *op, const lt_shape *shape, lt_dtype dtype,
		       const lt_placement *given);

#endif
