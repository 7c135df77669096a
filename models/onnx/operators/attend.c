/* SPDX-License-Identifier: MIT */
#include "onnx/operators/attend.h"

#include <math.h>

struct attending plain_attending(const lt_tensor *query, const lt_tensor *key,
				 const lt_tensor *value)
{
	return (struct attending){ query,   key, value,	     LT_NONE,	  LT_NONE,
				   LT_NONE, NAN, .left = -1, .right = -1, .stage = NO_SCORES };
}

lt_tensor *split_heads(const lt_tensor *x, int64_t heads)
{
	lt_shape shape = lt_shape_of(x);

	if (check_rank_of(x, "an input with its heads side by side", 3, 3) ||
	    check_extent("the number of heads", heads, 1))
		return NULL;
	x = lt_reshape(x, LT_SHAPE(shape.dims[0], shape.dims[1], heads, shape.dims[2] / heads));
	return lt_transpose(x, 1, 2);
}

lt_tensor *merge_heads(const lt_tensor *x)
{
	return lt_flatten(lt_transpose(x, 1, 2), 2, 3);
}

lt_tensor *after_past(const lt_tensor *past, const lt_tensor *x)
{
	return past == LT_NONE ? (lt_tensor *)x :
				 lt_cat((lt_tensor *[]){ (lt_tensor *)past, (lt_tensor *)x }, 2, 2);
}

lt_tensor *rotate_heads(const lt_tensor *x, const lt_tensor *cos, const lt_tensor *sin,
			const lt_tensor *positions, int64_t pairs, bool is_interleaved)
{
	cos = lt_slice(cos, -1, 0, pairs ?: INT64_MAX, 1);
	sin = lt_slice(sin, -1, 0, pairs ?: INT64_MAX, 1);
	if (positions == LT_NONE) {
		cos = lt_unsqueeze(cos, LT_AXES(1));
		sin = lt_unsqueeze(sin, LT_AXES(1));
	} else {
		positions = lt_unsqueeze(positions, LT_AXES(1));
	}
	return lt_rotary_embedding(x, cos, sin, positions,
				   LT_ROTARY(.interleaved = is_interleaved));
}

static lt_tensor *restricted(const lt_tensor *mask, const lt_tensor *is_seen)
{
	if (mask == LT_NONE)
		return (lt_tensor *)is_seen;
	return lt_dtype_of(mask) == LT_BOOL ? lt_logical_and(mask, is_seen) :
					      lt_where(is_seen, mask, lt_float(-INFINITY));
}

/* Returns the mask, with the keys hidden that are further from a query than `left` and `right`. */
static const lt_tensor *windowed_mask(const struct attending *given, int64_t left, int64_t right)
{
	const lt_tensor *mask = given->mask;
	lt_tensor *distance;

	if (left < 0 && right < 0)
		return mask;
	distance = along(count_to(lt_dim(given->query, 2)), 2, 4);
	if (given->offsets != LT_NONE)
		distance = lt_add(distance, along(given->offsets, 0, 4));
	distance = lt_sub(distance, count_to(lt_dim(given->key, 2)));
	if (left >= 0)
		mask = restricted(mask, lt_le(distance, lt_int(left)));
	return right >= 0 ? restricted(mask, lt_ge(distance, lt_int(-right))) : mask;
}

static lt_tensor *for_each_query_head(const lt_tensor *x, const lt_tensor *query)
{
	return lt_repeat(widened(x), 1, lt_int(lt_dim(query, 1) / max64(lt_dim(x, 1), 1)));
}

/* The attention command has no soft cap, and keeps no scores. */
static lt_tensor *attend_in_stages(const struct attending *given, double scale)
{
	const lt_tensor *mask =
		windowed_mask(given, given->left, given->is_causal ? 0 : given->right);
	lt_tensor *stages[NO_SCORES], *key = for_each_query_head(given->key, given->query), *x;

	if (given->lengths != LT_NONE)
		mask = restricted(
			mask, lt_lt(count_to(lt_dim(given->key, 2)), along(given->lengths, 0, 4)));
	x = lt_mul(lt_matmul(widened(given->query), lt_transpose(key, 2, 3)), lt_float(scale));
	stages[SCALED] = x;
	if (given->softcap > 0)
		x = lt_mul(lt_tanh(lt_div(x, lt_float(given->softcap))), lt_float(given->softcap));
	stages[CAPPED] = x;
	if (mask != LT_NONE)
		x = lt_dtype_of(mask) == LT_BOOL ? restricted(x, mask) : lt_add(x, mask);
	stages[MASKED] = x;
	x = lt_where(lt_all(lt_isneginf(x), LT_AXES(3), true), lt_int(0), lt_softmax(x, 3));
	stages[NORMALIZED] = x;
	if (given->stage != NO_SCORES)
		*given->scores = cast_like(stages[given->stage], given->query);
	return cast_like(lt_matmul(x, for_each_query_head(given->value, given->query)),
			 given->query);
}

lt_tensor *attend_with(const struct attending *given)
{
	double scale = given->scale;

	if (check_rank_of(given->query, "the query", 4, 4) ||
	    check_rank_of(given->key, "the key", 4, 4) ||
	    check_rank_of(given->value, "the value", 4, 4) || !given->mask || !given->offsets ||
	    !given->lengths)
		return NULL;
	if (isnan(scale))
		scale = 1 / sqrt((double)max64(lt_dim(given->query, 3), 1));
	if (given->softcap > 0 || given->stage != NO_SCORES || scale == 0)
		return attend_in_stages(given, scale);
	return cast_like(lt_attention(given->query, given->key, given->value,
				      windowed_mask(given, given->left, given->right),
				      given->is_causal ? given->offsets : LT_NONE, given->lengths,
				      LT_NONE,
				      LT_ATTENTION(.scale = scale, .causal = given->is_causal,
						   .grouped = true)),
			 given->query);
}
