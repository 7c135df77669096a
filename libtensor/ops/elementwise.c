/* SPDX-License-Identifier: MIT */
/* The three forms of each row of the op table. */
#include "ops/elementwise.h"

#include <inttypes.h>
#include <libtensor/convert.h>
#include <libtensor/elementwise.h>

#include "autograd/record.h"
#include "core/util.h"
#include "ops/convert.h"
#include "ops/map.h"

#define KIND_SET(kind) (1 << (kind))
#define ANY_KIND (KIND_SET(KIND_BOOL) | KIND_SET(KIND_INTEGER) | KIND_SET(KIND_FLOAT))

struct dtype_rule {
	int kinds; /* that the promoted dtype may have */
	lt_dtype only;
	bool gives_float, gives_bool, has_condition;
};

/* clang-format off */
#define DTYPES_ANY     { ANY_KIND }
#define DTYPES_NUMBER  { ANY_KIND & ~KIND_SET(KIND_BOOL) }
#define DTYPES_BITS    { ANY_KIND & ~KIND_SET(KIND_FLOAT) }
#define DTYPES_INTEGER { KIND_SET(KIND_INTEGER) }
#define DTYPES_U64     { KIND_SET(KIND_INTEGER), .only = LT_U64 }
#define DTYPES_FLOAT   { ANY_KIND, .gives_float = true }
#define DTYPES_COMPARE { ANY_KIND, .gives_bool = true }
#define DTYPES_SELECT  { ANY_KIND, .has_condition = true }
/* clang-format on */

static const struct dtype_rule rules[OPCODE_COUNT] = {
#define OP(name, NAME, arity, rule, ...) [OP_##NAME] = DTYPES_##rule,
#include "stream/ops.def"
};

/* One call of one op. */
struct call {
	const char *op;
	enum opcode opcode;
	int arity;
	const lt_tensor *operands[MAX_ARITY];
};

struct signature {
	lt_dtype common, result;
	lt_shape shape;
	bool all_weak;
};

lt_status common_dtype(const char *op, const lt_tensor *const *operands, int count, lt_dtype *dtype)
{
	lt_dtype strong = LT_NO_DTYPE, weak = LT_BOOL;

	for (int i = 0; i < count; i++) {
		lt_dtype next = operands[i] == LT_NONE ? strong : operands[i]->view->dtype;

		/* Weak scalars are bool, i64, u64 or f64, which are numbered in that order. */
		if (operands[i] != LT_NONE && view_is_weak(operands[i]->view))
			weak = next > weak ? next : weak;
		else if (!strong)
			strong = next;
		else if (next != strong)
			TRY(promote(op, strong, next, &strong));
	}
	if (strong && dtypes[strong].kind >= dtypes[weak].kind)
		*dtype = strong;
	else
		*dtype = is_float(weak) ? LT_F32 : weak;
	return LT_OK;
}

static bool is_out_of_range(const struct view *view, lt_dtype dtype)
{
	return view_is_weak(view) && is_integer(view->dtype) && is_integer(dtype) &&
	       !weak_integer_fits(view, dtype);
}

lt_status check_weak_range(const char *op, const struct view *view, lt_dtype dtype)
{
	union scalar value = view->storage->scalar;
	bool negative = view->dtype == LT_I64 && value.i < 0;

	if (!is_out_of_range(view, dtype))
		return LT_OK;
	return fail(LT_ERR_DTYPE, "%s: %s%" PRIu64 " does not fit %s", op, negative ? "-" : "",
		    negative ? -value.u : value.u, dtypes[dtype].name);
}

static lt_status infer(const struct call *call, struct signature *signature)
{
	static const char *const names[MAX_ARITY] = { "a", "b", "c" };
	const struct dtype_rule *rule = &rules[call->opcode];
	int first = rule->has_condition;
	lt_dtype common = LT_NO_DTYPE;

	ASSUME(call->arity <= MAX_ARITY);
	signature->all_weak = true;
	for (int i = 0; i < call->arity; i++) {
		if (absent(call->op, names[i], call->operands[i]))
			return failed();
		signature->all_weak &= view_is_weak(call->operands[i]->view);
	}
	signature->shape = call->operands[0]->view->shape;
	for (int i = 1; i < call->arity; i++)
		if (!shape_equal(&signature->shape, &call->operands[i]->view->shape))
			TRY(broadcast_shapes(call->op, &signature->shape,
					     &call->operands[i]->view->shape, &signature->shape));

	TRY(common_dtype(call->op, call->operands + first, call->arity - first, &common));
	if (signature->all_weak && rule->only && is_integer(common))
		common = rule->only;
	else if (signature->all_weak && (rule->gives_float || is_float(common)))
		common = LT_F64;
	if (!(rule->kinds & KIND_SET(dtypes[common].kind)) || (rule->only && common != rule->only))
		return fail(LT_ERR_DTYPE, "%s: not defined for %s", call->op, dtypes[common].name);
	signature->common = rule->gives_float ? float_dtype(common) : common;
	signature->result = rule->gives_bool ? LT_BOOL : signature->common;
	for (int i = first; !rule->gives_bool && i < call->arity; i++)
		TRY(check_weak_range(call->op, call->operands[i]->view, signature->common));
	return LT_OK;
}

/* An integer outside the other side's range compares as an infinity of its sign does. */
static struct reg compare_out_of_range(struct map *map, const struct call *call, int outside)
{
	const struct view *weak = call->operands[outside]->view;
	bool negative = weak->dtype == LT_I64 && weak->storage->scalar.i < 0;
	struct reg sides[2];

	sides[outside] = map_real(map, negative ? -1 : 1, LT_F32);
	sides[!outside] = map_real(map, 0, LT_F32);
	return map_apply(call->opcode, sides);
}

static struct reg express(struct map *map, const struct call *call,
			  const struct signature *signature)
{
	const struct dtype_rule *rule = &rules[call->opcode];
	lt_dtype compute = compute_dtype(signature->common);
	struct reg operands[MAX_ARITY];

	map_start(map, call->op);
	for (int i = 0; rule->gives_bool && i < call->arity; i++)
		if (is_out_of_range(call->operands[i]->view, signature->common))
			return map_cast(compare_out_of_range(map, call, i), LT_BOOL);
	for (int i = 0; i < call->arity; i++) {
		const struct view *view = call->operands[i]->view;
		/* Arithmetic on half types sees a weak scalar at f32's precision; a comparison
		 * rounds it. */
		lt_dtype as = view_is_weak(view) && !rule->gives_bool ? compute : signature->common;

		operands[i] = map_cast(
			map_load(map, view, i == 0 && rule->has_condition ? LT_BOOL : as), compute);
	}
	if (call->opcode == OP_NEG && signature->common == LT_BOOL)
		return map_cast(EQ(operands[0], map_real(map, 0, compute)), LT_BOOL);
	return map_cast(map_apply(call->opcode, operands), signature->result);
}

/* A result lies in memory as the first operand that fills its shape does. */
static lt_tensor *make_room(const struct call *call, const struct signature *signature)
{
	struct device *device = common_device(call->op, call->operands, call->arity);

	for (int i = 0; i < call->arity; i++) {
		const struct view *view = call->operands[i]->view;

		if (shape_equal(&view->shape, &signature->shape) && !view_may_repeat(view))
			return new_result_like(device, view, signature->result);
	}
	return new_result(device, &signature->shape, signature->result, NULL);
}

/* Constants make a constant, which must not lose precision or widen what it meets next. */
static lt_tensor *make_weak(struct reg value, const struct signature *signature)
{
	union scalar scalar = { 0 };
	struct storage storage = { .base = (char *)&scalar, .device = cpu_device(ANY_NODE) };
	lt_tensor *result;

	if (!storage.device ||
	    map_store(value, &(struct view){ &storage, .dtype = signature->result }))
		return NULL;
	result = new_weak(signature->result, scalar);
	if (result)
		view_broadcast(result->view, &signature->shape);
	return result;
}

static lt_tensor *make(const struct call *call)
{
	const lt_tensor *const *operands = call->operands;
	struct signature signature;
	lt_tensor *result;
	struct map map;

	if (infer(call, &signature))
		return NULL;
	if (signature.all_weak)
		return make_weak(express(&map, call, &signature), &signature);
	result = map_into(make_room(call, &signature), express(&map, call, &signature));
	if (!tape_follows(operands, call->arity))
		return result;
	return RECORD(result, call->op, RULE_ELEMENTWISE, { operands[0], operands[1], operands[2] },
		      { .opcode = call->opcode });
}

/* The tape needs the old values, so the op runs out of place on copies of what the write destroys.
 */
static lt_status write_recorded(lt_tensor *out, struct call call)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *result;
	lt_status status;

	for (int i = 0; i < call.arity; i++)
		if (call.operands[i]->view->storage == out->view->storage)
			call.operands[i] = lt_clone(call.operands[i]);
	result = make(&call);
	status = result ? overwrite(call.op, out, result) : failed();
	lt_scope_close(scope);
	return status;
}

static lt_status write_to(lt_tensor *out, const struct call *call)
{
	const lt_tensor *all[] = { out, call->operands[0], call->operands[1], call->operands[2] };
	struct signature signature;
	struct map map;

	if (infer(call, &signature) || ABSENT(call->op, out) ||
	    check_writable(call->op, out->view) || !common_device(call->op, all, 1 + call->arity))
		return failed();
	if (!shape_equal(&signature.shape, &out->view->shape))
		return fail(LT_ERR_SHAPE, "%s: the result is %s, and the target %s", call->op,
			    SHAPE_TEXT(&signature.shape), SHAPE_TEXT(&out->view->shape));
	if (dtypes[signature.result].kind > dtypes[out->view->dtype].kind)
		return fail(LT_ERR_DTYPE, "%s: the result is %s, and the target %s", call->op,
			    dtypes[signature.result].name, dtypes[out->view->dtype].name);
	if (tape_follows(all, 1 + call->arity))
		return write_recorded(out, *call);
	return map_store(express(&map, call, &signature), out->view);
}

#define MORE_PARAMETERS_1
#define MORE_PARAMETERS_2 , const lt_tensor *b
#define MORE_PARAMETERS_3 , const lt_tensor *b, const lt_tensor *c
#define OPERANDS_1 a
#define OPERANDS_2 a, b
#define OPERANDS_3 a, b, c
#define CALL(name, NAME, arity) \
	(&(const struct call){ name, OP_##NAME, arity, { OPERANDS_##arity } })

#define INTERNAL_OP(...)
#define OP(name, NAME, arity, ...)                                                             \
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
#include "stream/ops.def"
