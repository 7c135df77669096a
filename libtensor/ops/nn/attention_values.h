/* SPDX-License-Identifier: MIT */
/* Keeping masked values out of attention's products. Temporaries stay in the caller's scope. */
#ifndef LT_OPS_NN_ATTENTION_VALUES_H
#define LT_OPS_NN_ATTENTION_VALUES_H

#include "lower/result.h"

struct attention_values {
	const lt_tensor *factor;     /* the values that the weights must multiply */
	const lt_tensor *non_finite; /* what add_non_finite() must add afterwards, or LT_NONE */
};

/* Returns a tensor that is true where a bool or float mask lets a key take part. */
const lt_tensor *visible_in(const lt_tensor *mask);

/* Returns true if `mask`, which is LT_NONE or has at least two axes, may differ between queries. */
bool varies_by_query(const lt_tensor *mask);

/*
 * Returns `x` with zeros in place of NaN and the infinities. The gradient passes through unchanged.
 */
lt_tensor *finite_part(const char *op, const lt_tensor *x);

/* `value` has a compute dtype and at least one key, and there is at least one query. */
lt_status split_values(const char *op, const lt_tensor *value, const lt_tensor *mask, bool causal,
		       int64_t queries, struct attention_values *values);
lt_tensor *add_non_finite(const char *op, lt_tensor *result, const lt_tensor *non_finite);

#endif
