/* SPDX-License-Identifier: MIT */
/* Copies between any two devices. */
#ifndef LT_LOWER_COPY_H
#define LT_LOWER_COPY_H

#include "lower/result.h"

/* Broadcasts and converts `source` into `target`. It records nothing on the tape. */
lt_status copy_view(const char *op, const struct view *target, const struct view *source);

/* Copies `source` into the new tensor `result`, and returns that. A NULL result fails. */
static inline lt_tensor *copy_into(const char *op, lt_tensor *result, const struct view *source)
{
	return result ? unless_failed(result, copy_view(op, result->view, source)) : failed_in(op);
}

/* Fills a new dense tensor, on any device, from host memory that need not be aligned. */
lt_status fill_with_bytes(const char *op, const struct view *target, const void *data);

#endif
