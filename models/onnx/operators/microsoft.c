/* SPDX-License-Identifier: MIT */
/* The fused operators that ONNX Runtime's optimizer writes. */
#include "onnx/operators/shared.h"

static lt_tensor *biased_activation(struct call *call)
{
	return call->node->op->unary(plus(call->in[0], call->in[1]));
}

static lt_tensor *quick_gelu(struct call *call)
{
	return swish_by(call->in[0], real_attribute(call->node, "alpha", 1.702F));
}

static double epsilon_of(const struct call *call)
{
	return real_attribute(call->node, "epsilon", 1e-12F);
}

/* The statistics are for training, and the operators' own implementation leaves them unset. */
static const char *skip_norm_lacks(const struct node *node)
{
	for (size_t i = 1; i < 3 && i < node->output_count; i++)
		if (node->outputs[i])
			return "statistics as outputs";
	return NULL;
}

static lt_tensor *skip_layer_norm(struct call *call)
{
	call->out[3] = plus(lt_add(call->in[0], call->in[1]), call->in[4]);
	return normalize_layer(call->out[3], (int)max64(lt_ndim(call->out[3]) - 1, 0), call->in[2],
			       call->in[3], epsilon_of(call));
}

static lt_tensor *skip_rms_norm(struct call *call)
{
	call->out[3] = plus(lt_add(call->in[0], call->in[1]), call->in[3]);
	return normalize_rms(call->out[3], (int)max64(lt_ndim(call->out[3]) - 1, 0), call->in[2],
			     epsilon_of(call));
}

static lt_tensor *embed_layer_norm(struct call *call)
{
	lt_tensor *tokens = call->in[0], *sum;

	if (check_rank_of(tokens, "the tokens", 2, 2))
		return NULL;
	sum = lt_add(lt_embedding(tokens, call->in[2], NULL),
		     lt_embedding(has(call, 8) ? call->in[8] : count_to(lt_dim(tokens, 1)),
				  call->in[3], NULL));
	if (has(call, 1) && has(call, 4))
		sum = lt_add(sum, lt_embedding(call->in[1], call->in[4], NULL));
	call->out[1] = has(call, 7) ?
			       lt_cast(lt_count_nonzero(call->in[7], LT_AXES(1), false), LT_I32) :
			       lt_zeros(LT_SHAPE(lt_dim(tokens, 0)), LT_I32, NULL);
	call->out[2] = sum;
	return normalize_layer(sum, 2, call->in[5], call->in[6], epsilon_of(call));
}

static lt_status prepare_fused_matmul(lt_model *model, struct node *node)
{
	return pack_weight(model, node, 1, integer_attribute(node, "transB", 0));
}

static lt_tensor *transposed_if(const struct call *call, size_t input, const char *name)
{
	lt_tensor *x = call->in[input];

	return integer_attribute(call->node, name, 0) && lt_ndim(x) > 1 && !lt_is_packed(x) ?
		       lt_transpose(x, -1, -2) :
		       x;
}

static lt_tensor *fused_matmul(struct call *call)
{
	lt_tensor *a = transposed_if(call, 0, "transA"), *b = transposed_if(call, 1, "transB");
	double alpha = real_attribute(call->node, "alpha", 1);

	return alpha == 1 ? times_weight(a, b, LT_NONE) :
			    cast_like(scaled_product(a, b, alpha), call->in[0]);
}

static lt_tensor *fused_activation(const struct node *node, const lt_tensor *x, double alpha,
				   double beta)
{
	const char *name = text_attribute(node, "activation", "");

	if (same_text(name, "Relu"))
		return lt_relu(x);
	if (same_text(name, "Sigmoid"))
		return lt_sigmoid(x);
	if (same_text(name, "Tanh"))
		return lt_tanh(x);
	if (same_text(name, "LeakyRelu"))
		return lt_leaky_relu(x, lt_float(alpha));
	if (same_text(name, "HardSigmoid"))
		return lt_hardsigmoid(x, lt_float(alpha), lt_float(beta));
	return same_text(name, "Clip") ? lt_clamp(x, lt_float(alpha), lt_float(beta)) :
					 (lt_tensor *)x;
}

static lt_tensor *fused_conv(struct call *call)
{
	const struct attribute *given = find_attribute(call->node, "activation_params");
	lt_tensor *y = plus(find_operator("", "Conv")->function(call), call->in[3]);
	double parameters[2] = { 0 };

	for (size_t i = 0; given && i < given->count && i < ARRAY_SIZE(parameters); i++)
		parameters[i] = given->reals[i];
	return fused_activation(call->node, y, parameters[0], parameters[1]);
}

static lt_tensor *fused_gemm(struct call *call)
{
	bool is_leaky = same_text(text_attribute(call->node, "activation", ""), "LeakyRelu");

	return fused_activation(
		call->node, find_operator("", "Gemm")->function(call),
		real_attribute(call->node, "activation_alpha", is_leaky ? 0.01F : 0.2F),
		real_attribute(call->node, "activation_beta", 0.5));
}

#define ACTIVATION "activation:s=Relu|Sigmoid|Tanh|LeakyRelu|HardSigmoid"

const struct operator_row microsoft_operators[] = {
	{ "BiasGelu", 1, biased_activation, "TT", .unary = lt_gelu },
	{ "EmbedLayerNormalization", 1, embed_layer_norm, "TtTTtTTtt",
	  "epsilon:f mask_index_type:i", 3 },
	{ "FastGelu", 1, biased_activation, "Tt", .unary = lt_gelu_tanh },
	{ "FusedConv", 1, fused_conv, "TTtt",
	  WINDOW " " ACTIVATION "|Clip activation_params:F group:i", .prepare = prepare_conv },
	{ "FusedGemm", 1, fused_gemm, "TTt",
	  ACTIVATION " activation_alpha:f activation_beta:f alpha:f beta:f transA:i transB:i",
	  .prepare = prepare_fused_matmul },
	{ "FusedMatMul", 1, fused_matmul, "TT",
	  "alpha:f transA:i transB:i transBatchA:i=0 transBatchB:i=0",
	  .prepare = prepare_fused_matmul },
	{ "Gelu", 1, apply_unary, "T", .unary = lt_gelu },
	{ "QuickGelu", 1, quick_gelu, "T", "alpha:f" },
	{ "SkipLayerNormalization", 1, skip_layer_norm, "TTTtt", "epsilon:f", 4,
	  .lacks = skip_norm_lacks },
	{ "SkipSimplifiedLayerNormalization", 1, skip_rms_norm, "TTTt", "epsilon:f", 4,
	  .lacks = skip_norm_lacks },
	{ NULL },
};
