/* SPDX-License-Identifier: MIT */
/*
 * The compiler finds which values a gradient formula mentions, by evaluating it over sets of bits.
 */
#include "ops/elementwise/gradient.h"

/* In this file, each op in a formula returns the union of its operands' sets. */
/* clang-format off */
#define UNION_1(NAME) static inline int NAME(int p) { return p; }
#define UNION_2(NAME) static inline int NAME(int p, int q) { return p | q; }
#define UNION_3(NAME) static inline int NAME(int p, int q, int r) { return p | q | r; }
/* clang-format on */
#define OP(name, NAME, arity, ...) __attribute__((unused)) UNION_##arity(NAME)
#include "command/ops.def"

enum { g = 0, a = 1 << 0, b = 1 << 1, c = 1 << 2, y = 1 << RESULT_SLOT, NO_GRAD = -1 };

#define K(number) 0
#define FILLED(...) __VA_ARGS__, NO_GRAD, NO_GRAD

int elementwise_needs(enum opcode opcode, int input)
{
	switch (opcode) {
#define OP(name, NAME, arity, rule, formula, gradients, ...) \
	case OP_##NAME:                                      \
		return (const int[]){ FILLED gradients }[input];
#include "command/ops.def"
	default:
		return NO_GRAD;
	}
}
