/* SPDX-License-Identifier: MIT */
/* The dtype rules that other ops share with the elementwise ones. */
#ifndef LT_OPS_ELEMENTWISE_H
#define LT_OPS_ELEMENTWISE_H

#include "ops/result.h"

/* The dtype in which the operands meet, weak scalars and all. LT_NONE entries are skipped. */
lt_status common_dtype(const char *op, const lt_tensor *const *operands, int count,
		       lt_dtype *dtype);

/* Fails if `view` is a weak integer and `dtype` an integer dtype that cannot hold it. */
lt_status check_weak_range(const char *op, const struct view *view, lt_dtype dtype);

#endif
