/* SPDX-License-Identifier: MIT */
/* Converting a number or an array to the Tensor that an op takes as an operand. */
#include "arguments.h"

static lt_tensor *weak_integer(PyObject *object)
{
	int overflow;
	int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
	uint64_t large;

	if (!overflow)
		return lt_int(value);
	large = PyLong_AsUnsignedLongLong(object);
	if (!PyErr_Occurred())
		return lt_uint(large);
	PyErr_SetString(PyExc_OverflowError, "an int operand must fit 64 bits (pass a float)");
	return NULL;
}

static PyObject *as_weak_scalar(PyObject *object)
{
	lt_tensor *weak;

	if (PyFloat_Check(object))
		return box(lt_float(PyFloat_AsDouble(object)));
	if (PyBool_Check(object))
		return box(lt_bool(object == Py_True));
	if (!PyLong_Check(object))
		return NOT_IMPLEMENTED;
	weak = weak_integer(object);
	return PyErr_Occurred() ? NULL : box(weak);
}

bool is_foreign_scalar(PyObject *object)
{
	return PyObject_CheckBuffer(object) && !PyObject_HasAttrString(object, "__len__") &&
	       PyObject_HasAttrString(object, "item");
}

PyObject *as_operand(PyObject *object)
{
	PyObject *number, *operand;

	if (is_tensor(object))
		return Py_NewRef(object);
	if (PyLong_CheckExact(object) || PyFloat_Check(object) || !PyObject_CheckBuffer(object))
		return as_weak_scalar(object);
	if (!is_foreign_scalar(object))
		return from_buffer(object, true);
	number = check_numpy_dtype(object) ? NULL : PyObject_CallMethod(object, "item", NULL);
	operand = number ? as_weak_scalar(number) : NULL;
	Py_XDECREF(number);
	return operand;
}
