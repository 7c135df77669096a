/* SPDX-License-Identifier: MIT */
/* Each row of the op table as a function, an in-place function, two methods, and an operator. */
#include "arguments.h"
#include "debts.h"
#include "uses.h"

#define MAX_ARITY 3

/* A result of at most this many elements takes less time than it may take to get the GIL back. */
#define SMALL_RESULT (1 << 14)

struct row {
	const char *name;
	int arity;
	lt_tensor *(*make)(lt_tensor *const *x);
	lt_status (*update)(lt_tensor *const *x);
	lt_status (*write)(lt_tensor *out, lt_tensor *const *x);
};

#define OPERANDS_1 x[0]
#define OPERANDS_2 OPERANDS_1, x[1]
#define OPERANDS_3 OPERANDS_2, x[2]

#define INTERNAL_OP(...)
#define OP(name, NAME, arity, ...)                                                       \
	static lt_tensor *make_##name(lt_tensor *const *x)                               \
	{                                                                                \
		return lt_##name(OPERANDS_##arity);                                      \
	}                                                                                \
	static lt_status update_##name(lt_tensor *const *x)                              \
	{                                                                                \
		return lt_##name##_(OPERANDS_##arity);                                   \
	}                                                                                \
	static lt_status write_##name(lt_tensor *out, lt_tensor *const *x)               \
	{                                                                                \
		return lt_##name##_into(out, OPERANDS_##arity);                          \
	}                                                                                \
	static const struct row name##_row = { #name, arity, make_##name, update_##name, \
					       write_##name };
#include "command/ops.def"

/* The result has no more elements than the operands' counts multiplied. */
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

static PyObject *compute(const struct row *row, lt_tensor *const *x, PyObject *out, bool in_place)
{
	PyThreadState *thread = is_quick(x, row->arity) && !(out && may_wait(unbox(out))) ?
					NULL :
					PyEval_SaveThread();
	lt_tensor *result = NULL;
	lt_status status = LT_OK;

	if (!out)
		result = row->make(x);
	else
		status = in_place ? row->update(x) : row->write(unbox(out), x);
	if (thread)
		PyEval_RestoreThread(thread);
	if (!out)
		return box(result);
	return status ? raise_error() : Py_NewRef(out);
}

static int claim_target(const char *op, PyObject *const *tensors, int count, PyObject *out)
{
	bool changes = false;
	int own_uses = 0;

	for (int i = 0; i < count; i++) {
		own_uses += tensors[i] == out;
		changes = changes || is_recorded(tensors[i]);
	}
	return changes ? begin_change(op, out, own_uses) : 0;
}

/* `out` is NULL for a new result, or a Tensor; with `in_place` it is the first operand. */
static PyObject *run(const struct row *row, PyObject *const *operands, PyObject *out, bool in_place)
{
	PyObject *tensors[MAX_ARITY + 1], *result = NULL;
	lt_tensor *x[MAX_ARITY + 1] = { NULL };
	int count = row->arity + (out != NULL), used;

	for (used = 0; used < count; used++) {
		tensors[used] = used < row->arity ? operands[used] : out;
		if (begin_use(row->name, tensors[used]))
			break;
		x[used] = unbox(tensors[used]);
	}
	if (used == count && !(out && claim_target(row->name, tensors, count, out)))
		result = compute(row, x, out, in_place);
	while (used--)
		end_use(tensors[used]);
	return result;
}

/* Takes `result` over. Numbers alone give a weak scalar, which no Tensor may be. */
static PyObject *made_strong(PyObject *result)
{
	lt_dtype dtype = lt_dtype_of(unbox(result));
	lt_tensor *strong;

	WITHOUT_GIL_IF(may_wait(unbox(result)),
		       strong = lt_cast(unbox(result), dtype == LT_F64 ? LT_F32 : dtype));
	Py_DECREF(result);
	return box(strong);
}

/* NotImplemented if an operand has a foreign type, and *foreign is then that one. */
static PyObject *apply(const struct row *row, PyObject *const *objects, PyObject *out,
		       bool in_place, PyObject **foreign)
{
	PyObject *operands[MAX_ARITY], *result = NULL;
	bool all_weak = !out;
	int count;

	for (count = 0; count < row->arity; count++) {
		*foreign = objects[count];
		result = operands[count] = as_operand(*foreign);
		if (!result || result == Py_NotImplemented)
			break;
		all_weak = all_weak && result != *foreign && !PySequence_Check(*foreign);
	}
	if (count == row->arity) {
		result = run(row, operands, out, in_place);
		if (result && all_weak)
			result = made_strong(result);
	}
	while (count--)
		Py_DECREF(operands[count]);
	return result;
}

static PyObject *call(const struct row *row, PyObject *const *objects, Py_ssize_t count,
		      PyObject *out, bool in_place)
{
	PyObject *result, *foreign = NULL;

	if (count != row->arity)
		return PyErr_Format(PyExc_TypeError, "%s: expected %d operands, not %zd", row->name,
				    row->arity, count);
	if (out && !is_tensor(out)) {
		wrong_type(row->name, "a Tensor to write to", out);
		return NULL;
	}
	result = apply(row, objects, out, in_place, &foreign);
	if (result != Py_NotImplemented)
		return result;
	Py_DECREF(result);
	wrong_type(row->name, "a Tensor or a number", foreign);
	return NULL;
}

static PyObject *call_function(const struct row *row, PyObject *const *objects, Py_ssize_t count,
			       PyObject *keywords)
{
	Py_ssize_t named = keywords ? PyTuple_Size(keywords) : 0;

	if (named > 1 ||
	    (named && PyUnicode_CompareWithASCIIString(PyTuple_GetItem(keywords, 0), "out")))
		return PyErr_Format(PyExc_TypeError, "%s: the only keyword is `out`", row->name);
	return call(row, objects, count, named && objects[count] != Py_None ? objects[count] : NULL,
		    false);
}

static PyObject *call_method(const struct row *row, PyObject *self, PyObject *const *others,
			     Py_ssize_t count, bool in_place)
{
	PyObject *objects[MAX_ARITY] = { self };

	for (Py_ssize_t i = 0; i < count && i + 1 < MAX_ARITY; i++)
		objects[i + 1] = others[i];
	return call(row, objects, count + 1, in_place ? self : NULL, in_place);
}

#define PARAMETERS PyObject *self, PyObject *const *objects, Py_ssize_t count
#define INTERNAL_OP(...)
#define OP(name, ...)                                                                      \
	static PyObject *name##_function(PARAMETERS, PyObject *keywords)                   \
	{                                                                                  \
		return call_function(&name##_row, objects, count, keywords);               \
	}                                                                                  \
	static PyObject *name##_in_place_function(PARAMETERS)                              \
	{                                                                                  \
		return call(&name##_row, objects, count, count ? objects[0] : NULL, true); \
	}                                                                                  \
	static PyObject *name##_method(PARAMETERS)                                         \
	{                                                                                  \
		return call_method(&name##_row, self, objects, count, false);              \
	}                                                                                  \
	static PyObject *name##_in_place_method(PARAMETERS)                                \
	{                                                                                  \
		return call_method(&name##_row, self, objects, count, true);               \
	}
#include "command/ops.def"

#define OTHERS_1 ""
#define OTHERS_2 ", b"
#define OTHERS_3 ", b, c"
#define DEFINE(name, function, flags, parameters, summary)    \
	{ name, AS_METHOD(function), METH_FASTCALL | (flags), \
	  name "(" parameters ")\n--\n\n" summary },

static PyMethodDef functions[] = {
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, rule, formula, gradients, bound, meaning)                         \
	DEFINE(#name, name##_function, METH_KEYWORDS, "a" OTHERS_##arity ", /, *, out=None",    \
	       "Elementwise: " meaning ". Operands broadcast and promote, and may be numbers.") \
	DEFINE(#name "_", name##_in_place_function, 0, "a" OTHERS_##arity ", /",                \
	       "In place of `a`, which it returns: " meaning ".")
#include "command/ops.def"
};

static PyMethodDef methods[] = {
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, rule, formula, gradients, bound, meaning)            \
	DEFINE(#name, name##_method, 0, "$self" OTHERS_##arity ", /",              \
	       "With `a` as this tensor: " meaning ".")                            \
	DEFINE(#name "_", name##_in_place_method, 0, "$self" OTHERS_##arity ", /", \
	       "In place of this tensor, `a`: " meaning ".")
#include "command/ops.def"
};

static PyObject *operate(const struct row *row, PyObject *a, PyObject *b, bool in_place)
{
	PyObject *operands[MAX_ARITY] = { a, b }, *foreign;

	if (row->arity > 2) /* no operator has more */
		__builtin_unreachable();
	if (likely(is_tensor(a) && is_tensor(b)))
		return run(row, operands, in_place ? a : NULL, in_place);
	return apply(row, operands, in_place ? a : NULL, in_place, &foreign);
}

/* clang-format off */
#define BINARY_OPERATORS(X)                                                            \
	X(add, add) X(subtract, sub) X(multiply, mul) X(true_divide, div)              \
	X(floor_divide, floor_divide) X(remainder, remainder)                          \
	X(and, bitwise_and) X(or, bitwise_or) X(xor, bitwise_xor)                      \
	X(lshift, left_shift) X(rshift, right_shift)
#define UNARY_OPERATORS(X) X(negative, neg) X(positive, positive) X(absolute, abs) X(invert, bitwise_not)
/* clang-format on */

#define BINARY_OPERATOR(slot, name)                                         \
	static PyObject *name##_operator(PyObject *a, PyObject *b)          \
	{                                                                   \
		return operate(&name##_row, a, b, false);                   \
	}                                                                   \
	static PyObject *name##_in_place_operator(PyObject *a, PyObject *b) \
	{                                                                   \
		return operate(&name##_row, a, b, true);                    \
	}
#define UNARY_OPERATOR(slot, name)                        \
	static PyObject *name##_operator(PyObject *a)     \
	{                                                 \
		return operate(&name##_row, a, a, false); \
	}
BINARY_OPERATORS(BINARY_OPERATOR)
UNARY_OPERATORS(UNARY_OPERATOR)

static PyObject *power(PyObject *a, PyObject *b, PyObject *modulus)
{
	return modulus == Py_None ? operate(&pow_row, a, b, false) : NOT_IMPLEMENTED;
}

static PyObject *power_in_place(PyObject *a, PyObject *b, PyObject *modulus)
{
	return modulus == Py_None ? operate(&pow_row, a, b, true) : NOT_IMPLEMENTED;
}

static PyObject *compare(PyObject *a, PyObject *b, int how)
{
	static const struct row *const rows[] = {
		[Py_LT] = &lt_row, [Py_LE] = &le_row, [Py_EQ] = &eq_row,
		[Py_NE] = &ne_row, [Py_GT] = &gt_row, [Py_GE] = &ge_row,
	};

	return operate(rows[how], a, b, false);
}

#define BINARY_SLOTS(slot, name) \
	{ Py_nb_##slot, name##_operator }, { Py_nb_inplace_##slot, name##_in_place_operator },
#define UNARY_SLOT(slot, name) { Py_nb_##slot, name##_operator },

/* clang-format off */
const PyType_Slot operator_slots[] = {
	BINARY_OPERATORS(BINARY_SLOTS)
	UNARY_OPERATORS(UNARY_SLOT)
	{ Py_nb_power, power },
	{ Py_nb_inplace_power, power_in_place },
	{ Py_tp_richcompare, compare },
	{ 0 },
};
/* clang-format on */

/* The functions go in the dict `elementwise`, and call the package their home. */
int add_elementwise(PyObject *module)
{
	PyObject *dict = PyDict_New(), *home = dict ? PyModule_GetNameObject(package) : NULL;
	int status = home ? PyModule_AddObjectRef(module, "elementwise", dict) : -1;

	for (size_t i = 0; !status && i < ARRAY_SIZE(functions); i++) {
		PyObject *function = PyCFunction_NewEx(&functions[i], module, home);
		PyObject *method = function ? PyDescr_NewMethod(tensor_type, &methods[i]) : NULL;

		status =
			!method || PyDict_SetItemString(dict, functions[i].ml_name, function) ||
			PyObject_SetAttrString((PyObject *)tensor_type, methods[i].ml_name, method);
		Py_XDECREF(function);
		Py_XDECREF(method);
	}
	Py_XDECREF(dict);
	Py_XDECREF(home);
	return status;
}
