/* SPDX-License-Identifier: MIT */
/* The rows of the op table as the tests see them, and what their error bounds mean. */
#ifndef LT_TESTS_OP_TABLE_H
#define LT_TESTS_OP_TABLE_H

#include <float.h>
#include <libtensor/tensor.h>
#include <math.h>
#include <string.h>

#define OPERANDS_1(x) x[0]
#define OPERANDS_2(x) x[0], x[1]
#define OPERANDS_3(x) x[0], x[1], x[2]

#define INTERNAL_OP(...)
#define OP(name, NAME, arity, ...)                                  \
	static lt_tensor *name##_new(lt_tensor **x)                 \
	{                                                           \
		return lt_##name(OPERANDS_##arity(x));              \
	}                                                           \
	static lt_status name##_in_place(lt_tensor **x)             \
	{                                                           \
		return lt_##name##_(OPERANDS_##arity(x));           \
	}                                                           \
	static lt_status name##_into(lt_tensor *out, lt_tensor **x) \
	{                                                           \
		return lt_##name##_into(out, OPERANDS_##arity(x));  \
	}
#include "../../libtensor/command/ops.def"

/* docs/ops.md defines these. */
enum scale { RESULT, NORMAL, ONE, INPUT, OPERANDS, PARAMETERS };

#define BOUND(f32, f64, scale) f32, f64, scale

static const struct op {
	const char *name, *rule;
	int arity;
	lt_tensor *(*make)(lt_tensor **x);
	lt_status (*in_place)(lt_tensor **x);
	lt_status (*into)(lt_tensor *out, lt_tensor **x);
	double f32_ulps, f64_ulps;
	enum scale scale;
} ops[] = {
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, rule, formula, gradients, bound, ...) \
	{ #name, #rule, arity, name##_new, name##_in_place, name##_into, BOUND bound },
#include "../../libtensor/command/ops.def"
};

#define OP_COUNT (sizeof(ops) / sizeof(ops[0]))

static inline const struct op *op_named(const char *name)
{
	for (size_t i = 0; i < OP_COUNT; i++)
		if (!strcmp(ops[i].name, name))
			return &ops[i];
	return NULL;
}

/* Returns the gap between neighbouring floats of `dtype` at a magnitude that is finite in f64. */
static inline double ulp_at(double magnitude, lt_dtype dtype)
{
	static const double formats[][2] = {
		[LT_F16] = { 0x1p-10, 0x1p-24 },
		[LT_BF16] = { 0x1p-7, 0x1p-133 },
		[LT_F32] = { FLT_EPSILON, 0x1p-149 },
		[LT_F64] = { DBL_EPSILON, 0x1p-1074 },
	};
	union {
		double real;
		uint64_t bits;
	} power = { magnitude };
	double gap;

	power.bits &= (uint64_t)0x7ff << 52;
	gap = power.real * formats[dtype][0];
	return gap > formats[dtype][1] ? gap : formats[dtype][1];
}

static inline bool bound_applies(const struct op *op, lt_dtype dtype, const double *operands)
{
	for (int i = 0; i < op->arity && i < 3; i++) {
		if (op->scale == PARAMETERS && i &&
		    !(operands[i] >= 0x1p-10 && operands[i] <= 0x1p10))
			return false;
		if (op->scale == OPERANDS &&
		    fabs(operands[i]) >= (dtype == LT_F64 ? 0x1p500 : 0x1p60))
			return false;
	}
	return true;
}

static inline double at_least(double magnitude, double other)
{
	return fabs(other) > magnitude && isfinite(other) ? fabs(other) : magnitude;
}

/*
 * Returns how far `have` is from `want`, in ulp of the op's scale. An infinity counts as the number
 * just past the largest finite one.
 */
static inline double error_of(const struct op *op, lt_dtype dtype, const double *operands,
			      double have, double want)
{
	double size = fabs(want), end = dtype == LT_F16 ? 0x1p16 :
					dtype == LT_F64 ? INFINITY :
							  0x1p128;

	if (have == want || (isnan(have) && isnan(want)) || !bound_applies(op, dtype, operands))
		return 0;
	if (!isfinite(want) || isnan(have))
		return INFINITY;
	if (isinf(have) && size >= end)
		return (have > 0) == (want > 0) ? 0 : INFINITY;
	if (op->scale == NORMAL || op->scale == PARAMETERS)
		size = at_least(size, dtype == LT_F64 ? 0x1p-996 : 0x1p-100);
	if (op->scale == ONE)
		size = at_least(size, 1);
	for (int i = 0; op->scale >= INPUT && i < 3 && i < (op->scale == OPERANDS ? op->arity : 1);
	     i++)
		size = at_least(size, operands[i]);
	return fabs((isinf(have) ? copysign(end, have) : have) - want) / ulp_at(size, dtype);
}

#endif
