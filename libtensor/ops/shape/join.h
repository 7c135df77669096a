/* SPDX-License-Identifier: MIT */
/* Joining that other ops build on. */
#ifndef LT_OPS_SHAPE_JOIN_H
#define LT_OPS_SHAPE_JOIN_H

#include "lower/result.h"

/* Works like lt_cat(), with `op` in its errors. */
lt_tensor *cat(const char *op, const lt_tensor *const *tensors, size_t count, int axis);

#endif
