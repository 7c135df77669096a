/* SPDX-License-Identifier: MIT */
/* Copies between devices that cannot reach each other's memory. */
#ifndef LT_LOWER_COPY_H
#define LT_LOWER_COPY_H

#include "lower/result.h"

static inline bool needs_transfer(const struct view *target, const struct view *source)
{
	const struct device *to = target->storage->device, *from = source->storage->device;

	return to != from && from && !is_fake(to) && (own_memory_of(to) || own_memory_of(from));
}

/* copy_view() for those. */
lt_status transfer(const char *op, const struct view *target, const struct view *source);

/* Fills a new dense tensor, on any device, from host memory that need not be aligned. */
lt_status fill_with_bytes(const char *op, const struct view *target, const void *data);

#endif
