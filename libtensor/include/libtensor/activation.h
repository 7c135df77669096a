/* SPDX-License-Identifier: MIT */
/* Activation functions. elementwise.h describes the three forms. */
#ifndef LIBTENSOR_ACTIVATION_H
#define LIBTENSOR_ACTIVATION_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * For all these functions, NaN gives NaN, and an infinity gives the function's limit. A parameter
 * such as `slope` is an ordinary operand: it broadcasts from the last axis and has a gradient. It
 * is usually a weak scalar.
 */

/*
 * relu clamps `a` to [0, infinity], relu6 to [0, 6], and hardtanh to [min, max]. These three keep
 * integer dtypes; the other activation functions convert integers to f32.
 */
LT_API lt_tensor *lt_relu(const lt_tensor *a);
LT_API lt_status lt_relu_(lt_tensor *a);
LT_API lt_status lt_relu_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_relu6(const lt_tensor *a);
LT_API lt_status lt_relu6_(lt_tensor *a);
LT_API lt_status lt_relu6_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_hardtanh(const lt_tensor *a, const lt_tensor *min, const lt_tensor *max);
LT_API lt_status lt_hardtanh_(lt_tensor *a, const lt_tensor *min, const lt_tensor *max);
LT_API lt_status lt_hardtanh_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *min,
				  const lt_tensor *max);

/*
 * These give `a` if it is positive, and else a * slope. leaky_relu's slope is usually 0.01, while
 * prelu's is learned.
 */
LT_API lt_tensor *lt_leaky_relu(const lt_tensor *a, const lt_tensor *slope);
LT_API lt_status lt_leaky_relu_(lt_tensor *a, const lt_tensor *slope);
LT_API lt_status lt_leaky_relu_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *slope);
LT_API lt_tensor *lt_prelu(const lt_tensor *a, const lt_tensor *slope);
LT_API lt_status lt_prelu_(lt_tensor *a, const lt_tensor *slope);
LT_API lt_status lt_prelu_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *slope);

/* sigmoid is 1 / (1 + exp(-a)), and logsigmoid is its logarithm. */
LT_API lt_tensor *lt_sigmoid(const lt_tensor *a);
LT_API lt_status lt_sigmoid_(lt_tensor *a);
LT_API lt_status lt_sigmoid_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_logsigmoid(const lt_tensor *a);
LT_API lt_status lt_logsigmoid_(lt_tensor *a);
LT_API lt_status lt_logsigmoid_into(lt_tensor *out, const lt_tensor *a);

/* Computes clamp(alpha * a + beta, 0, 1). PyTorch uses 1/6 and 0.5; ONNX uses 0.2 and 0.5. */
LT_API lt_tensor *lt_hardsigmoid(const lt_tensor *a, const lt_tensor *alpha, const lt_tensor *beta);
LT_API lt_status lt_hardsigmoid_(lt_tensor *a, const lt_tensor *alpha, const lt_tensor *beta);
LT_API lt_status lt_hardsigmoid_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *alpha,
				     const lt_tensor *beta);

/* Computes a * relu6(a + 3) / 6. */
LT_API lt_tensor *lt_hardswish(const lt_tensor *a);
LT_API lt_status lt_hardswish_(lt_tensor *a);
LT_API lt_status lt_hardswish_into(lt_tensor *out, const lt_tensor *a);

/*
 * gelu is `a` times the standard normal distribution function of `a`. gelu_tanh approximates it
 * with tanh, and quick_gelu with a * sigmoid(1.702 * a).
 */
LT_API lt_tensor *lt_gelu(const lt_tensor *a);
LT_API lt_status lt_gelu_(lt_tensor *a);
LT_API lt_status lt_gelu_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_gelu_tanh(const lt_tensor *a);
LT_API lt_status lt_gelu_tanh_(lt_tensor *a);
LT_API lt_status lt_gelu_tanh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_quick_gelu(const lt_tensor *a);
LT_API lt_status lt_quick_gelu_(lt_tensor *a);
LT_API lt_status lt_quick_gelu_into(lt_tensor *out, const lt_tensor *a);

/* silu and swish are two names for a * sigmoid(a). */
LT_API lt_tensor *lt_silu(const lt_tensor *a);
LT_API lt_status lt_silu_(lt_tensor *a);
LT_API lt_status lt_silu_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_swish(const lt_tensor *a);
LT_API lt_status lt_swish_(lt_tensor *a);
LT_API lt_status lt_swish_into(lt_tensor *out, const lt_tensor *a);

/*
 * These give `a` if it is positive. Otherwise elu gives alpha * expm1(a), and celu gives alpha *
 * expm1(a / alpha). Usually alpha is 1.
 */
LT_API lt_tensor *lt_elu(const lt_tensor *a, const lt_tensor *alpha);
LT_API lt_status lt_elu_(lt_tensor *a, const lt_tensor *alpha);
LT_API lt_status lt_elu_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *alpha);
LT_API lt_tensor *lt_celu(const lt_tensor *a, const lt_tensor *alpha);
LT_API lt_status lt_celu_(lt_tensor *a, const lt_tensor *alpha);
LT_API lt_status lt_celu_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *alpha);

/*
 * selu is gamma * elu(a, alpha). These two constants make it keep a mean of 0 and a variance of 1.
 */
#define LT_SELU_ALPHA 1.6732632423543772
#define LT_SELU_GAMMA 1.0507009873554805
LT_API lt_tensor *lt_selu(const lt_tensor *a, const lt_tensor *alpha, const lt_tensor *gamma);
LT_API lt_status lt_selu_(lt_tensor *a, const lt_tensor *alpha, const lt_tensor *gamma);
LT_API lt_status lt_selu_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *alpha,
			      const lt_tensor *gamma);

/* Computes log(1 + exp(beta * a)) / beta. Usually beta is 1. */
LT_API lt_tensor *lt_softplus(const lt_tensor *a, const lt_tensor *beta);
LT_API lt_status lt_softplus_(lt_tensor *a, const lt_tensor *beta);
LT_API lt_status lt_softplus_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *beta);

/* Computes a / (1 + |a|). */
LT_API lt_tensor *lt_softsign(const lt_tensor *a);
LT_API lt_status lt_softsign_(lt_tensor *a);
LT_API lt_status lt_softsign_into(lt_tensor *out, const lt_tensor *a);

/* Computes a * tanh(softplus(a, 1)). */
LT_API lt_tensor *lt_mish(const lt_tensor *a);
LT_API lt_status lt_mish_(lt_tensor *a);
LT_API lt_status lt_mish_into(lt_tensor *out, const lt_tensor *a);

LT_END_DECLS

#endif
