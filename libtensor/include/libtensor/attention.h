/* SPDX-License-Identifier: MIT */
/* Attention. */
#ifndef LIBTENSOR_ATTENTION_H
#define LIBTENSOR_ATTENTION_H

#include <libtensor/random.h>

LT_BEGIN_DECLS

typedef struct lt_attention_options {
	size_t size;
	double scale;		 /* multiplies the scores; default 1 / sqrt(width) */
	bool causal;		 /* query i sees keys 0 to i only */
	bool grouped;		 /* consecutive query heads share a key and value head (axis -3) */
	double dropout;		 /* the probability of dropping each weight */
	lt_generator *generator; /* needed for dropout */
} lt_attention_options;

#define LT_ATTENTION(...) LT_OPTIONS(lt_attention_options, __VA_ARGS__)

/*
 * Computes softmax(scale * query @ transpose(key)) @ value, where @ is the matrix product. The
 * operands are float tensors, query [..., queries, width], key [..., keys, width] and value [...,
 * keys, out], whose leading axes broadcast. `mask` is LT_NONE, or broadcasts to [..., queries,
 * keys]: a bool mask is true where a key takes part, and a float mask is added to the scores. A key
 * that is masked, by false, by -infinity or by `causal`, takes no part in that query's result or
 * its gradients, whatever the key and its value hold. A query that sees no key gives zeros.
 */
LT_API lt_tensor *lt_scaled_dot_product_attention(const lt_tensor *query, const lt_tensor *key,
						  const lt_tensor *value, const lt_tensor *mask,
						  const lt_attention_options *options);

LT_END_DECLS

#endif
