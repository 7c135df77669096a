/* SPDX-License-Identifier: MIT */
/* What each elementwise op means, written independently of the op table's formulas. */
#include <math.h>

#include "reference/commands.h"

#define PI 3.14159265358979323846264338327950288L

static long double larger(long double a, long double b)
{
	return isnan(b) || b > a ? b : a;
}

static long double smaller(long double a, long double b)
{
	return isnan(b) || b < a ? b : a;
}

static long double clamp(long double a, long double low, long double high)
{
	return smaller(larger(a, low), high);
}

static long double floor_remainder(long double a, long double b)
{
	long double rest = fmodl(a, b);

	if (rest == 0)
		return copysignl(0, b);
	return (rest < 0) != (b < 0) ? rest + b : rest;
}

static long double floor_divide(long double a, long double b)
{
	if (!isfinite(a) || !isfinite(b) || a == 0 || b == 0)
		return floorl(a / b);
	return copysignl(roundl((a - floor_remainder(a, b)) / b), a / b);
}

static long double log_add_exp(long double a, long double b)
{
	long double high = larger(a, b);

	return isinf(high) ? high : high + log1pl(expl(smaller(a, b) - high));
}

static long double lerp(long double a, long double b, long double weight)
{
	return fabsl(weight) < 0.5 ? a + weight * (b - a) : b + (weight - 1) * (b - a);
}

static long double sigmoid(long double a)
{
	return 1 / (1 + expl(-a));
}

static long double softplus(long double a, long double beta)
{
	return a * beta > 0 ? a + log1pl(expl(-a * beta)) / beta : log1pl(expl(a * beta)) / beta;
}

static long double normal_distribution(long double a)
{
	return erfcl(-a / sqrtl(2)) / 2;
}

static long double gated(long double a, long double gate)
{
	return gate == 0 ? copysignl(0, a) : a * gate;
}

static long double apply_activation(enum opcode op, long double a, long double b, long double c)
{
	/* clang-format off */
	switch (op) {
	case OP_RELU:           return a > 0 || isnan(a) ? a : 0;
	case OP_RELU6:          return a <= 0 ? 0 : smaller(a, 6);
	case OP_LEAKY_RELU:
	case OP_PRELU:          return a > 0 ? a : a * b;
	case OP_SIGMOID:        return sigmoid(a);
	case OP_LOGSIGMOID:     return -softplus(-a, 1);
	case OP_HARDSIGMOID:    return clamp(a * b + c, 0, 1);
	case OP_HARDTANH:       return clamp(a, b, c);
	case OP_HARDSWISH:      return gated(a, clamp(a + 3, 0, 6) / 6);
	case OP_GELU:           return gated(a, normal_distribution(a));
	case OP_GELU_TANH:      return gated(a, sigmoid(sqrtl(8 / PI) * (a + 0.044715L * a * a * a)));
	case OP_QUICK_GELU:     return gated(a, sigmoid(1.702L * a));
	case OP_SILU:           return gated(a, sigmoid(a));
	case OP_ELU:            return a > 0 ? a : b * expm1l(a);
	case OP_CELU:           return a > 0 ? a : b * expm1l(a / b);
	case OP_SELU:           return c * (a > 0 ? a : b * expm1l(a));
	case OP_SOFTPLUS:       return softplus(a, b);
	case OP_SOFTSIGN:       return isinf(a) ? copysignl(1, a) : a / (1 + fabsl(a));
	case OP_MISH:           return gated(a, tanhl(softplus(a, 1)));
	case OP_GELU_GATE:      return normal_distribution(a);
	case OP_MISH_GATE:      return tanhl(softplus(a, 1));
	case OP_GATED_SLOPE:    return sigmoid(a) + b * sigmoid(a) * sigmoid(-a);
	case OP_HARDSWISH_GRAD: return a <= -3 ? 0 : a < 3 ? b * (a / 3 + 0.5L) : b;
	case OP_MASKED_SCALE:   return b != 0 ? a * c : 0;
	case OP_UNLESS_NONPOSITIVE: return a > 0 || isnan(a) ? b : 0;
	case OP_FLUSH:          return fabsl(a) < b ? 0 : a;
	default:                return NAN;
	}
	/* clang-format on */
}

static long double apply_function(enum opcode op, long double a, long double b, long double c)
{
	/* clang-format off */
	switch (op) {
	case OP_RSQRT:          return 1 / sqrtl(a);
	case OP_ATAN2:          return atan2l(a, b);
	case OP_ROUND:          return nearbyintl(a);
	case OP_TRUNC:          return truncl(a);
	case OP_FLOOR:          return floorl(a);
	case OP_CEIL:           return ceill(a);
	case OP_SQRT:           return sqrtl(a);
	case OP_EXP:            return expl(a);
	case OP_EXP2:           return exp2l(a);
	case OP_EXPM1:          return expm1l(a);
	case OP_LOG:            return logl(a);
	case OP_LOG2:           return log2l(a);
	case OP_LOG10:          return log10l(a);
	case OP_LOG1P:          return log1pl(a);
	case OP_SIN:            return sinl(a);
	case OP_COS:            return cosl(a);
	case OP_TAN:            return tanl(a);
	case OP_ASIN:           return asinl(a);
	case OP_ACOS:           return acosl(a);
	case OP_ATAN:           return atanl(a);
	case OP_SINH:           return sinhl(a);
	case OP_COSH:           return coshl(a);
	case OP_TANH:           return tanhl(a);
	case OP_ASINH:          return asinhl(a);
	case OP_ACOSH:          return acoshl(a);
	case OP_ATANH:          return atanhl(a);
	case OP_ERF:            return erfl(a);
	default:                return apply_activation(op, a, b, c);
	}
	/* clang-format on */
}

/*
 * A few ops are defined through a rounded intermediate value, so they need to know the precision.
 */
static long double apply_real(enum opcode op, bool is_f32, long double a, long double b,
			      long double c)
{
	/* clang-format off */
	switch (op) {
	case OP_ADD:            return a + b;
	case OP_SUB:            return a - b;
	case OP_MUL:            return a * b;
	case OP_DIV:            return a / b;
	case OP_FLOOR_DIVIDE:   return floor_divide(a, b);
	case OP_REMAINDER:      return floor_remainder(a, b);
	case OP_TRUNC_DIVIDE:   return trunc(is_f32 ? (float)(a / b) : (double)a / (double)b);
	case OP_FMOD:           return fmodl(a, b);
	case OP_INVERSE:
	case OP_NEG:            return -a;
	case OP_POSITIVE:       return a;
	case OP_POW:            return powl(a, b);
	case OP_POW_ROUNDED:    return nearbyint((double)powl(a, b));
	case OP_RECIPROCAL:     return 1 / a;
	case OP_SQUARE:         return a * a;
	case OP_ABS:            return fabsl(a);
	case OP_SIGN:           return a == 0 ? 0 : isnan(a) ? a : copysignl(1, a);
	case OP_COPYSIGN:       return copysignl(a, b);
	case OP_LERP:           return lerp(a, b, c);
	case OP_LOGADDEXP:      return log_add_exp(a, b);
	case OP_HYPOT:          return hypotl(a, b);
	case OP_NEXTAFTER:      return is_f32 ? nexttowardf(a, b) : nexttoward(a, b);
	case OP_LT:             return a < b;
	case OP_LE:             return a <= b;
	case OP_GT:             return a > b;
	case OP_GE:             return a >= b;
	case OP_EQ:             return a == b;
	case OP_NE:             return a != b;
	case OP_ISNAN:          return isnan(a) != 0;
	case OP_ISINF:          return isinf(a) != 0;
	case OP_ISPOSINF:       return a == INFINITY;
	case OP_ISNEGINF:       return a == -INFINITY;
	case OP_ISFINITE:       return isfinite(a) != 0;
	case OP_SIGNBIT:        return signbit(a) != 0;
	case OP_LOGICAL_AND:    return a != 0 && b != 0;
	case OP_LOGICAL_OR:     return a != 0 || b != 0;
	case OP_LOGICAL_XOR:    return (a != 0) != (b != 0);
	case OP_LOGICAL_NOT:    return a == 0;
	case OP_WHERE:          return a != 0 ? b : c;
	case OP_MASKED_FILL:    return b != 0 ? c : a;
	case OP_CLAMP_MIN:
	case OP_MAXIMUM:        return larger(a, b);
	case OP_CLAMP_MAX:
	case OP_MINIMUM:        return smaller(a, b);
	case OP_CLAMP:          return clamp(a, b, c);
	default:                return apply_function(op, a, b, c);
	}
	/* clang-format on */
}

static uint64_t threefry(uint64_t counter, uint64_t key)
{
	static const int rotations[] = { 13, 15, 26, 6, 17, 29, 16, 24 };
	const uint32_t keys[] = { key, key >> 32, 0x1bd11bda ^ key ^ key >> 32 };
	uint32_t low = counter + keys[0], high = (counter >> 32) + keys[1];

	for (int round = 1; round <= 20; round++) {
		int by = rotations[(round - 1) % 8], injection = round / 4;

		low += high;
		high = (high << by | high >> (32 - by)) ^ low;
		if (round % 4 == 0) {
			low += keys[injection % 3];
			high += keys[(injection + 1) % 3] + injection;
		}
	}
	return (uint64_t)high << 32 | low;
}

static __int128 rounded_down(__int128 a, __int128 b)
{
	return a / b - (a % b && (a < 0) != (b < 0));
}

static uint64_t power(__int128 base, __int128 exponent)
{
	uint64_t half;

	if (exponent < 0)
		return base == 1 || base == -1 ? power(base, -exponent) : 0;
	if (exponent == 0)
		return 1;
	half = power(base, exponent / 2);
	return half * half * (exponent % 2 ? (uint64_t)base : 1);
}

static __int128 apply_integer(enum opcode op, __int128 a, __int128 b, __int128 c)
{
	int shift = b < 0 || b > 64 ? 64 : (int)b;

	/* clang-format off */
	switch (op) {
	case OP_ADD:            return a + b;
	case OP_SUB:            return a - b;
	case OP_MUL:            return (uint64_t)a * (uint64_t)b;
	case OP_SQUARE:         return (uint64_t)a * (uint64_t)a;
	case OP_FLOOR_DIVIDE:   return b ? rounded_down(a, b) : 0;
	case OP_REMAINDER:      return b ? a - rounded_down(a, b) * b : 0;
	case OP_TRUNC_DIVIDE:   return b ? a / b : 0;
	case OP_FMOD:           return b ? a % b : 0;
	case OP_POW:            return power(a, b);
	case OP_INVERSE:
	case OP_BITWISE_NOT:    return ~a;
	case OP_BITWISE_AND:    return a & b;
	case OP_BITWISE_OR:     return a | b;
	case OP_BITWISE_XOR:    return a ^ b;
	case OP_LEFT_SHIFT:     return shift == 64 ? 0 : (uint64_t)a << shift;
	case OP_RIGHT_SHIFT:    return a >> shift;
	case OP_THREEFRY:       return threefry(a, b);
	/* The other ops only select or compare, and a long double holds any 64-bit integer. */
	default:                return (__int128)apply_real(op, false, a, b, c);
	}
	/* clang-format on */
}

/* IEEE 754 rounds these ops once. Through a long double, one result in 2,000 would differ. */
static long double apply_f64(enum opcode op, double a, double b, double c)
{
	/* clang-format off */
	switch (op) {
	case OP_ADD:            return a + b;
	case OP_SUB:            return a - b;
	case OP_MUL:            return a * b;
	case OP_DIV:            return a / b;
	case OP_SQUARE:         return a * a;
	case OP_SQRT:           return sqrt(a);
	default:                return apply_real(op, false, a, b, c);
	}
	/* clang-format on */
}

struct number apply_rounded(enum opcode op, lt_dtype dtype, struct number a, struct number b,
			    struct number c)
{
	if (dtype != LT_F64)
		return convert_number(dtype, dtype, apply(op, dtype, a, b, c));
	return convert_number(dtype, dtype,
			      (struct number){ .real = apply_f64(op, (double)a.real, (double)b.real,
								 (double)c.real) });
}

struct number apply(enum opcode op, lt_dtype dtype, struct number a, struct number b,
		    struct number c)
{
	if (is_float(dtype))
		return (struct number){ .real = apply_real(op, dtype == LT_F32, a.real, b.real,
							   c.real) };
	return from_integer(dtype, apply_integer(op, a.integer, b.integer, c.integer));
}

bool sorts_before(lt_dtype dtype, struct number a, struct number b)
{
	if (!is_float(dtype))
		return a.integer < b.integer;
	return a.real < b.real || (isnan(b.real) && !isnan(a.real));
}

bool beats(lt_dtype dtype, bool largest, struct number value, struct number best)
{
	if (is_float(dtype) && (isnan(value.real) || isnan(best.real)))
		return !isnan(best.real);
	return largest ? sorts_before(dtype, best, value) : sorts_before(dtype, value, best);
}
