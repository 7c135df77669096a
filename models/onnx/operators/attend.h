/* SPDX-License-Identifier: MIT */
/* The attention that every operator of that name comes down to. */
#ifndef LT_ONNX_ATTEND_H
#define LT_ONNX_ATTEND_H

#include "onnx/operators/call.h"

/* These are the stages at which an operator may ask for the scores, in ONNX's numbering. */
enum score_stage { SCALED, CAPPED, MASKED, NORMALIZED, NO_SCORES };

struct attending {
	const lt_tensor *query, *key, *value; /* [batch, heads, positions, width] */
	/*
	 * These may be LT_NONE, and are as for lt_attention(), though `offsets` needs no
	 * `is_causal`.
	 */
	const lt_tensor *mask, *offsets, *lengths;
	double scale;	/* NaN for the default */
	double softcap; /* 0 for none */
	bool is_causal;
	int64_t left, right; /* how far a query sees to each side; -1 for no limit */
	enum score_stage stage;
	lt_tensor **scores;
};

/* Starts a description with nothing optional in it. */
struct attending plain_attending(const lt_tensor *query, const lt_tensor *key,
				 const lt_tensor *value);

/* Returns [batch, heads, queries, width]. */
lt_tensor *attend_with(const struct attending *given);

/* These go between [batch, positions, heads * width] and [batch, heads, positions, width]. */
lt_tensor *split_heads(const lt_tensor *x, int64_t heads);
lt_tensor *merge_heads(const lt_tensor *x);

/* Puts `x` after the positions of `past`, unless that is LT_NONE. */
lt_tensor *after_past(const lt_tensor *past, const lt_tensor *x);

/*
 * Rotates x [batch, heads, positions, width] by `pairs` columns of the tables, or all of them for
 * 0. `positions` is [batch, positions], or LT_NONE if the tables have those axes themselves.
 */
lt_tensor *rotate_heads(const lt_tensor *x, const lt_tensor *cos, const lt_tensor *sin,
			const lt_tensor *positions, int64_t pairs, bool is_interleaved);

#endif
