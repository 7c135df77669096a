/* SPDX-License-Identifier: MIT */
/* The three public forms of each row of the op table, and of isclose. */
#include <libtensor/elementwise.h>

#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/promotion.h"

/* A clamp that lacks one bound becomes a call of clamp_min or clamp_max. */
static const struct call *without_absent_bound(struct call *call)
{
	const lt_tensor **operands = call->operands;

	if (operands[1] == LT_NONE)
		*call = (struct call){ call->op, OP_CLAMP_MAX, 2, { operands[0], operands[2] } };
	else if (operands[2] == LT_NONE)
		*call = (struct call){ call->op, OP_CLAMP_MIN, 2, { operands[0], operands[1] } };
	return call;
}

static inline lt_status check_bounds(const struct call *call)
{
	if (call->opcode == OP_CLAMP && call->operands[1] == LT_NONE &&
	    call->operands[2] == LT_NONE)
		return fail(LT_ERR_ARGUMENT, call->op, "neither `min` nor `max` is given");
	return LT_OK;
}

static inline lt_tensor *make(struct call *call)
{
	if (call->opcode != OP_CLAMP)
		return elementwise(call);
	return check_bounds(call) ? NULL : elementwise(without_absent_bound(call));
}

static inline lt_status write_to(lt_tensor *out, struct call *call)
{
	if (call->opcode != OP_CLAMP)
		return elementwise_into(out, call);
	return check_bounds(call) ? failed() : elementwise_into(out, without_absent_bound(call));
}

#define MORE_PARAMETERS_1
#define MORE_PARAMETERS_2 , const lt_tensor *b
#define MORE_PARAMETERS_3 , const lt_tensor *b, const lt_tensor *c
#define OPERANDS_1 a
#define OPERANDS_2 a, b
#define OPERANDS_3 a, b, c
#define CALL(name, NAME, arity) (&(struct call){ name, OP_##NAME, arity, { OPERANDS_##arity } })

#define FORMS(name, NAME, arity, ...)                                                          \
	lt_tensor *lt_##name(const lt_tensor *a MORE_PARAMETERS_##arity)                       \
	{                                                                                      \
		return make(CALL(#name, NAME, arity));                                         \
	}                                                                                      \
	lt_status lt_##name##_(lt_tensor *a MORE_PARAMETERS_##arity)                           \
	{                                                                                      \
		return write_to(a, CALL(#name "_", NAME, arity));                              \
	}                                                                                      \
	lt_status lt_##name##_into(lt_tensor *out, const lt_tensor *a MORE_PARAMETERS_##arity) \
	{                                                                                      \
		return write_to(out, CALL(#name "_into", NAME, arity));                        \
	}

#define INTERNAL_OP(...)
#define OP FORMS
#include "command/ops.def"

FORMS(clip, CLAMP, 3)
FORMS(swish, SILU, 1)

struct closeness {
	double rtol, atol;
	bool equal_nan;
};

/*
 * The distance between integers is taken before any rounding to a float, so that large neighbours
 * still differ.
 */
static struct reg compose_isclose(struct map *map, const struct call *call, lt_dtype common)
{
	const struct closeness *closeness = call->arguments;
	lt_dtype real = is_float(common) ? compute_dtype(common) : LT_F64;
	bool exact = is_integer(common);
	struct reg sides[2], a, b, distance, close;

	for (int i = 0; i < 2; i++)
		exact &= !is_out_of_range(call->operands[i]->view, common);
	for (int i = 0; i < 2; i++)
		sides[i] = map_load(map, call->operands[i]->view,
				    exact || is_float(common) ? common : real);
	b = map_cast(sides[1], real);
	if (exact) {
		distance = map_cast(SUB(map_cast(MAXIMUM(sides[0], sides[1]), LT_U64),
					map_cast(MINIMUM(sides[0], sides[1]), LT_U64)),
				    real);
	} else {
		a = map_cast(sides[0], real);
		distance = ABS(SUB(a, b));
	}
	close = LE(distance, ADD(map_real(map, closeness->atol, real),
				 MUL(map_real(map, closeness->rtol, real), ABS(b))));
	if (exact)
		return close;
	close = ADD(MUL(close, ISFINITE(distance)), EQ(a, b));
	return closeness->equal_nan ? ADD(close, MUL(ISNAN(a), ISNAN(b))) : close;
}

static lt_status check_tolerances(const char *op, double rtol, double atol)
{
	if (!(rtol >= 0 && atol >= 0))
		return fail(LT_ERR_ARGUMENT, op,
			    "`rtol` is %g and `atol` %g; both must be at least 0", rtol, atol);
	return LT_OK;
}

#define ISCLOSE(op)                       \
	(&(struct call){ op,              \
			 OP_EQ,           \
			 2,               \
			 { a, b },        \
			 compose_isclose, \
			 &(struct closeness){ rtol, atol, equal_nan } })

lt_tensor *lt_isclose(const lt_tensor *a, const lt_tensor *b, double rtol, double atol,
		      bool equal_nan)
{
	return check_tolerances("isclose", rtol, atol) ? NULL : elementwise(ISCLOSE("isclose"));
}

lt_status lt_isclose_(lt_tensor *a, const lt_tensor *b, double rtol, double atol, bool equal_nan)
{
	TRY(check_tolerances("isclose_", rtol, atol));
	return elementwise_into(a, ISCLOSE("isclose_"));
}

lt_status lt_isclose_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b, double rtol,
			  double atol, bool equal_nan)
{
	TRY(check_tolerances("isclose_into", rtol, atol));
	return elementwise_into(out, ISCLOSE("isclose_into"));
}
