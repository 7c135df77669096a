/* SPDX-License-Identifier: MIT */
/* What each elementwise op means, written apart from the op table's formulas. */
#include <math.h>

#include "reference/commands.h"

static long double apply_real(enum opcode op, long double a, long double b, long double c)
{
	/* clang-format off */
	switch (op) {
	case OP_ADD:     return a + b;
	case OP_SUB:     return a - b;
	case OP_MUL:     return a * b;
	case OP_DIV:     return a / b;
	case OP_NEG:     return -a;
	case OP_ABS:     return fabsl(a);
	case OP_SQUARE:  return a * a;
	case OP_SQRT:    return sqrtl(a);
	case OP_EXP:     return expl(a);
	case OP_LOG:     return logl(a);
	case OP_TANH:    return tanhl(a);
	case OP_SIGMOID: return 1 / (1 + expl(-a));
	case OP_RELU:    return a > 0 || isnan(a) ? a : 0;
	case OP_MAXIMUM: return isnan(b) || b > a ? b : a;
	case OP_MINIMUM: return isnan(b) || b < a ? b : a;
	case OP_WHERE:   return a != 0 ? b : c;
	case OP_LT:      return a < b;
	case OP_LE:      return a <= b;
	case OP_GT:      return a > b;
	case OP_GE:      return a >= b;
	case OP_EQ:      return a == b;
	case OP_NE:      return a != b;
	case OP_UNLESS_NONPOSITIVE: return a > 0 || isnan(a) ? b : 0;
	case OP_FLUSH:   return fabsl(a) < b ? 0 : a;
	default:         return NAN;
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

static __int128 apply_integer(enum opcode op, __int128 a, __int128 b, __int128 c)
{
	int shift = b < 0 || b > 64 ? 64 : (int)b;

	/* clang-format off */
	switch (op) {
	case OP_ADD:         return a + b;
	case OP_SUB:         return a - b;
	case OP_MUL:         return (uint64_t)a * (uint64_t)b;
	case OP_SQUARE:      return (uint64_t)a * (uint64_t)a;
	case OP_BITWISE_AND: return a & b;
	case OP_BITWISE_OR:  return a | b;
	case OP_BITWISE_XOR: return a ^ b;
	case OP_LEFT_SHIFT:  return shift == 64 ? 0 : (uint64_t)a << shift;
	case OP_RIGHT_SHIFT: return a >> shift;
	case OP_THREEFRY:    return threefry(a, b);
	/* The rest only pick or compare, and a long double holds any 64-bit integer. */
	default:             return (__int128)apply_real(op, a, b, c);
	}
	/* clang-format on */
}

struct number apply(enum opcode op, lt_dtype dtype, struct number a, struct number b,
		    struct number c)
{
	if (is_float(dtype))
		return (struct number){ .real = apply_real(op, a.real, b.real, c.real) };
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
