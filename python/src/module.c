/* SPDX-License-Identifier: MIT */
/* The module libtensor._core, and how the library's errors become exceptions. */
#include "module.h"

#include "deferred.h"
#include "parameters.h"
#include "signals.h"

PyObject *dtype_objects[LT_F64 + 1], *pinned_for_type, *package;
static PyObject *errors_module;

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

static PyObject *decode(const char *text)
{
	return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *new_exception(lt_status status, const char *message)
{
	return PyObject_CallFunction(exception_for(status), "N", decode(message));
}

PyObject *raise_error_as(PyObject *type)
{
	int error_number = lt_error_errno();
	PyObject *value;

	/* A signal's handler has raised it, and so ended a wait. */
	if (PyErr_Occurred()) {
		lt_error_clear();
		return NULL;
	}
	value = decode(lt_error_message());
	lt_error_clear();
	note_obstacle("it catches an op's error");
	if (value)
		value = PyObject_CallMethod(errors_module, "reword", "N", value);
	/* Given a number, OSError makes the subclass for it, such as FileNotFoundError. */
	if (value && type == PyExc_OSError)
		value = PyObject_CallFunction(type, "iN", error_number, value);
	if (value)
		PyErr_SetObject(PyExceptionInstance_Check(value) ? (PyObject *)Py_TYPE(value) :
								   type,
				value);
	Py_XDECREF(value);
	return NULL;
}

PyObject *raise_error(void)
{
	return raise_error_as(exception_for(lt_error_status()));
}

int wrong_type(const char *op, const char *wanted, PyObject *given)
{
	PyObject *name = PyType_GetName(Py_TYPE(given));

	if (name)
		PyErr_Format(PyExc_TypeError, "%s: expected %s, not %U", op, wanted, name);
	Py_XDECREF(name);
	return -1;
}

static int find_types(void)
{
	PyObject *types;

	package = PyImport_ImportModule("libtensor");
	errors_module = package ? PyImport_ImportModule("libtensor._errors") : NULL;
	types = errors_module ? PyImport_ImportModule("libtensor._types") : NULL;
	if (!types)
		return -1;
	pinned_for_type = PyObject_GetAttrString(types, "PinnedFor");
	for (int dtype = LT_BOOL; dtype <= LT_F64 && !PyErr_Occurred(); dtype++)
		dtype_objects[dtype] = PyObject_CallMethod(types, "DType", "i", dtype);
	Py_DECREF(types);
	return PyErr_Occurred() ? -1 : 0;
}

static int fill(PyObject *module)
{
	PyMethodDef *const lists[] = { nested_functions,  buffer_functions,   dlpack_functions,
				       file_functions,	  deferred_functions, completion_functions,
				       compile_functions, signal_functions };

	for (size_t i = 0; i < Py_ARRAY_LENGTH(lists); i++)
		if (PyModule_AddFunctions(module, lists[i]))
			return -1;
	return find_types() || add_tensor_type(module) || add_functions(module, table_functions) ||
	       add_functions(module, elementwise_functions) || watch_signals() ||
	       PyModule_AddIntConstant(module, "MAX_RANK", LT_MAX_RANK);
}

PyMODINIT_FUNC PyInit__core(void);

/* The library's state belongs to the process, so the module keeps none for each interpreter. */
PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "libtensor._core", .m_size = -1 };
	PyObject *module = PyModule_Create(&definition);

	if (module && fill(module))
		Py_CLEAR(module);
	return module;
}
