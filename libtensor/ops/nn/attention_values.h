/* SPDX-License-Identifier: MIT */
/* Keeping masked values out of attention's products. Temporaries stay in the caller's scope. */
#ifndef LT_OPS_NN_ATTENTION_VALUES_H
#define LT_OPS_NN_ATTENTION_VALUES_H

#include "lower/result.h"

struct attention_values {
	const lt_tensor *factor;     /* what the weights are to multiply */
	const lt_tensor *non_finite; /* what add_non_finite() then adds, or LT_NONE */
};

/* True where a bool or float mask lets a key take part. */
const lt_tensor *visible_in(const lt_tensor *mask);

/* Whether `mask`, which is LT_NONE or has two axes or more, may differ between queries. */
bool varies_by_query(const lt_tensor *mask);

/* Zeros take the place of NaN and the infinities. The gradient passes through unchanged. */
lt_tensor *finite_part(const char *op, const lt_tensor *x);

/* The answer is false too if it could not be had without a wait. */
lt_status is_known_finite(const lt_tensor *x, bool *is_finite);

/*
 * Whether there is a mask, a result can be read without a wait, and a product with `value` itself
 * has the bits of one with the factor that split_values() makes.
 */
bool can_try_unsplit(const lt_tensor *value, const lt_tensor *mask);

/* `value` has a compute dtype and at least one key, and there is at least one query. */
lt_status split_values(const char *op, const lt_tensor *value, const lt_tensor *mask, bool causal,
		       int64_t queries, struct attention_values *values);
lt_tensor *add_non_finite(const char *op, lt_tensor *result, const lt_tensor *non_finite);

#endif
