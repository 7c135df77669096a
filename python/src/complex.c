/* SPDX-License-Identifier: MIT */
/* Handing the calls that have a complex argument over to Python. */
#include "module.h"

static PyObject *call_on_parts(const char *function, PyObject *const *objects, Py_ssize_t count)
{
	PyObject *module = PyImport_ImportModule("libtensor._complex_ops");
	PyObject *arguments = module ? PyTuple_New(count) : NULL, *result = NULL;

	for (Py_ssize_t i = 0; arguments && i < count; i++)
		PyTuple_SetItem(arguments, i, Py_NewRef(objects[i]));
	if (arguments)
		result = PyObject_CallMethod(module, "call", "sO", function, arguments);
	Py_XDECREF(arguments);
	Py_XDECREF(module);
	return result;
}

PyObject *try_complex(const char *function, PyObject *const *objects, Py_ssize_t count)
{
	PyObject *type, *exception, *traceback, *result;

	if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_TypeError))
		return name_exception(function);
	PyErr_Fetch(&type, &exception, &traceback);
	result = call_on_parts(function, objects, count);
	if (result == Py_NotImplemented && type) {
		Py_DECREF(result);
		PyErr_Restore(type, exception, traceback);
		return name_exception(function);
	}
	Py_XDECREF(type);
	Py_XDECREF(exception);
	Py_XDECREF(traceback);
	return result;
}
