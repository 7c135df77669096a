/* SPDX-License-Identifier: MIT */
/* Attention, and rotary embedding. */
#ifndef LIBTENSOR_ATTENTION_H
#define LIBTENSOR_ATTENTION_H

#include <libtensor/random.h>

LT_BEGIN_DECLS

typedef struct lt_attention_options {
	size_t size;
	double scale;		 /* multiplies the scores; default 1 / sqrt(width) */
	bool causal;		 /* query i sees keys 0 to i only, or to i + its offset */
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

/*
 * Works like lt_scaled_dot_product_attention(), on a cache of keys and values. A sequence is one
 * position on the first axis of the scores [sequences, ..., queries, keys]. The three further
 * operands are i32 or i64, and each may be LT_NONE. They are tensors so that they can change
 * between the runs of a graph. A value that is out of range is LT_ERR_INDEX.
 *
 * `offsets` is [sequences], or 0-d for all, and needs `causal`. Query i then sees keys 0 to offset
 * + i. An offset is from -queries to keys.
 *
 * `lengths` is [sequences], or 0-d for all. It masks each sequence's keys from that length on. A
 * length is from 0 to keys.
 *
 * With `page_table` [sequences, entries], `query` is [sequences, heads, queries, width], `key` is
 * [pages, key heads, page size, width], and `value` is [pages, key heads, page size, out]. A
 * sequence has entries * page size keys: those of the pages that its row of the table lists.
 * Entries that its length or causality hides from all its queries may hold any number.
 */
LT_API lt_tensor *lt_attention(const lt_tensor *query, const lt_tensor *key, const lt_tensor *value,
			       const lt_tensor *mask, const lt_tensor *offsets,
			       const lt_tensor *lengths, const lt_tensor *page_table,
			       const lt_attention_options *options);

typedef struct lt_rotary_options {
	size_t size;
	bool interleaved; /* pair i is elements 2i and 2i + 1; by default it is i and pairs + i */
} lt_rotary_options;

#define LT_ROTARY(...) LT_OPTIONS(lt_rotary_options, __VA_ARGS__)

/*
 * Rotates pairs of elements along the last axis of the float tensor x [..., width]: (a, b) becomes
 * (a * cos - b * sin, a * sin + b * cos). Elements from 2 * pairs on stay as they are. The result
 * has the shape and dtype of `x`.
 *
 * If `positions` is LT_NONE, `cos` and `sin` are floats of one shape, which broadcasts to [...,
 * pairs]. Otherwise they are tables [rows, pairs], and `positions`, which is i32 or i64 and
 * broadcasts to [...], picks their rows. A position that is negative or past the tables is an
 * error.
 */
LT_API lt_tensor *lt_rotary_embedding(const lt_tensor *x, const lt_tensor *cos,
				      const lt_tensor *sin, const lt_tensor *positions,
				      const lt_rotary_options *options);

LT_END_DECLS

#endif
