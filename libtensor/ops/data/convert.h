/* SPDX-License-Identifier: MIT */
/* Conversions that other ops build on. All are recorded. */
#ifndef LT_OPS_DATA_CONVERT_H
#define LT_OPS_DATA_CONVERT_H

#include "lower/result.h"

/* Records that `result` is `x`, perhaps broadcast, converted or moved. It works like record(). */
lt_tensor *record_identity(const char *op, lt_tensor *result, const lt_tensor *x);

/* Ordinary storage of that dtype, which `device` can use: a view of `x` if it is that already. */
lt_tensor *as_operand(const char *op, const lt_tensor *x, lt_dtype dtype, struct device *device);

/* Overwrites `target` with `source`, broadcast and converted, and passes the history on. */
lt_status overwrite(const char *op, lt_tensor *target, const lt_tensor *source);

#endif
