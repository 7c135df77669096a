/* SPDX-License-Identifier: MIT */
/* Raising the library's errors as exceptions. _errors.py words them with Python's names. */
#include "module.h"

static PyObject *exception_for(lt_status status)
{
	switch (status) {
	case LT_ERR_ARGUMENT:
	case LT_ERR_SHAPE:
	case LT_ERR_LIMIT:
	case LT_ERR_FORMAT:
		return PyExc_ValueError;
	case LT_ERR_DTYPE:
		return PyExc_TypeError;
	case LT_ERR_INDEX:
		return PyExc_IndexError;
	case LT_ERR_MEMORY:
		return PyExc_MemoryError;
	case LT_ERR_SYSTEM:
		return PyExc_OSError;
	case LT_ERR_TIMEOUT:
		return PyExc_TimeoutError;
	default:
		return PyExc_RuntimeError;
	}
}

static PyObject *decode(const char *text, size_t bytes)
{
	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)bytes, "backslashreplace");
}

PyObject *new_exception(lt_status status, const char *message)
{
	return PyObject_CallFunction(exception_for(status), "N", decode(message, strlen(message)));
}

/* Returns the error's text as a tuple in which plain text and names alternate, text first. */
static PyObject *pieces_of(const lt_error *error)
{
	size_t count = 2 * error->name_count + 1, start = 0;
	PyObject *pieces = PyTuple_New((Py_ssize_t)count);

	for (size_t i = 0; pieces && i < count; i++) {
		const lt_error_name *name = &error->names[i / 2];
		size_t end = i + 1 == count ? strlen(error->text) :
					      name->offset + (i % 2 ? name->length : 0);
		PyObject *piece = decode(error->text + start, end - start);

		if (!piece || PyTuple_SetItem(pieces, (Py_ssize_t)i, piece))
			Py_CLEAR(pieces);
		start = end;
	}
	return pieces;
}

/* Takes over `parts`, which are the arguments of _errors.make_exception(), or NULL. */
static PyObject *raise_from_parts(PyObject *parts)
{
	PyObject *exception =
		parts ? PyObject_CallMethod(errors_module, "make_exception", "N", parts) : NULL;

	if (exception)
		PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
	Py_XDECREF(exception);
	return NULL;
}

PyObject *raise_error_as(PyObject *type)
{
	const lt_error *error = lt_last_error();
	PyObject *parts = NULL;

	/* An exception that is set already came from a signal's handler, which so ended a wait. */
	if (!PyErr_Occurred()) {
		note_obstacle("it catches an op's error");
		parts = Py_BuildValue("OsNsiis", type, error->function, pieces_of(error),
				      error->arguments, error->status, error->error_number,
				      error->reported_by);
	}
	lt_error_clear();
	return raise_from_parts(parts);
}

PyObject *raise_error(void)
{
	return raise_error_as(exception_for(lt_error_status()));
}

PyObject *raise_in(PyObject *type, const char *op, const char *format, ...)
{
	va_list arguments;
	PyObject *text;

	PyErr_Clear();
	va_start(arguments, format);
	text = PyUnicode_FromFormatV(format, arguments);
	va_end(arguments);
	return raise_from_parts(Py_BuildValue("Os(N)", type, op, text));
}

int wrong_type(const char *op, const char *wanted, PyObject *given)
{
	PyObject *name = PyType_GetName(Py_TYPE(given));

	if (name)
		raise_in(PyExc_TypeError, op, "expected %s, not %U", wanted, name);
	Py_XDECREF(name);
	return -1;
}

PyObject *name_exception(const char *function)
{
	PyObject *type, *exception, *traceback, *result;

	/* No Python code may run for other exceptions, or it would take a signal's pending call. */
	PyErr_Fetch(&type, &exception, &traceback);
	if (!exception || !PyObject_HasAttrString(exception, "_libtensor_parts")) {
		PyErr_Restore(type, exception, traceback);
		return NULL;
	}
	result = PyObject_CallMethod(errors_module, "rename", "OOs", exception,
				     traceback ?: Py_None, function);
	if (result)
		PyErr_Restore(Py_NewRef(type), Py_NewRef(exception), Py_XNewRef(traceback));
	Py_XDECREF(result);
	Py_DECREF(type);
	Py_DECREF(exception);
	Py_XDECREF(traceback);
	return NULL;
}
