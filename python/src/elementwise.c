/* SPDX-License-Identifier: MIT */
/* Calling an elementwise op, whether as a function, as a method or as an operator. */
#include "arguments.h"
#include "gil.h"
#include "parameters.h"
#include "uses.h"

#define MAX_ARITY 3

/*
 * An op with at most this many results keeps the GIL: taking it back could cost more than the op.
 */
#define SMALL_RESULT (1 << 14)

struct op {
	const char *name;
	int arity;
	const struct function *function;
	lt_tensor *(*make)(lt_tensor *const *x);
	lt_status (*update)(lt_tensor *const *x);
	lt_status (*write)(lt_tensor *out, lt_tensor *const *x);
};

/* Whether the op can keep the GIL. The product of the operands' sizes bounds the result's size. */
static bool is_quick(lt_tensor *const *x, int arity)
{
	int64_t bound = 1;

	for (int i = 0; i < arity; i++) {
		int64_t count = lt_numel(x[i]);

		if (count > SMALL_RESULT || may_wait(x[i]))
			return false;
		bound *= count;
	}
	return bound <= SMALL_RESULT;
}

static PyObject *compute(const struct op *op, lt_tensor *const *x, PyObject *out, bool in_place)
{
	PyThreadState *thread = is_quick(x, op->arity) && !(out && may_wait(unbox(out))) ?
					NULL :
					PyEval_SaveThread();
	lt_tensor *result = NULL;
	lt_status status = LT_OK;

	if (!out)
		result = op->make(x);
	else
		status = in_place ? op->update(x) : op->write(unbox(out), x);
	if (thread)
		PyEval_RestoreThread(thread);
	if (!out)
		return box(result);
	return status ? raise_error() : Py_NewRef(out);
}

/* If the op will change the history of `out`, this claims that tensor, as uses.h describes. */
static int claim_target(const char *name, PyObject *const *tensors, int count, PyObject *out)
{
	bool changes = false;
	int own_uses = 0;

	for (int i = 0; i < count; i++) {
		own_uses += tensors[i] == out;
		changes = changes || is_recorded(tensors[i]);
	}
	return changes ? begin_change(name, out, own_uses) : 0;
}

/*
 * Runs the op on Tensors. It writes to `out`, or makes a new result if that is NULL. With
 * `in_place`, `out` is the first operand.
 */
static PyObject *run(const struct op *op, PyObject *const *operands, PyObject *out, bool in_place)
{
	PyObject *tensors[MAX_ARITY + 1], *result = NULL;
	lt_tensor *x[MAX_ARITY + 1] = { NULL };
	int count = op->arity + (out != NULL), used;

	for (used = 0; used < count; used++) {
		tensors[used] = used < op->arity ? operands[used] : out;
		if (begin_use(op->name, tensors[used]))
			break;
		x[used] = unbox(tensors[used]);
	}
	if (used == count && !(out && claim_target(op->name, tensors, count, out)))
		result = compute(op, x, out, in_place);
	while (used--)
		end_use(tensors[used]);
	return result;
}

/* An op on numbers alone gives a weak scalar, which Python must not see. This takes it over. */
static PyObject *made_strong(PyObject *result)
{
	lt_dtype dtype = lt_dtype_of(unbox(result));
	lt_tensor *strong;

	WITHOUT_GIL_IF(may_wait(unbox(result)),
		       strong = lt_cast(unbox(result), dtype == LT_F64 ? LT_F32 : dtype));
	Py_DECREF(result);
	return box(strong);
}

/*
 * Converts the operands and runs the op. If one cannot be converted, it is put in *foreign, and the
 * result is NotImplemented.
 */
static PyObject *apply(const struct op *op, PyObject *const *objects, PyObject *out, bool in_place,
		       PyObject **foreign)
{
	PyObject *operands[MAX_ARITY], *result = NULL;
	bool all_weak = !out;
	int count;

	for (count = 0; count < op->arity; count++) {
		*foreign = objects[count];
		result = operands[count] =
			is_tensor(*foreign) ? Py_NewRef(*foreign) : as_operand(*foreign);
		if (!result || result == Py_NotImplemented)
			break;
		all_weak = all_weak && result != *foreign && !PySequence_Check(*foreign);
	}
	if (count == op->arity) {
		result = run(op, operands, out, in_place);
		if (result && all_weak)
			result = made_strong(result);
	}
	while (count--)
		Py_DECREF(operands[count]);
	return result;
}

/* With `in_place`, `out` is the first operand. Otherwise it is the keyword, and may be None. */
static PyObject *call(const struct op *op, PyObject *const *objects, PyObject *out, bool in_place)
{
	PyObject *result, *foreign = NULL;

	if (out == Py_None && !in_place) {
		out = NULL;
	} else if (!is_tensor(out)) {
		wrong_type(op->name, "a Tensor to write to", out);
		return NULL;
	}
	/* One Tensor or two, which is the commonest call, needs no conversion. */
	if (is_tensor(objects[op->arity - 1]) && is_tensor(objects[0]) && op->arity <= 2)
		return run(op, objects, out, in_place);
	result = apply(op, objects, out, in_place, &foreign);
	if (result != Py_NotImplemented)
		return result;
	Py_DECREF(result);
	wrong_type(op->name, "a Tensor or a number", foreign);
	return NULL;
}

static PyObject *operate(const struct op *op, PyObject *a, PyObject *b, bool in_place)
{
	PyObject *operands[MAX_ARITY] = { a, b }, *foreign;

	if (op->arity > 2) /* no operator has more than two operands */
		__builtin_unreachable();
	if (likely(is_tensor(a) && is_tensor(b)))
		return run(op, operands, in_place ? a : NULL, in_place) ?: name_exception(op->name);
	/* A ComplexTensor has the reflected operators for this, and Python's complex does not. */
	if (!in_place && (PyComplex_Check(a) || PyComplex_Check(b)))
		return try_complex(op->name, operands, 2);
	return apply(op, operands, in_place ? a : NULL, in_place, &foreign) ?:
		       name_exception(op->name);
}

#include "elementwise_rows.inc"

static PyObject *power(PyObject *a, PyObject *b, PyObject *modulus)
{
	return modulus == Py_None ? operate(&pow_op, a, b, false) : NOT_IMPLEMENTED;
}

static PyObject *power_in_place(PyObject *a, PyObject *b, PyObject *modulus)
{
	return modulus == Py_None ? operate(&pow_op, a, b, true) : NOT_IMPLEMENTED;
}

static PyObject *compare(PyObject *a, PyObject *b, int how)
{
	static const struct op *const ops[] = {
		[Py_LT] = &lt_op, [Py_LE] = &le_op, [Py_EQ] = &eq_op,
		[Py_NE] = &ne_op, [Py_GT] = &gt_op, [Py_GE] = &ge_op,
	};

	return operate(ops[how], a, b, false);
}

const PyType_Slot operator_slots[] = {
	OPERATOR_SLOTS,
	{ Py_nb_power, power },
	{ Py_nb_inplace_power, power_in_place },
	{ Py_tp_richcompare, compare },
	{ 0 },
};
