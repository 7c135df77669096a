/* SPDX-License-Identifier: MIT */
/* The patterns that the library has one op for. */
#include <math.h>

#include "onnx/operators/call.h"
#include "onnx/passes/rewrite.h"

static lt_status become(lt_model *model, const char *name, struct node *node,
			struct value *const *inputs, size_t count)
{
	node->op = find_row(fused_operators, name);
	node->attributes = (struct list){ 0 };
	return set_inputs(model, node, inputs, count);
}

static lt_status fuse(lt_model *model, const struct rewrite *rewrite, const struct match *match)
{
	struct value *inputs[FIXED_OPERANDS];
	size_t count = strlen(rewrite->inputs);

	for (size_t i = 0; i < count; i++)
		inputs[i] = matched(match, rewrite->inputs[i]);
	return become(model, rewrite->fused, match->root, inputs, count);
}

/*
 * A number that is a vector of one would give a 0-d operand an axis, which the fused op does not.
 */
static lt_status fuse_function(lt_model *model, const struct rewrite *rewrite,
			       const struct match *match)
{
	return match->scalar_rank ? LT_OK : fuse(model, rewrite, match);
}

#define NO_AXIS INT64_MAX

/* Returns the axis that a reduction folds and keeps, if there is exactly one. */
static int64_t folded_axis(const struct value *result)
{
	const struct node *node = result->producer;
	struct integers axes = constant_of(node, 1) ? integers_of(constant_of(node, 1)) :
						      integers_attribute(node, "axes");

	return axes.count == 1 && integer_attribute(node, "keepdims", 1) ? *axes.at : NO_AXIS;
}

static lt_status fuse_log_softmax(lt_model *model, const struct rewrite *rewrite,
				  const struct match *match)
{
	int64_t axis = folded_axis(matched(match, 'm'));
	struct value *inputs[2] = { matched(match, 'x') };

	if (axis == NO_AXIS || axis != folded_axis(matched(match, 's')))
		return LT_OK;
	inputs[1] = constant_new(model, lt_from_data(&axis, LT_SHAPE_0D, LT_I64, NULL));
	return inputs[1] ? become(model, rewrite->fused, match->root, inputs, 2) : failed();
}

static lt_status fuse_norm(lt_model *model, const struct rewrite *rewrite,
			   const struct match *match)
{
	double epsilon;

	if (!is_number(matched(match, 'E'), &epsilon) || !(epsilon >= 0) ||
	    lt_ndim(matched(match, 'E')->constant) > 1 || folded_axis(matched(match, 'v')) != -1 ||
	    (matched(match, 'm') && folded_axis(matched(match, 'm')) != -1))
		return LT_OK;
	return fuse(model, rewrite, match);
}

/* A norm `n` takes a weight or a bias as its next input, if it has exactly the ones before that. */
static lt_status extend_norm(lt_model *model, const struct rewrite *rewrite,
			     const struct match *match)
{
	const struct value *norm = matched(match, 'n');

	if (norm->uses != 1 || norm->producer->input_count + 1 != strlen(rewrite->inputs))
		return LT_OK;
	return fuse(model, rewrite, match);
}

static lt_status fuse_linear(lt_model *model, const struct rewrite *rewrite,
			     const struct match *match)
{
	return lt_ndim(matched(match, 'W')->constant) == 2 ? fuse(model, rewrite, match) : LT_OK;
}

/* Takes the numbers by which a value is multiplied or divided out of it, and into `scale`. */
static struct value *without_scale(struct value *value, const struct graph *graph, double *scale)
{
	struct match match;
	double number;

	while (value->producer && value->graph == graph && value->uses == 1 &&
	       (match_pattern("Mul(x, S)", value->producer, &match) ||
		match_pattern("Div(x, S)", value->producer, &match)) &&
	       is_number(matched(&match, 'S'), &number) &&
	       lt_ndim(matched(&match, 'S')->constant) < 2 && isnormal(number)) {
		*scale = same_text(value->producer->op->name, "Mul") ? *scale * number :
								       *scale / number;
		value = matched(&match, 'x');
	}
	return value;
}

/* Finds the query and the transposed keys whose scaled product is `scores`. */
static bool find_scores(struct value *scores, const struct graph *graph, struct value **inputs,
			double *scale)
{
	struct match match;

	*scale = 1;
	scores = without_scale(scores, graph, scale);
	if (!scores->producer || scores->graph != graph || scores->uses != 1 ||
	    !match_pattern("MatMul(q, k)", scores->producer, &match) ||
	    matched(&match, 'k')->constant)
		return false;
	inputs[0] = without_scale(matched(&match, 'q'), graph, scale);
	inputs[1] = without_scale(matched(&match, 'k'), graph, scale);
	return isnormal((float)*scale);
}

static lt_status fuse_attention(lt_model *model, const struct rewrite *rewrite,
				const struct match *match)
{
	const struct node *softmax = matched(match, 'p')->producer;
	int64_t axis = integer_attribute(softmax, "axis", softmax->opset < 13 ? 1 : -1);
	struct value *inputs[6] = { [2] = matched(match, 'v') }, *a = matched(match, 'a'),
		     *b = matched(match, 'b');
	const struct graph *graph = softmax->graph;
	double scale;

	if (matched(match, 'p')->uses != 1U + (matched(match, 'n') != NULL) || inputs[2]->constant)
		return LT_OK;
	if (find_scores(a, graph, inputs, &scale))
		inputs[3] = b;
	else if (b && find_scores(b, graph, inputs, &scale))
		inputs[3] = a;
	else
		return LT_OK;
	inputs[4] = constant_new(model, lt_from_data(&scale, LT_SHAPE_0D, LT_F64, NULL));
	inputs[5] = constant_new(model, lt_from_data(&axis, LT_SHAPE_0D, LT_I64, NULL));
	if (!inputs[4] || !inputs[5])
		return failed();
	match->root->opset = softmax->opset;
	return become(model, rewrite->fused, match->root, inputs, ARRAY_SIZE(inputs));
}

static bool is_for_each_filter(const lt_tensor *x, const lt_tensor *weight)
{
	return x && lt_shape_equal(lt_shape_of(x), LT_SHAPE(lt_dim(weight, 0)));
}

/* A batch norm with fixed statistics scales a convolution's filters, and shifts its bias. */
static lt_status fold_batch_norm(lt_model *model, const struct rewrite *rewrite,
				 const struct match *match)
{
	const struct node *conv = matched(match, 'c')->producer;
	lt_tensor *weight = constant_of(conv, 1), *factor, *shift;
	struct node *norm = match->root;
	struct value *inputs[3] = { conv->inputs[0] };

	if (matched(match, 'c')->uses != 1 || norm->output_count != 1 || lt_ndim(weight) < 3 ||
	    lt_is_quantized(weight) || integer_attribute(norm, "training_mode", 0) ||
	    (input_of(conv, 2) && !is_for_each_filter(constant_of(conv, 2), weight)))
		return LT_OK;
	for (size_t i = 1; i <= 4; i++)
		if (!is_for_each_filter(constant_of(norm, i), weight))
			return LT_OK;
	factor = lt_add(widened(constant_of(norm, 4)),
			lt_float(real_attribute(norm, "epsilon", 1e-5F)));
	factor = lt_div(constant_of(norm, 1), lt_sqrt(factor));
	shift = plus(lt_neg(widened(constant_of(norm, 3))), constant_of(conv, 2) ?: LT_NONE);
	shift = lt_add(lt_mul(shift, factor), constant_of(norm, 2));
	inputs[1] = constant_new(
		model, cast_like(lt_mul(weight, along(factor, 0, lt_ndim(weight))), weight));
	inputs[2] = constant_new(model, cast_like(shift, weight));
	if (!inputs[1] || !inputs[2])
		return failed();
	norm->op = conv->op;
	norm->attributes = conv->attributes;
	TRY(set_inputs(model, norm, inputs, ARRAY_SIZE(inputs)));
	/* The old filters go at once, so that the model's weights are never in memory twice. */
	remove_node((struct node *)conv);
	return LT_OK;
}

/* Returns whether a Pad only puts zeros around the spatial axes of a tensor of `rank`. */
static bool pads_with_zeros(const struct node *pad, struct integers amounts, int rank)
{
	double value = real_attribute(pad, "value", 0);

	if (amounts.count != 2 * rank || input_of(pad, 3) ||
	    (input_of(pad, 2) && !is_number(pad->inputs[2], &value)))
		return false;
	for (int i = 0; i < 2 * rank; i++)
		if (amounts.at[i] < 0 || amounts.at[i] > (i % rank < 2 ? 0 : MAX_EXTENT))
			return false;
	return value == 0 && same_text(text_attribute(pad, "mode", "constant"), "constant");
}

/* A convolution that has no padding of its own takes that of a Pad before it. */
static lt_status fold_padding(lt_model *model, const struct rewrite *rewrite,
			      const struct match *match)
{
	const struct node *pad = matched(match, 'p')->producer;
	struct integers amounts = constant_of(pad, 1) ? integers_of(constant_of(pad, 1)) :
							integers_attribute(pad, "pads");
	struct node *conv = match->root;
	struct integers own = integers_attribute(conv, "pads");
	int rank = lt_ndim(constant_of(conv, 1)), spatial = rank - 2;
	struct attribute *attribute = (struct attribute *)find_attribute(conv, "pads");
	int64_t *pads;

	if (spatial < 1 || !pads_with_zeros(pad, amounts, rank) ||
	    !same_text(text_attribute(conv, "auto_pad", "NOTSET"), "NOTSET"))
		return LT_OK;
	for (int64_t i = 0; i < own.count; i++)
		if (own.at[i])
			return LT_OK;
	pads = NEW(&model->arena, int64_t, 2 * spatial);
	attribute =
		attribute ?: list_extend(&model->arena, &conv->attributes, 1, sizeof(*attribute));
	if (!pads || !attribute)
		return failed();
	for (int i = 0; i < 2 * spatial; i++)
		pads[i] = amounts.at[i / spatial * rank + 2 + i % spatial];
	*attribute = (struct attribute){ "pads", INTEGERS, 2 * spatial, .integers = pads };
	return set_input(model, conv, 0, pad->inputs[0]);
}

#define CENTRED "d=Sub(x, m=ReduceMean(x))"
#define DEVIATION(x) "Sqrt(Add(v=ReduceMean(Pow(" x ", 2)|Mul(" x ", " x ")), E))"
#define TIMES_HALF_X(y) "Mul(Mul(x, " y "), 0.5)|Mul(Mul(x, 0.5), " y ")|Mul(Mul(" y ", 0.5), x)"
#define ERF "Add(Erf(Div(x, 1.4142135623730951)|Mul(x, 0.7071067811865476)), 1)"
#define TANH                                                                                      \
	"Add(Tanh(Mul(Add(Mul(Pow(x, 3)|Mul(Mul(x, x), x), 0.044715), x), 0.7978845608028654)), " \
	"1)"
#define SOFTMAX "p=Softmax(Add(a, b)|a)"

const struct rewrite fusing_rewrites[] = {
	{ "BatchNormalization(c=Conv(x, W))", fold_batch_norm },
	{ "Conv(p=Pad(x), W)", fold_padding },
	{ "Div(" CENTRED ", " DEVIATION("d") ")", fuse_norm, "FusedLayerNorm", "xE" },
	{ "Div(x, " DEVIATION("x") ")", fuse_norm, "FusedRMSNorm", "xE" },
	{ "Mul(x, Div(1, " DEVIATION("x") ")|Reciprocal(" DEVIATION("x") "))", fuse_norm,
	  "FusedRMSNorm", "xE" },
	{ "Mul(n=FusedLayerNorm(x, E), W)", extend_norm, "FusedLayerNorm", "xEW" },
	{ "Add(n=FusedLayerNorm(x, E, W), B)", extend_norm, "FusedLayerNorm", "xEWB" },
	{ "Mul(n=FusedRMSNorm(x, E), W)", extend_norm, "FusedRMSNorm", "xEW" },
	{ TIMES_HALF_X(ERF), fuse_function, "FusedGelu", "x" },
	{ TIMES_HALF_X(TANH), fuse_function, "FusedGeluTanh", "x" },
	{ "Sub(d=Sub(x, m=ReduceMax(x)), Log(s=ReduceSum(Exp(d))))", fuse_log_softmax,
	  "FusedLogSoftmax" },
	{ "Mul(Sigmoid(x), x)", fuse, "FusedSilu", "x" },
	{ "MatMul(Where(n=IsNaN(" SOFTMAX "), 0, p), v)", fuse_attention, "FusedGuardedAttention" },
	{ "MatMul(" SOFTMAX ", v)", fuse_attention, "FusedAttention" },
	{ "Add(MatMul(x, W), B)", fuse_linear, "FusedLinear", "xWB" },
	{ NULL },
};
