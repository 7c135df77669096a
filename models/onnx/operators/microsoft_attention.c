/* SPDX-License-Identifier: MIT */
/* The attention operators that ONNX Runtime's optimizer and its model builder write. */
#include <math.h>

#include "onnx/operators/attend.h"
#include "onnx/operators/shared.h"

/* Returns where the keys take part, from lengths, from ends and starts, or from ones and zeros. */
static lt_tensor *unpadded_keys(const lt_tensor *padding, int64_t batch, int64_t keys)
{
	lt_tensor *positions, *is_seen;

	if (check_rank_of(padding, "the mask", 1, 3))
		return NULL;
	if (lt_ndim(padding) > 1)
		return lt_unsqueeze(lt_gt(padding, lt_int(0)),
				    lt_ndim(padding) == 2 ? LT_AXES(1, 2) : LT_AXES(1));
	if (lt_numel(padding) != batch && lt_numel(padding) / 2 != batch)
		return fail_null(LT_ERR_UNAVAILABLE,
				 "its mask is not one or two numbers for each sequence");
	positions = count_to(keys);
	is_seen = lt_lt(positions, along(lt_slice(padding, 0, 0, batch, 1), 0, 4));
	if (lt_numel(padding) == batch)
		return is_seen;
	return lt_logical_and(
		is_seen, lt_ge(positions, along(lt_slice(padding, 0, batch, INT64_MAX, 1), 0, 4)));
}

/*
 * `past` is the keys from earlier calls, or LT_NONE. Padding gets a finite bias, as the operators
 * say.
 */
static lt_tensor *attend_padded(const struct call *call, struct attending attending,
				const lt_tensor *padding, const lt_tensor *bias,
				const lt_tensor *past)
{
	if (check_rank_of(attending.query, "the query", 4, 4) ||
	    check_rank_of(attending.key, "the key", 4, 4) || !past)
		return NULL;
	attending.mask = bias;
	if (padding != LT_NONE) {
		padding = unpadded_keys(padding, lt_dim(attending.query, 0),
					lt_dim(attending.key, 2));
		padding = lt_mul(lt_cast(lt_logical_not(padding), LT_F32),
				 lt_float(real_attribute(call->node, "mask_filter_value", -10000)));
		attending.mask = plus(cast_like(padding, attending.query), bias);
	}
	if (past != LT_NONE)
		attending.offsets = lt_full(lt_int(lt_dim(past, 2)), LT_SHAPE_0D, LT_I64, NULL);
	attending.is_causal = integer_attribute(call->node, "unidirectional", 0) &&
			      lt_dim(attending.query, 2) > 1;
	attending.scale = real_attribute(call->node, "scale", 0) ?: NAN;
	return merge_heads(attend_with(&attending));
}

static lt_tensor *projected_attention(struct call *call)
{
	struct integers sizes = integers_attribute(call->node, "qkv_hidden_sizes");
	int64_t heads = integer_attribute(call->node, "num_heads", 0), thirds[3];
	lt_tensor *x = times_weight(call->in[0], call->in[1], call->in[2]), *parts[3];
	lt_tensor *past = has(call, 4) ? lt_select(call->in[4], 0, 0) : LT_NONE;

	if (check_rank_of(x, "the input", 3, 3))
		return NULL;
	if (sizes.count && sizes.count != 3)
		return fail_null(LT_ERR_FORMAT, "qkv_hidden_sizes needs three numbers");
	thirds[0] = thirds[1] = thirds[2] = lt_dim(x, 2) / 3;
	if (lt_split(x, 2, sizes.count ? sizes.at : thirds, parts, 3))
		return NULL;
	parts[1] = after_past(past, split_heads(parts[1], heads));
	parts[2] = after_past(has(call, 4) ? lt_select(call->in[4], 0, 1) : LT_NONE,
			      split_heads(parts[2], heads));
	if (wants(call, 1))
		call->out[1] = lt_stack(parts + 1, 2, 0);
	return attend_padded(call,
			     plain_attending(split_heads(parts[0], heads), parts[1], parts[2]),
			     call->in[3], call->in[5], past);
}

/* Returns the query, the key or the value, numbered from 0, with its part of the bias. */
static lt_tensor *head_input(const struct call *call, int part)
{
	int64_t start = part * lt_dim(call->in[0], -1);
	lt_tensor *x = call->in[part];

	if (part && lt_ndim(x) == 4)
		return x;
	if (has(call, 3))
		x = lt_add(x, lt_slice(call->in[3], 0, start, start + lt_dim(x, -1), 1));
	return split_heads(x, integer_attribute(call->node, "num_heads", 0));
}

static lt_tensor *multi_head_attention(struct call *call)
{
	for (int i = 0; i < 3; i++)
		if (check_rank_of(call->in[i], "an input", 3, i ? 4 : 3))
			return NULL;
	call->out[1] = after_past(call->in[6], head_input(call, 1));
	call->out[2] = after_past(call->in[7], head_input(call, 2));
	return attend_padded(call, plain_attending(head_input(call, 0), call->out[1], call->out[2]),
			     call->in[4], call->in[5], call->in[6]);
}

/* Writes `x` at `positions` [batch, positions] of a cache that has room for at least `total`. */
static lt_tensor *into_cache(const lt_tensor *past, const lt_tensor *x, const lt_tensor *positions,
			     int64_t total)
{
	lt_shape shape = lt_shape_of(x);

	if (!x || (past != LT_NONE && check_rank_of(past, "the past", 4, 4)))
		return NULL;
	if (past == LT_NONE)
		past = lt_slice(x, 2, 0, 0, 1);
	if (past && total > lt_dim(past, 2))
		past = lt_pad(past, LT_AXES(2), &(int64_t){ 0 },
			      &(int64_t){ total - lt_dim(past, 2) }, LT_PAD_CONSTANT, LT_NONE);
	return lt_scatter(past, 2, lt_expand(lt_unsqueeze(positions, LT_AXES(1, 3)), shape), x);
}

static lt_status read_groups(const struct call *call, lt_tensor *parts[3])
{
	int64_t heads = integer_attribute(call->node, "num_heads", 0);
	int64_t groups = integer_attribute(call->node, "kv_num_heads", 0);

	TRY(check_extent("num_heads", heads, 1));
	TRY(check_extent("kv_num_heads", groups, 1));
	if (!has(call, 1))
		return lt_split(split_heads(call->in[0], heads + 2 * groups), 1,
				(int64_t[]){ heads, groups, groups }, parts, 3);
	for (int i = 0; i < 3; i++)
		if (!(parts[i] = split_heads(call->in[i], i ? groups : heads)))
			return failed();
	return LT_OK;
}

static lt_tensor *group_query_attention(struct call *call)
{
	int64_t window = integer_attribute(call->node, "local_window_size", -1), total = 0, count;
	lt_tensor *parts[3], *lengths, *starts, *positions;
	struct attending attending;

	if (read_groups(call, parts) || read_integer(call, 6, &total))
		return NULL;
	count = lt_dim(parts[0], 2);
	lengths = lt_add(lt_cast(along(call->in[5], 0, 1), LT_I64), lt_int(1));
	/* A first prompt may be padded on the right, and starts at 0 whatever its length. */
	starts = lt_mul(lt_sub(lengths, lt_int(count)), lt_int(count != total));
	positions = lt_add(along(starts, 0, 2), count_to(count));
	for (int i = 0; i < 2 && integer_attribute(call->node, "do_rotary", 0); i++)
		parts[i] = rotate_heads(parts[i], call->in[7], call->in[8],
					has(call, 9) ? call->in[9] : positions, 0,
					integer_attribute(call->node, "rotary_interleaved", 0));
	call->out[1] = into_cache(call->in[3], parts[1], positions, total);
	call->out[2] = into_cache(call->in[4], parts[2], positions, total);
	attending = plain_attending(parts[0], lt_slice(call->out[1], 2, 0, total, 1),
				    lt_slice(call->out[2], 2, 0, total, 1));
	attending.mask = has(call, 10) ? lt_slice(call->in[10], -1, 0, total, 1) : LT_NONE;
	attending.offsets = starts;
	attending.lengths = lengths;
	attending.is_causal = true;
	attending.left = window > 0 ? window - 1 : -1;
	attending.scale = real_attribute(call->node, "scale", 0) ?: NAN;
	attending.softcap = real_attribute(call->node, "softcap", 0);
	return merge_heads(attend_with(&attending));
}

static lt_tensor *rotary_embedding(struct call *call)
{
	int64_t width = integer_attribute(call->node, "rotary_embedding_dim", 0);
	int64_t heads = integer_attribute(call->node, "num_heads", 0);
	lt_tensor *x = call->in[0], *positions = call->in[1];

	if (check_rank_of(x, "the input", 3, 4) ||
	    check_rank_of(call->in[2], "the cosines", 2, 2) ||
	    check_extent("rotary_embedding_dim", width, 0))
		return NULL;
	if (lt_ndim(x) == 3)
		x = split_heads(x, width ? heads :
					   lt_dim(x, 2) / 2 / max64(lt_dim(call->in[2], 1), 1));
	/* A single position is the first of the sequence. */
	if (x && lt_ndim(positions) < 2)
		positions = lt_add(lt_reshape(positions, LT_SHAPE(1, 1)), count_to(lt_dim(x, 2)));
	x = rotate_heads(x, call->in[2], call->in[3], positions, width / 2,
			 integer_attribute(call->node, "interleaved", 0));
	return lt_ndim(call->in[0]) == 3 ? merge_heads(x) : x;
}

#define PADDED "mask_filter_value:f num_heads:i! scale:f unidirectional:i"

const struct operator_row microsoft_attention_operators[] = {
	{ "Attention", 1, projected_attention, "TTtttt",
	  PADDED
	  " do_rotary:i=0 past_present_share_buffer:i=0 qkv_hidden_sizes:I rotary_embedding_dim:i",
	  2, .prepare = prepare_matmul },
	{ "GroupQueryAttention", 1, group_query_attention, "TttttTVtttt",
	  "causal:i=1 do_rotary:i kv_num_heads:i! local_window_size:i num_heads:i! qk_output:i=0 "
	  "rotary_interleaved:i scale:f smooth_softmax:i=0|-1 softcap:f",
	  3 },
	{ "MultiHeadAttention", 1, multi_head_attention, "TTTttttt", PADDED, 3 },
	{ "RotaryEmbedding", 1, rotary_embedding, "TTTT",
	  "interleaved:i is_packed_batching:i=0 num_heads:i rotary_embedding_dim:i scale:f" },
	{ NULL },
};
