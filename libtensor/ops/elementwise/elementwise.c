/* SPDX-License-Identifier: MIT */
/* Checking and running a call of a row of the op table. */
#include "ops/elementwise/elementwise.h"

#include <libtensor/convert.h>
#include <math.h>
#include <string.h>

#include "core/util.h"
#include "ops/data/convert.h"
#include "ops/elementwise/gradient.h"
#include "ops/elementwise/promotion.h"
#include "stream/open.h"
#include "tape/stretch.h"

#define KIND_SET(kind) (1 << (kind))
#define ANY_KIND (KIND_SET(KIND_BOOL) | KIND_SET(KIND_INTEGER) | KIND_SET(KIND_FLOAT))

struct dtype_rule {
	int kinds; /* the kinds that the promoted dtype may have */
	lt_dtype only;
	/* Bit n says that operand n is cast to bool, and takes no part in promotion. */
	int conditions;
	bool gives_float, gives_bool, rounds_back;
};

/* clang-format off */
#define DTYPES_ANY     { ANY_KIND }
#define DTYPES_NUMBER  { ANY_KIND & ~KIND_SET(KIND_BOOL) }
#define DTYPES_BITS    { ANY_KIND & ~KIND_SET(KIND_FLOAT) }
#define DTYPES_INTEGER { KIND_SET(KIND_INTEGER) }
#define DTYPES_U64     { KIND_SET(KIND_INTEGER), .only = LT_U64 }
#define DTYPES_FLOAT   { ANY_KIND, .gives_float = true }
#define DTYPES_COMPARE { ANY_KIND, .gives_bool = true }
#define DTYPES_SELECT  { ANY_KIND, .conditions = 1 << 0 }
#define DTYPES_MASKED  { ANY_KIND, .conditions = 1 << 1 }
#define DTYPES_LOGICAL { ANY_KIND, .conditions = 1 << 0 | 1 << 1 }
#define DTYPES_ROUNDED { KIND_SET(KIND_INTEGER), .rounds_back = true }
/* clang-format on */

static const struct dtype_rule rules[OPCODE_COUNT] = {
#define OP(name, NAME, arity, rule, ...) [OP_##NAME] = DTYPES_##rule,
#include "command/ops.def"
};

/* The operands' names in the public headers, for errors. `with_out` lists them all after "out". */
struct names {
	const char *each[MAX_ARITY], *with_out;
};

static const struct names names[OPCODE_COUNT] = {
#include "operand_names.inc"
};

static const struct names *names_of(const struct call *call)
{
	return &names[call->opcode];
}

static const char *operand_names(const struct call *call)
{
	return names_of(call)->with_out + strlen("out ");
}

struct signature {
	lt_dtype common, result;
	lt_shape shape;
	bool all_weak;
};

static bool is_condition(enum opcode opcode, int operand)
{
	return rules[opcode].conditions >> operand & 1;
}

static lt_status infer_dtypes(const struct call *call, struct signature *signature)
{
	const struct dtype_rule *rule = &rules[call->opcode];
	int count = rule->rounds_back ? 1 : call->arity;
	struct promotion promotion = { 0 };
	lt_dtype common;

	for (int i = 0; i < count; i++)
		if (!is_condition(call->opcode, i))
			TRY(promotion_add(call->op, &promotion, call->operands[i]->view));
	common = promotion_result(&promotion);
	if (signature->all_weak && rule->only && is_integer(common))
		common = rule->only;
	else if (signature->all_weak && (rule->gives_float || is_float(common)))
		common = LT_F64;
	if (!(rule->kinds & KIND_SET(dtypes[common].kind)) || (rule->only && common != rule->only))
		return fail(LT_ERR_DTYPE, call->op, "not defined for %s", dtypes[common].name);
	if (rule->gives_float)
		common = float_dtype(common);
	signature->common = rule->rounds_back ? LT_F64 : common;
	signature->result = rule->gives_bool ? LT_BOOL : common;
	for (int i = 0; promotion.weak && !rule->gives_bool && i < count; i++)
		if (!is_condition(call->opcode, i))
			TRY(check_weak_range(call->op, call->operands[i]->view, common));
	return LT_OK;
}

static lt_status infer_result(const struct call *call, struct signature *signature)
{
	signature->shape = call->operands[0]->view->shape;
	for (int i = 1; i < call->arity; i++)
		if (!shape_equal(&signature->shape, &call->operands[i]->view->shape))
			TRY(broadcast_shapes(call->op, &signature->shape,
					     &call->operands[i]->view->shape, &signature->shape));
	return infer_dtypes(call, signature);
}

static lt_status infer(const struct call *call, struct signature *signature)
{
	ASSUME(call->arity > 0 && call->arity <= MAX_ARITY);
	signature->all_weak = true;
	for (int i = 0; i < call->arity; i++) {
		if (invalid_arg(call->op, names_of(call)->each[i], call->operands[i]))
			return failed();
		signature->all_weak &= view_is_weak(call->operands[i]->view);
	}
	return WITH_ARG_NAMES(operand_names(call), infer_result(call, signature));
}

/*
 * A weak integer outside the other operand's range compares like an infinity of its sign, so the
 * answer is a constant.
 */
static struct reg compare_out_of_range(struct map *map, const struct call *call, int outside)
{
	const struct view *weak = call->operands[outside]->view;
	bool negative = weak->dtype == LT_I64 && weak->storage->scalar.i < 0;
	struct reg sides[2];

	sides[outside] = map_real(map, negative ? -1 : 1, LT_F32);
	sides[!outside] = map_real(map, 0, LT_F32);
	return map_apply(call->opcode, sides);
}

/*
 * nextafter for f16 and bf16, computed in f64. It adds a step of between half and all of the gap to
 * the next number, so that rounding to the half type lands on that number. Infinity is treated as
 * one gap past the largest number.
 */
static struct reg next_half(const struct call *call, struct map *map, lt_dtype dtype)
{
	double half_gap = ldexp(1, -dtypes[dtype].precision);
	struct reg a = map_cast(map_load(map, call->operands[0]->view, dtype), LT_F64);
	struct reg b = map_cast(map_load(map, call->operands[1]->view, dtype), LT_F64);
	struct reg size =
		MINIMUM(ABS(a), map_real(map, dtype == LT_F16 ? 0x1p16 : 0x1p128, LT_F64));
	struct reg step = MAXIMUM(MUL(size, map_real(map, half_gap * (1 + half_gap), LT_F64)),
				  map_real(map, dtype == LT_F16 ? 0x1p-24 : 0x1p-133, LT_F64));
	struct reg next = ADD(COPYSIGN(size, a), MUL(SIGN(SUB(b, a)), step));

	return WHERE(EQ(a, b), b, WHERE(a, COPYSIGN(next, a), next));
}

static bool is_weak_two(const struct view *view)
{
	return view_is_weak(view) && (is_float(view->dtype) ? view->storage->scalar.f == 2 :
							      view->storage->scalar.u == 2);
}

/* Returns the row that does the work, which is not always the one that was called. */
static enum opcode working_opcode(const struct call *call, lt_dtype common)
{
	switch (call->opcode) {
	case OP_NEG:
	case OP_INVERSE:
	case OP_BITWISE_NOT:
		return common == LT_BOOL ? OP_LOGICAL_NOT : call->opcode;
	case OP_POW:
		return is_weak_two(call->operands[1]->view) ? OP_SQUARE : OP_POW;
	default:
		return call->opcode;
	}
}

static struct reg express(struct map *map, const struct call *call,
			  const struct signature *signature)
{
	const struct dtype_rule *rule = &rules[call->opcode];
	enum opcode opcode = working_opcode(call, signature->common);
	lt_dtype compute = compute_dtype(signature->common);
	struct reg operands[MAX_ARITY];

	map_start(map, call->op);
	if (call->compose)
		return map_cast(call->compose(map, call, signature->common), signature->result);
	if (opcode == OP_NEXTAFTER && compute != signature->common)
		return map_cast(next_half(call, map, signature->common), signature->result);
	for (int i = 0; rule->gives_bool && i < call->arity; i++)
		if (is_out_of_range(call->operands[i]->view, signature->common))
			return map_cast(compare_out_of_range(map, call, i), LT_BOOL);
	for (int i = 0; i < opcode_arity(opcode); i++) {
		const struct view *view = call->operands[i]->view;
		/*
		 * Arithmetic on half types sees a weak scalar at f32's precision; a comparison
		 * rounds it.
		 */
		lt_dtype as = view_is_weak(view) && !rule->gives_bool ? compute : signature->common;

		operands[i] = map_cast(map_load(map, view, is_condition(opcode, i) ? LT_BOOL : as),
				       compute);
	}
	return map_cast(map_apply(opcode, operands), signature->result);
}

/*
 * Allocates the result. Its axes lie in memory as those of the first operand that has its whole
 * shape.
 */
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

/*
 * An op on weak scalars alone gives a weak scalar, so that it neither loses precision nor widens
 * the tensor that it meets next.
 */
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

/*
 * Returns true for the commonest call: floats with nothing to promote, broadcast, convert, move or
 * record.
 */
static bool is_plain(const struct call *call)
{
	const struct dtype_rule *rule = &rules[call->opcode];
	const struct view *first = NULL;

	if (call->compose || rule->conditions || rule->gives_bool ||
	    !(rule->kinds & KIND_SET(KIND_FLOAT)))
		return false;
	for (int i = 0; i < call->arity; i++) {
		const lt_tensor *x = call->operands[i];

		if (!x || x == LT_NONE || x->quantized)
			return false;
		if (!first)
			first = x->view;
		else if (x->view->dtype != first->dtype ||
			 x->view->storage->device != first->storage->device ||
			 !shape_equal(&x->view->shape, &first->shape))
			return false;
	}
	return first && (first->dtype == LT_F32 || first->dtype == LT_F64) &&
	       !view_is_weak(first) && view_is_contiguous(first) &&
	       !tape_follows(call->operands, call->arity);
}

/*
 * Builds a plain call's command directly. On a few elements, the general path takes longer to build
 * that command than to run it.
 */
static lt_tensor *run_plain(const struct call *call)
{
	const struct view *first = call->operands[0]->view;
	struct program program;
	struct command command;

	command.kind = COMMAND_MAP;
	command.op = call->op;
	command.program = &program;
	command.input_count = program.results[0] = call->arity;
	for (int i = 0; i < call->arity; i++) {
		command.in[i] = call->operands[i]->view;
		program.code[i] = (struct instruction){ OP_LOAD, first->dtype, { i } };
	}
	program.code[call->arity] = (struct instruction){
		call->opcode, first->dtype, { 0, call->arity > 1, call->arity > 2 ? 2 : 0 }
	};
	program.length = call->arity + 1;
	return submit_into(new_result(first->storage->device, &first->shape, first->dtype, NULL),
			   &command);
}

static lt_tensor *run_general(const struct call *call)
{
	const lt_tensor *const *operands = call->operands;
	struct signature signature = { 0 };
	lt_tensor *result;
	struct map map;

	if (infer(call, &signature))
		return NULL;
	if (signature.all_weak)
		return make_weak(express(&map, call, &signature), &signature);
	result = map_into(make_room(call, &signature), express(&map, call, &signature));
	if (!tape_follows(operands, call->arity))
		return result;
	return record_elementwise(call->op, result, working_opcode(call, signature.common),
				  rules[call->opcode].conditions, operands);
}

lt_tensor *elementwise(const struct call *call)
{
	return is_plain(call) ? run_plain(call) : run_general(call);
}

/*
 * Returns true if a recorded op can write straight to `out`, since its gradients need none of the
 * values that the write destroys. If they need the result, `out` must be all of its storage: a
 * write to another part would otherwise spoil the saved value. And the tape must keep the storage
 * itself, not a copy from before the write or a place in a stretch.
 */
static bool can_write_directly(const lt_tensor *out, const struct call *call,
			       const struct signature *signature)
{
	const struct storage *storage = out->view->storage;
	enum opcode opcode = working_opcode(call, signature->common);
	int needs = 0;

	if (call->compose || out->view->dtype != signature->result || !is_float(signature->result))
		return false;
	for (int i = 0; i < opcode_arity(opcode); i++)
		if (variable_of(call->operands[i]) && elementwise_needs(opcode, i) > 0)
			needs |= elementwise_needs(opcode, i);
	for (int i = 0; i < call->arity; i++)
		if (call->operands[i]->view->storage == storage &&
		    (call->operands[i] != out || needs >> i & 1))
			return false;
	return !(needs >> RESULT_SLOT & 1) ||
	       (view_bytes(out->view) == storage->bytes && !storage_may_change_unseen(storage) &&
		!thread_stretch);
}

/* The op is recorded first, so that an error leaves `out` unchanged. */
static lt_status write_directly(lt_tensor *out, const struct call *call,
				const struct signature *signature)
{
	lt_tensor *future;
	lt_status status;
	struct map map;

	TRY(check_recorded_write(call->op, out));
	future = record_elementwise(call->op, tensor_new(out->view),
				    working_opcode(call, signature->common),
				    rules[call->opcode].conditions, call->operands);
	status = future ? map_store(express(&map, call, signature), out->view) : failed();
	if (!status)
		record_write(out, future);
	lt_release(future);
	return status;
}

/*
 * Runs a recorded op that writes to `out`, where the tape needs the old values. The op runs out of
 * place, on copies of the operands that the write will destroy.
 */
static lt_status write_recorded(lt_tensor *out, struct call call)
{
	lt_scope scope = op_scope_open(call.op);
	lt_tensor *result;
	lt_status status;

	for (int i = 0; i < call.arity; i++)
		if (call.operands[i]->view->storage == out->view->storage)
			call.operands[i] = lt_clone(call.operands[i]);
	result = elementwise(&call);
	status = result ? overwrite(call.op, out, result) : failed();
	lt_scope_close(scope);
	return status;
}

lt_status check_target(const char *op, const char *name, const lt_tensor *out,
		       const lt_shape *shape, lt_dtype dtype)
{
	TRY(WITH_ARG_NAMES(name, check_writable(op, out->view)));
	if (!shape_equal(shape, &out->view->shape))
		return fail(LT_ERR_SHAPE, op, "the result is %s, and the target %s",
			    SHAPE_TEXT(shape), SHAPE_TEXT(&out->view->shape));
	if (dtypes[dtype].kind > dtypes[out->view->dtype].kind)
		return fail(LT_ERR_DTYPE, op, "the result is %s, and the target %s",
			    dtypes[dtype].name, dtypes[out->view->dtype].name);
	return LT_OK;
}

lt_status elementwise_into(lt_tensor *out, const struct call *call)
{
	const lt_tensor *all[] = { out, call->operands[0], call->operands[1], call->operands[2] };
	bool in_place = out == call->operands[0];
	struct signature signature;
	struct map map;

	if (infer(call, &signature) || INVALID_ARG(call->op, out) ||
	    WITH_ARG_NAMES(in_place ? operand_names(call) : names_of(call)->with_out,
			   check_target(call->op, in_place ? "a" : "out", out, &signature.shape,
					signature.result)) ||
	    !common_device(call->op, all, 1 + call->arity))
		return failed();
	if (tape_follows(all, 1 + call->arity))
		return can_write_directly(out, call, &signature) ?
			       write_directly(out, call, &signature) :
			       write_recorded(out, *call);
	return map_store(express(&map, call, &signature), out->view);
}
