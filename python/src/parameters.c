/* SPDX-License-Identifier: MIT */
/*
 * Matching a call's arguments to a function's parameters, and adding the functions to the module.
 */
#include "parameters.h"

/* Returns the position of the parameter that can be given by that name, or -1. */
static int find_parameter(const struct function *function, PyObject *name)
{
	/* Python interns the names that are written in code, so their addresses usually match. */
	for (int i = function->positional_only; i < function->count; i++)
		if (function->parameters[i].name == name)
			return i;
	for (int i = function->positional_only; i < function->count; i++)
		if (!PyUnicode_Compare(function->parameters[i].name, name))
			return i;
	return -1;
}

static bool refuse(const struct function *function, const char *problem, PyObject *name)
{
	PyErr_Format(PyExc_TypeError, "%s: `%U` %s", function->definition.ml_name, name, problem);
	return false;
}

/* Returns the position of the parameter for which a keyword stands, or -1 with an exception. */
static int find_keyword(const struct function *function, PyObject *name)
{
	int position = find_parameter(function, name);
	PyObject *meaning = position < 0 ? PyDict_GetItem(function->aliases, name) : NULL;

	if (meaning)
		position = find_parameter(function, meaning);
	if (position < 0 && meaning)
		PyErr_Format(PyExc_TypeError, "%s: %U", function->definition.ml_name, meaning);
	else if (position < 0)
		refuse(function, "is not one of its keywords", name);
	return position;
}

bool bind_keywords(const struct function *function, PyObject *const *objects, Py_ssize_t count,
		   PyObject *keywords, PyObject **bound, Py_ssize_t first)
{
	Py_ssize_t filled = first + count;
	uint64_t named = 0;

	if (filled > function->positional) {
		PyErr_Format(PyExc_TypeError,
			     "%s: expected at most %d positional arguments, not %zd",
			     function->definition.ml_name, function->positional, filled);
		return false;
	}
	for (Py_ssize_t i = first; i < function->count; i++)
		bound[i] = i < filled ? objects[i - first] : function->parameters[i].default_value;
	for (Py_ssize_t i = 0; keywords && i < Py_SIZE(keywords); i++) {
		PyObject *name = PyTuple_GetItem(keywords, i);
		int position = find_keyword(function, name);

		if (position < 0)
			return false;
		if (named >> position & 1)
			return refuse(function, "is given under two names", name);
		named |= UINT64_C(1) << position;
		if (position < filled)
			return refuse(function, "is given both by position and by name", name);
		bound[position] = objects[count + i];
	}
	for (Py_ssize_t i = filled; i < function->count; i++)
		if (!bound[i])
			return refuse(function, "is missing", function->parameters[i].name);
	return true;
}

/* The names, the defaults and the aliases are references that are borrowed from `table`. */
static int read_parameters(struct function *function, PyObject *table)
{
	PyObject *entry = PyMapping_GetItemString(table, function->definition.ml_name);
	PyObject *pairs, *names_for_errors;
	bool is_read = entry && PyArg_UnpackTuple(entry, "row", 3, 3, &pairs, &names_for_errors,
						  &function->aliases);

	for (int i = 0; is_read && i < function->count; i++) {
		struct parameter *parameter = &function->parameters[i];
		PyObject *pair = PyTuple_GetItem(pairs, i);

		is_read = pair && PyArg_UnpackTuple(pair, "parameter", 1, 2, &parameter->name,
						    &parameter->default_value);
	}
	Py_XDECREF(entry);
	return is_read ? 0 : -1;
}

/* Sets an attribute, and takes over the reference to `value`, which may be NULL after a failure. */
static int set_attribute(void *owner, const char *name, PyObject *value)
{
	int status = value ? PyObject_SetAttrString(owner, name, value) : -1;

	Py_XDECREF(value);
	return status;
}

static int add_function(PyObject *module, struct function *function)
{
	const char *name = function->definition.ml_name;
	/* help() and pickle look for a function in the module that its __module__ names. */
	PyObject *home = PyModule_GetNameObject(function->is_public ? package : module);
	int status = home ? set_attribute(module, name,
					  PyCFunction_NewEx(&function->definition, module, home)) :
			    -1;

	Py_XDECREF(home);
	if (status || !function->method.ml_name)
		return status;
	return set_attribute(tensor_type, name, PyDescr_NewMethod(tensor_type, &function->method));
}

int add_functions(PyObject *module, struct function *const *functions)
{
	PyObject *source = PyImport_ImportModule("libtensor._table");
	PyObject *table = source ? PyObject_GetAttrString(source, "FUNCTIONS") : NULL;
	int status = table ? 0 : -1;

	for (; !status && *functions; functions++)
		status = read_parameters(*functions, table) || add_function(module, *functions);
	/* `table` is never released, because the functions borrow from it for good. */
	Py_XDECREF(source);
	return status;
}
