/* SPDX-License-Identifier: MIT */
/* Activation functions, and dropout. */
#include "onnx/operators/shared.h"

static lt_tensor *parameter(const struct call *call, const char *name, double otherwise)
{
	return lt_float(real_attribute(call->node, name, otherwise));
}

static lt_tensor *leaky_relu(struct call *call)
{
	return lt_leaky_relu(call->in[0], parameter(call, "alpha", 0.01F));
}

static lt_tensor *prelu(struct call *call)
{
	lt_tensor *x = call->in[0];

	if (is_float(lt_dtype_of(x)))
		return lt_prelu(x, call->in[1]);
	return lt_where(lt_lt(x, lt_int(0)), lt_mul(x, call->in[1]), x);
}

static lt_tensor *thresholded_relu(struct call *call)
{
	return lt_where(lt_gt(call->in[0], parameter(call, "alpha", 1)), call->in[0], lt_int(0));
}

static lt_tensor *elu(struct call *call)
{
	return call->node->op->binary(call->in[0], parameter(call, "alpha", 1));
}

static lt_tensor *selu(struct call *call)
{
	return lt_selu(call->in[0], parameter(call, "alpha", (float)LT_SELU_ALPHA),
		       parameter(call, "gamma", (float)LT_SELU_GAMMA));
}

static lt_tensor *hard_sigmoid(struct call *call)
{
	return lt_hardsigmoid(call->in[0], parameter(call, "alpha", 0.2F),
			      parameter(call, "beta", 0.5));
}

static lt_tensor *softplus(struct call *call)
{
	return lt_softplus(call->in[0], lt_float(1));
}

static lt_tensor *shrink(struct call *call)
{
	lt_tensor *x = call->in[0], *bias = parameter(call, "bias", 0);
	lt_tensor *limit = parameter(call, "lambd", 0.5);

	x = is_float(lt_dtype_of(x)) ? x : lt_cast(x, LT_F64);
	return cast_like(lt_where(lt_lt(x, lt_neg(limit)), lt_add(x, bias),
				  lt_where(lt_gt(x, limit), lt_sub(x, bias), lt_int(0))),
			 call->in[0]);
}

static lt_tensor *gelu_of(const struct call *call, const lt_tensor *x)
{
	return same_text(text_attribute(call->node, "approximate", ""), "tanh") ? lt_gelu_tanh(x) :
										  lt_gelu(x);
}

static lt_tensor *gelu(struct call *call)
{
	return gelu_of(call, call->in[0]);
}

static lt_tensor *gated_gelu(struct call *call)
{
	return cast_like(lt_mul(gelu_of(call, widened(call->in[0])), call->in[1]), call->in[0]);
}

lt_tensor *swish_by(const lt_tensor *x, double alpha)
{
	return alpha == 1 ? lt_silu(x) : lt_mul(x, lt_sigmoid(lt_mul(x, lt_float(alpha))));
}

static lt_tensor *swish(struct call *call)
{
	return swish_by(call->in[0], real_attribute(call->node, "alpha", 1));
}

static lt_tensor *gated_swish(struct call *call)
{
	return lt_mul(swish(call), call->in[1]);
}

static lt_tensor *dropout(struct call *call)
{
	lt_tensor *x = call->in[0], *mask;
	lt_shape shape = lt_shape_of(x);
	int64_t is_training = 0;
	double ratio = 0.5;

	if (read_real(call, 1, &ratio) || read_integer(call, 2, &is_training))
		return NULL;
	if (!is_training || ratio == 0) {
		if (wants(call, 1))
			call->out[1] = lt_ones(
				shape, call->node->opset < 10 ? lt_dtype_of(x) : LT_BOOL, NULL);
		return x;
	}
	if (!(ratio > 0 && ratio < 1))
		return fail_null(LT_ERR_ARGUMENT, "the ratio is %g, not in [0, 1)", ratio);
	mask = lt_ge(lt_rand(call->node->generator, shape, LT_F32, NULL), lt_float(ratio));
	call->out[1] = mask;
	return lt_mul(lt_mul(x, mask), lt_float(1 / (1 - ratio)));
}

const struct operator_row activation_operators[] = {
	{ "Celu", 12, elu, "T", "alpha:f", .binary = lt_celu },
	{ "Dropout", 7, dropout, "Tvv", "ratio:f seed:i", 2, IS_RANDOM },
	{ "Elu", 6, elu, "T", "alpha:f", .binary = lt_elu },
	{ "GeGLU", 29, gated_gelu, "TT", "approximate:s=none|tanh" },
	{ "Gelu", 20, gelu, "T", "approximate:s=none|tanh" },
	{ "HardSigmoid", 6, hard_sigmoid, "T", "alpha:f beta:f" },
	{ "HardSwish", 14, apply_unary, "T", .unary = lt_hardswish },
	{ "LeakyRelu", 6, leaky_relu, "T", "alpha:f" },
	{ "Mish", 18, apply_unary, "T", .unary = lt_mish },
	{ "PRelu", 7, prelu, "TT" },
	{ "Relu", 6, apply_unary, "T", .unary = lt_relu },
	{ "Selu", 6, selu, "T", "alpha:f gamma:f" },
	{ "Shrink", 9, shrink, "T", "bias:f lambd:f" },
	{ "Sigmoid", 6, apply_unary, "T", .unary = lt_sigmoid },
	{ "Softplus", 1, softplus, "T" },
	{ "Softsign", 1, apply_unary, "T", .unary = lt_softsign },
	{ "SwiGLU", 28, gated_swish, "TT", "alpha:f" },
	{ "Swish", 24, swish, "T", "alpha:f" },
	{ "Tanh", 6, apply_unary, "T", .unary = lt_tanh },
	{ "ThresholdedRelu", 10, thresholded_relu, "T", "alpha:f" },
	{ NULL },
};
