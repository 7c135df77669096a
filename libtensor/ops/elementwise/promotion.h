/* SPDX-License-Identifier: MIT */
/* The dtype in which an op's operands meet. */
#ifndef LT_OPS_ELEMENTWISE_PROMOTION_H
#define LT_OPS_ELEMENTWISE_PROMOTION_H

#include "core/tensor.h"

/* The operands seen so far; it starts as zeros. */
struct promotion {
	lt_dtype strong, weak;
};

lt_status promotion_add(const char *op, struct promotion *promotion, const struct view *view);
lt_dtype promotion_result(const struct promotion *promotion);

/* The dtype in which the operands meet, weak scalars and all. LT_NONE entries are skipped. */
lt_status common_dtype(const char *op, const lt_tensor *const *operands, int count,
		       lt_dtype *dtype);

/* Whether `view` is a weak integer and `dtype` an integer dtype that cannot hold it; an error if
 * so. */
bool is_out_of_range(const struct view *view, lt_dtype dtype);
lt_status check_weak_range(const char *op, const struct view *view, lt_dtype dtype);

#endif
