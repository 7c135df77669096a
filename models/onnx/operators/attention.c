/* SPDX-License-Identifier: MIT */
/* The standard's attention, linear attention and rotary embedding. */
#include <math.h>

#include "onnx/operators/attend.h"

static lt_tensor *in_heads(const struct call *call, size_t input, const char *heads)
{
	if (lt_ndim(call->in[input]) != 3)
		return call->in[input];
	return split_heads(call->in[input], integer_attribute(call->node, heads, 0));
}

/*
 * A mask that is shorter than the keys hides the rest of them, but at opset 23 one of 1 broadcasts.
 */
static lt_tensor *padded_mask(const lt_tensor *mask, int64_t keys, int opset)
{
	bool is_bool = mask != LT_NONE && lt_dtype_of(mask) == LT_BOOL;

	if (mask == LT_NONE || !lt_ndim(mask))
		return (lt_tensor *)mask;
	mask = is_bool || is_float(lt_dtype_of(mask)) ? mask : lt_cast(mask, LT_F32);
	if (!mask || lt_dim(mask, -1) >= keys || (opset < 24 && lt_dim(mask, -1) == 1))
		return (lt_tensor *)mask;
	return lt_pad(mask, LT_AXES(-1), &(int64_t){ 0 }, &(int64_t){ keys - lt_dim(mask, -1) },
		      LT_PAD_CONSTANT, is_bool ? LT_NONE : lt_float(-INFINITY));
}

static lt_tensor *attention(struct call *call)
{
	const struct node *node = call->node;
	lt_tensor *query = in_heads(call, 0, "q_num_heads"), *y;
	struct attending attending;

	call->out[1] = after_past(call->in[4], in_heads(call, 1, "kv_num_heads"));
	call->out[2] = after_past(call->in[5], in_heads(call, 2, "kv_num_heads"));
	if (check_rank_of(query, "the query", 4, 4) || check_rank_of(call->out[1], "the key", 4, 4))
		return NULL;
	attending = plain_attending(query, call->out[1], call->out[2]);
	attending.mask = padded_mask(call->in[3], lt_dim(attending.key, 2), node->opset);
	attending.lengths = call->in[6];
	if (has(call, 4))
		attending.offsets =
			lt_full(lt_int(lt_dim(call->in[4], 2)), LT_SHAPE_0D, LT_I64, NULL);
	else if (has(call, 6))
		attending.offsets = lt_sub(call->in[6], lt_int(lt_dim(query, 2)));
	attending.scale = real_attribute(node, "scale", NAN);
	attending.softcap = real_attribute(node, "softcap", 0);
	attending.is_causal = integer_attribute(node, "is_causal", 0);
	attending.left = integer_attribute(node, "left_window_size", -1);
	attending.right = integer_attribute(node, "right_window_size", -1);
	attending.scores = &call->out[3];
	if (wants(call, 3))
		attending.stage =
			(enum score_stage)integer_attribute(node, "qk_matmul_output_mode", 0);
	y = attend_with(&attending);
	return lt_ndim(call->in[0]) == 3 ? merge_heads(y) : y;
}

static lt_tensor *rotary_embedding(struct call *call)
{
	int64_t width = integer_attribute(call->node, "rotary_embedding_dim", 0);
	lt_tensor *x = in_heads(call, 0, "num_heads");

	if (check_rank_of(x, "the input", 4, 4) || check_extent("rotary_embedding_dim", width, 0))
		return NULL;
	x = rotate_heads(x, call->in[1], call->in[2], call->in[3], (width ?: lt_dim(x, 3)) / 2,
			 integer_attribute(call->node, "interleaved", 0));
	return lt_ndim(call->in[0]) == 3 ? merge_heads(x) : x;
}

/* Each input is f32 [batch, heads, positions, width]. `decay` and `rate` may be LT_NONE. */
struct linear_attention {
	lt_tensor *query, *key, *value, *decay, *rate;
};

static lt_tensor *with_heads(const lt_tensor *x, int64_t given, int64_t wanted)
{
	if (x == LT_NONE)
		return LT_NONE;
	x = split_heads(lt_cast(x, LT_F32), given);
	return x && wanted > given ? lt_repeat(x, 1, lt_int(wanted / given)) : (lt_tensor *)x;
}

static lt_status read_linear_attention(const struct call *call, struct linear_attention *inputs)
{
	const char *rule = text_attribute(call->node, "update_rule", "gated_delta");
	int64_t key_heads = integer_attribute(call->node, "kv_num_heads", 0);
	int64_t heads = integer_attribute(call->node, "v_num_heads", 0) ?: key_heads;

	if (has(call, 4) != !!strstr(rule, "gated") || has(call, 5) != !!strstr(rule, "delta"))
		return fail(LT_ERR_FORMAT, "its decay and beta do not fit the rule \"%s\"", rule);
	*inputs = (struct linear_attention){
		with_heads(call->in[0], integer_attribute(call->node, "q_num_heads", 0), heads),
		with_heads(call->in[1], key_heads, heads),
		with_heads(call->in[2], heads, heads),
		has(call, 4) ? lt_exp(with_heads(call->in[4], heads, heads)) : LT_NONE,
		with_heads(call->in[5], has(call, 5) ? lt_dim(call->in[5], -1) : 0, 0),
	};
	return inputs->query && inputs->key && inputs->value && inputs->decay && inputs->rate ?
		       LT_OK :
		       failed();
}

/* The state is [batch, heads, key width, value width]. */
static lt_tensor *next_state(const struct linear_attention *inputs, const lt_tensor *state,
			     int64_t step)
{
	lt_tensor *key = lt_slice(inputs->key, 2, step, step + 1, 1);
	lt_tensor *update = lt_slice(inputs->value, 2, step, step + 1, 1);

	if (inputs->decay != LT_NONE)
		state = lt_mul(state,
			       lt_transpose(lt_slice(inputs->decay, 2, step, step + 1, 1), 2, 3));
	if (inputs->rate != LT_NONE)
		update = lt_mul(lt_slice(inputs->rate, 2, step, step + 1, 1),
				lt_sub(update, lt_matmul(key, state)));
	return lt_add(state, lt_mul(lt_transpose(key, 2, 3), update));
}

static lt_tensor *linear_attention(struct call *call)
{
	lt_dtype state_dtype = lt_dtype_of(call->in[has(call, 3) ? 3 : 0]);
	lt_tensor *state, *queries, *y, *states = LT_NONE;
	struct linear_attention inputs;
	int64_t batch, heads, steps, width, out;

	if (read_linear_attention(call, &inputs))
		return NULL;
	batch = lt_dim(inputs.value, 0), heads = lt_dim(inputs.value, 1);
	steps = lt_dim(inputs.value, 2), out = lt_dim(inputs.value, 3),
	width = lt_dim(inputs.key, 3);
	state = lt_full(has(call, 3) ? call->in[3] : lt_int(0), LT_SHAPE(batch, heads, width, out),
			LT_F32, NULL);
	/* The query heads that share a state are the rows of one product. */
	queries = lt_reshape(inputs.query,
			     LT_SHAPE(batch, heads, lt_dim(inputs.query, 1) / heads, steps, width));
	y = lt_empty(LT_SHAPE(batch, steps, heads, lt_dim(inputs.query, 1) / heads, out), LT_F32,
		     NULL);
	if (wants(call, 2))
		states = lt_empty(LT_SHAPE(batch, steps, heads, width, out), state_dtype, NULL);
	if (!state || !queries || !y || !states)
		return NULL;
	for (int64_t step = 0; step < steps && (lt_numel(y) || lt_numel(state)); step++) {
		lt_scope scope = lt_scope_open();
		lt_tensor *next = next_state(&inputs, state, step);

		if (lt_copy_(lt_select(y, 1, step), lt_matmul(lt_select(queries, 3, step), next)) ||
		    (states != LT_NONE && lt_copy_(lt_select(states, 1, step), next)))
			next = NULL;
		next = lt_scope_return(scope, next);
		lt_release(state);
		state = next;
		if (!state)
			return NULL;
	}
	call->out[1] = lt_cast(state, state_dtype);
	call->out[2] = states;
	y = lt_mul(lt_flatten(y, 2, 4),
		   lt_float(real_attribute(call->node, "scale", 0) ?: 1 / sqrt((double)width)));
	return cast_like(y, call->in[0]);
}

const struct operator_row attention_operators[] = {
	{ "Attention", 23, attention, "TTTtttt",
	  "is_causal:i kv_num_heads:i left_window_size:i q_num_heads:i "
	  "qk_matmul_output_mode:i=0|1|2|3 right_window_size:i scale:f softcap:f "
	  "softmax_precision:d",
	  4 },
	{ "LinearAttention", 27, linear_attention, "TTTttt",
	  "chunk_size:i kv_num_heads:i! q_num_heads:i! scale:f "
	  "update_rule:s=linear|gated|delta|gated_delta v_num_heads:i",
	  3, IS_STEPWISE },
	{ "RotaryEmbedding", 23, rotary_embedding, "TTTt",
	  "interleaved:i num_heads:i rotary_embedding_dim:i" },
	{ NULL },
};
