/* SPDX-License-Identifier: MIT */
/* The dtype in which an op's operands meet. */
#ifndef LT_OPS_ELEMENTWISE_PROMOTION_H
#define LT_OPS_ELEMENTWISE_PROMOTION_H

#include "core/tensor.h"

/* The widest dtypes of the operands seen so far. It starts as zeros. */
struct promotion {
	lt_dtype strong, weak;
};

lt_status promotion_add(const char *op, struct promotion *promotion, const struct view *view);
lt_dtype promotion_result(const struct promotion *promotion);

/*
 * Finds the dtype in which the operands meet, weak scalars included. LT_NONE entries are skipped.
 */
lt_status common_dtype(const char *op, const lt_tensor *const *operands, int count,
		       lt_dtype *dtype);

/*
 * Returns true if `view` is a weak integer that the integer `dtype` cannot hold. check_weak_range()
 * makes that an error.
 */
bool is_out_of_range(const struct view *view, lt_dtype dtype);
lt_status check_weak_range(const char *op, const struct view *view, lt_dtype dtype);

#endif
