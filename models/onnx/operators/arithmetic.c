/* SPDX-License-Identifier: MIT */
/* Elementwise arithmetic, logic and casts. */
#include <float.h>

#include "onnx/operators/shared.h"

lt_tensor *apply_unary(struct call *call)
{
	return call->node->op->unary(call->in[0]);
}

/* Some functions take integers, and must give them back. */
static lt_tensor *apply_keeping_dtype(struct call *call)
{
	return cast_like(apply_unary(call), call->in[0]);
}

/* A known number becomes a weak scalar, which is part of a kernel and not one more operand. */
static lt_tensor *operand_beside(const struct call *call, size_t input, const lt_tensor *other)
{
	lt_tensor *x = call->in[input];
	double value;

	if (lt_numel(other) > 1 && lt_ndim(x) <= lt_ndim(other) &&
	    lt_dtype_of(x) == lt_dtype_of(other) && is_known_real(call, input, &value))
		return lt_float(value);
	return x;
}

static lt_tensor *combine(struct call *call,
			  lt_tensor *(*function)(const lt_tensor *, const lt_tensor *))
{
	return function(operand_beside(call, 0, call->in[1]), operand_beside(call, 1, call->in[0]));
}

static lt_tensor *apply_binary(struct call *call)
{
	return combine(call, call->node->op->binary);
}

static lt_tensor *apply_to_all(struct call *call)
{
	lt_tensor *result = call->in[0];

	for (size_t i = 1; i < call->node->input_count; i++)
		result = call->node->op->binary(result, call->in[i]);
	return result;
}

static lt_tensor *mean(struct call *call)
{
	const lt_tensor *first = call->in[0];

	/* A sum of halves may overflow where their mean does not. */
	call->in[0] = widened(first);
	return cast_like(lt_div(apply_to_all(call), lt_int((int64_t)call->node->input_count)),
			 first);
}

static lt_tensor *divide(struct call *call)
{
	return combine(call, is_float(lt_dtype_of(call->in[0])) ? lt_div : lt_trunc_divide);
}

static lt_tensor *modulo(struct call *call)
{
	return combine(call, integer_attribute(call->node, "fmod", 0) ? lt_fmod : lt_remainder);
}

static lt_tensor *shift(struct call *call)
{
	bool is_left = same_text(text_attribute(call->node, "direction", ""), "LEFT");

	return combine(call, is_left ? lt_left_shift : lt_right_shift);
}

static lt_tensor *power(struct call *call)
{
	lt_tensor *x = call->in[0], *y = call->in[1];
	double exponent;

	if (!is_float(lt_dtype_of(x)))
		return cast_like(lt_pow(is_float(lt_dtype_of(y)) ? lt_cast(x, LT_F64) : x, y), x);
	if (lt_ndim(y) > lt_ndim(x) || !is_known_real(call, 1, &exponent))
		return cast_like(lt_pow(widened(x), y), x);
	if (exponent == 3)
		return cast_like(lt_mul(lt_square(widened(x)), x), x);
	return exponent == 2 ? lt_square(x) : lt_pow(x, lt_float(exponent));
}

static lt_tensor *where(struct call *call)
{
	return lt_where(call->in[0], call->in[1], call->in[2]);
}

static lt_tensor *clip(struct call *call)
{
	lt_tensor *x = call->in[0];

	if (call->node->opset < 11)
		return lt_clamp(x, lt_float(real_attribute(call->node, "min", -FLT_MAX)),
				lt_float(real_attribute(call->node, "max", FLT_MAX)));
	if (!has_elements(call, 1) && !has_elements(call, 2))
		return x;
	return lt_clamp(x, has_elements(call, 1) ? operand_beside(call, 1, x) : LT_NONE,
			has_elements(call, 2) ? operand_beside(call, 2, x) : LT_NONE);
}

static lt_tensor *is_infinite(struct call *call)
{
	bool positive = integer_attribute(call->node, "detect_positive", 1);
	bool negative = integer_attribute(call->node, "detect_negative", 1);

	if (positive && negative)
		return lt_isinf(call->in[0]);
	if (positive || negative)
		return (positive ? lt_isposinf : lt_isneginf)(call->in[0]);
	return lt_zeros(lt_shape_of(call->in[0]), LT_BOOL, NULL);
}

static lt_tensor *cast(struct call *call)
{
	return lt_cast(call->in[0], dtype_attribute(call->node, "to", LT_NO_DTYPE));
}

static lt_tensor *cast_to_match(struct call *call)
{
	return cast_like(call->in[0], call->in[1]);
}

static lt_tensor *cast_bits(struct call *call)
{
	lt_dtype from = lt_dtype_of(call->in[0]), to = dtype_attribute(call->node, "to", from);
	const void *bits = host_elements(call->in[0], from);

	if (lt_dtype_size(from) != lt_dtype_size(to))
		return fail_null(LT_ERR_DTYPE, "%s and %s differ in size", lt_dtype_name(from),
				 lt_dtype_name(to));
	return lt_from_data(bits, lt_shape_of(call->in[0]), to, NULL);
}

/* "saturate" and "round_mode" are for the 8-bit floats alone, which the loader refuses. */
const struct operator_row arithmetic_operators[] = {
	{ "Abs", 6, apply_unary, "T", .unary = lt_abs },
	{ "Acos", 7, apply_unary, "T", .unary = lt_acos },
	{ "Acosh", 9, apply_unary, "T", .unary = lt_acosh },
	{ "Add", 7, apply_binary, "TT", .binary = lt_add },
	{ "And", 7, apply_binary, "TT", .binary = lt_logical_and },
	{ "Asin", 7, apply_unary, "T", .unary = lt_asin },
	{ "Asinh", 9, apply_unary, "T", .unary = lt_asinh },
	{ "Atan", 7, apply_unary, "T", .unary = lt_atan },
	{ "Atanh", 9, apply_unary, "T", .unary = lt_atanh },
	{ "BitCast", 26, cast_bits, "V", "to:d!", .traits = IS_EAGER },
	{ "BitShift", 11, shift, "TT", "direction:s!=LEFT|RIGHT" },
	{ "BitwiseAnd", 18, apply_binary, "TT", .binary = lt_bitwise_and },
	{ "BitwiseNot", 18, apply_unary, "T", .unary = lt_bitwise_not },
	{ "BitwiseOr", 18, apply_binary, "TT", .binary = lt_bitwise_or },
	{ "BitwiseXor", 18, apply_binary, "TT", .binary = lt_bitwise_xor },
	{ "Cast", 6, cast, "T", "to:d! saturate:i round_mode:s" },
	{ "CastLike", 15, cast_to_match, "TS", "saturate:i round_mode:s" },
	{ "Ceil", 6, apply_unary, "T", .unary = lt_ceil },
	{ "Clip", 6, clip, "Ttt", "min:f max:f" },
	{ "Cos", 7, apply_unary, "T", .unary = lt_cos },
	{ "Cosh", 9, apply_unary, "T", .unary = lt_cosh },
	{ "Div", 7, divide, "TT" },
	{ "Equal", 7, apply_binary, "TT", .binary = lt_eq },
	{ "Erf", 9, apply_keeping_dtype, "T", .unary = lt_erf },
	{ "Exp", 6, apply_unary, "T", .unary = lt_exp },
	{ "Expm1", 29, apply_unary, "T", .unary = lt_expm1 },
	{ "Floor", 6, apply_unary, "T", .unary = lt_floor },
	{ "Greater", 7, apply_binary, "TT", .binary = lt_gt },
	{ "GreaterOrEqual", 12, apply_binary, "TT", .binary = lt_ge },
	{ "IsInf", 10, is_infinite, "T", "detect_negative:i detect_positive:i" },
	{ "IsNaN", 9, apply_unary, "T", .unary = lt_isnan },
	{ "Less", 7, apply_binary, "TT", .binary = lt_lt },
	{ "LessOrEqual", 12, apply_binary, "TT", .binary = lt_le },
	{ "Log", 6, apply_unary, "T", .unary = lt_log },
	{ "Log1p", 29, apply_unary, "T", .unary = lt_log1p },
	{ "Max", 6, apply_to_all, "T*", .binary = lt_maximum },
	{ "Mean", 6, mean, "T*", .binary = lt_add },
	{ "Min", 6, apply_to_all, "T*", .binary = lt_minimum },
	{ "Mod", 10, modulo, "TT", "fmod:i=0|1" },
	{ "Mul", 7, apply_binary, "TT", .binary = lt_mul },
	{ "Neg", 6, apply_unary, "T", .unary = lt_neg },
	{ "Not", 1, apply_unary, "T", .unary = lt_logical_not },
	{ "Or", 7, apply_binary, "TT", .binary = lt_logical_or },
	{ "Pow", 7, power, "TT" },
	{ "Reciprocal", 6, apply_unary, "T", .unary = lt_reciprocal },
	{ "Round", 11, apply_unary, "T", .unary = lt_round },
	{ "Sign", 9, apply_unary, "T", .unary = lt_sign },
	{ "Sin", 7, apply_unary, "T", .unary = lt_sin },
	{ "Sinh", 9, apply_unary, "T", .unary = lt_sinh },
	{ "Sqrt", 6, apply_unary, "T", .unary = lt_sqrt },
	{ "Sub", 7, apply_binary, "TT", .binary = lt_sub },
	{ "Sum", 6, apply_to_all, "T*", .binary = lt_add },
	{ "Tan", 7, apply_unary, "T", .unary = lt_tan },
	{ "Where", 9, where, "TTT" },
	{ "Xor", 7, apply_binary, "TT", .binary = lt_logical_xor },
	{ NULL },
};
