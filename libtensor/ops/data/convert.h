/* SPDX-License-Identifier: MIT */
/* Conversions that other ops build on. All of them are recorded on the tape. */
#ifndef LT_OPS_DATA_CONVERT_H
#define LT_OPS_DATA_CONVERT_H

#include "lower/result.h"

/* Records that `result` is `x`, perhaps broadcast, converted or moved. It works like record(). */
lt_tensor *record_identity(const char *op, lt_tensor *result, const lt_tensor *x);

/*
 * Returns `x` in `dtype`, in real storage that `device` can use. That is a new view of `x` if it
 * needs no conversion or move.
 */
lt_tensor *as_operand(const char *op, const lt_tensor *x, lt_dtype dtype, struct device *device);

/*
 * Casts those of a product's operands that mixed precision narrows, if it is on, and leaves the
 * casts in the scope. LT_NONE entries are skipped.
 */
lt_status autocast_operands(const char *op, const lt_tensor **operands, int count);

/*
 * Overwrites `target` with `source`, broadcast and converted. The target takes the source's
 * history.
 */
lt_status overwrite(const char *op, lt_tensor *target, const lt_tensor *source);

#endif
