/* SPDX-License-Identifier: MIT */
/* The operators that the passes put in place of several of the file's. */
#include <math.h>

#include "onnx/operators/shared.h"

static lt_tensor *linear(struct call *call)
{
	return times_weight(call->in[0], call->in[1], call->in[2]);
}

/* The inputs are x, epsilon, the weight and the bias. */
static lt_tensor *normalize_rows(struct call *call, bool is_centred)
{
	int axis = lt_ndim(call->in[0]) - 1;
	double epsilon = 0;

	if (check_rank_of(call->in[0], "the input", 1, LT_MAX_RANK) || read_real(call, 1, &epsilon))
		return NULL;
	return is_centred ? normalize_layer(call->in[0], axis, call->in[2], call->in[3], epsilon) :
			    normalize_rms(call->in[0], axis, call->in[2], epsilon);
}

static lt_tensor *layer_norm(struct call *call)
{
	return normalize_rows(call, true);
}

static lt_tensor *rms_norm(struct call *call)
{
	return normalize_rows(call, false);
}

static lt_tensor *log_softmax(struct call *call)
{
	int64_t given = 0;
	int axis;

	if (read_integer(call, 1, &given) || to_axis(given, lt_ndim(call->in[0]), &axis))
		return NULL;
	return log_probabilities(call->in[0], axis);
}

static bool broadcasts_to(lt_shape from, lt_shape to)
{
	for (int i = 1; i <= from.ndim; i++)
		if (i > to.ndim || (from.dims[from.ndim - i] != 1 &&
				    from.dims[from.ndim - i] != to.dims[to.ndim - i]))
			return false;
	return true;
}

enum { QUERY, KEYS, VALUE, MASK, SCALE, AXIS };

/* The attention command takes matrices, a mask no larger than the scores, and a softmax of rows. */
static bool suits_attention(const struct call *call, int64_t axis)
{
	lt_shape scores;

	for (int i = QUERY; i <= VALUE; i++)
		if (lt_ndim(call->in[i]) < 2 || !lt_numel(call->in[i]))
			return false;
	return !lt_shape_matmul(lt_shape_of(call->in[QUERY]), lt_shape_of(call->in[KEYS]),
				&scores) &&
	       (axis == -1 || axis == scores.ndim - 1) && lt_ndim(call->in[VALUE]) <= scores.ndim &&
	       (!has(call, MASK) || broadcasts_to(lt_shape_of(call->in[MASK]), scores));
}

/* The keys are transposed, as the file's product reads them. The node has the Softmax's opset. */
static lt_tensor *attention(struct call *call)
{
	lt_tensor **in = call->in, *x;
	double scale = 1;
	int64_t given = -1;
	int axis;

	if (read_real(call, SCALE, &scale) || read_integer(call, AXIS, &given))
		return NULL;
	if (suits_attention(call, given))
		return lt_scaled_dot_product_attention(in[QUERY], lt_transpose(in[KEYS], -1, -2),
						       in[VALUE], in[MASK],
						       LT_ATTENTION(.scale = scale));
	x = plus(lt_mul(lt_matmul(in[QUERY], in[KEYS]), lt_float(scale)), in[MASK]);
	if (!x || to_axis(given, lt_ndim(x), &axis))
		return NULL;
	x = lt_reshape(lt_softmax(call->node->opset < 13 ? lt_flatten(x, axis, -1) : x, axis),
		       lt_shape_of(x));
	return lt_matmul(call->node->op->unary ? call->node->op->unary(x) : x, in[VALUE]);
}

static lt_tensor *without_nans(const lt_tensor *x)
{
	return lt_where(lt_isnan(x), lt_int(0), x);
}

const struct operator_row fused_operators[] = {
	{ "FusedAttention", 1, attention, "TTTtVV" },
	{ "FusedGuardedAttention", 1, attention, "TTTtVV", .unary = without_nans },
	{ "FusedGelu", 1, apply_unary, "T", .unary = lt_gelu },
	{ "FusedGeluTanh", 1, apply_unary, "T", .unary = lt_gelu_tanh },
	{ "FusedLayerNorm", 1, layer_norm, "TVtt" },
	{ "FusedLinear", 1, linear, "TTT", .prepare = prepare_matmul },
	{ "FusedLogSoftmax", 1, log_softmax, "TV" },
	{ "FusedRMSNorm", 1, rms_norm, "TVt" },
	{ "FusedSilu", 1, apply_unary, "T", .unary = lt_silu },
	{ NULL },
};
