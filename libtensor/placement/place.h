/* SPDX-License-Identifier: MIT */
/* Where a new tensor goes. */
#ifndef LT_PLACEMENT_PLACE_H
#define LT_PLACEMENT_PLACE_H

#include "lower/result.h"

struct place {
	struct device *device;
	lt_stream *stream;	   /* or NULL */
	struct device *pinned_for; /* or NULL */
};

/* With no device or stream named, `fallback` is used; NULL is the current device. */
lt_status read_placement(const char *op, const lt_placement *given, struct device *fallback,
			 struct place *place);

/* Row-major and not initialised. */
lt_tensor *new_in_place(const char *op, const struct place *place, const lt_shape *shape,
			lt_dtype dtype);

/* The same from a caller's arguments, all of which it checks. */
lt_tensor *new_checked(const char *op, const lt_shape *shape, lt_dtype dtype,
		       const lt_placement *given);

#endif
