/* SPDX-License-Identifier: MIT */
/* Ranges that other ops build on. */
#ifndef LT_OPS_DATA_RANGE_H
#define LT_OPS_DATA_RANGE_H

#include "lower/result.h"

/* Returns an i64 vector of 0, step, 2 * step and so on. */
lt_tensor *iota(const char *op, struct device *device, int64_t count, int64_t step);

#endif
