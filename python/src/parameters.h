/* SPDX-License-Identifier: MIT */
/* Keywords and defaults, for the functions that tools/bindings.py generates. */
#ifndef LT_PYTHON_PARAMETERS_H
#define LT_PYTHON_PARAMETERS_H

#include "module.h"

struct parameter {
	PyObject *name;
	PyObject *default_value; /* NULL if the argument is required */
};

struct function {
	PyMethodDef definition;
	PyMethodDef method; /* has no name unless the function is also a method of Tensor */
	bool is_public;
	int count;	     /* of the parameters */
	int positional_only; /* how many of them cannot be given by name */
	int positional;	     /* how many of them can be given by position */
	/* add_functions() fills in the rest from _table.py. */
	struct parameter *parameters;
};

/* Each of these lists ends with NULL. functions.c and elementwise.c define them. */
extern struct function *const table_functions[], *const elementwise_functions[];

/* Adds each function of the list to the module, and each method to Tensor. */
int add_functions(PyObject *module, struct function *const *functions);

bool bind_keywords(const struct function *function, PyObject *const *objects, Py_ssize_t count,
		   PyObject *keywords, PyObject **bound, Py_ssize_t first);

/*
 * Makes *objects point to one borrowed argument for each parameter, in order, which it may put in
 * `room`. `self` is the first argument if it is a Tensor, and otherwise it is the module. If the
 * call does not fit the parameters, this raises TypeError and returns false.
 */
static inline bool bind_arguments(const struct function *function, PyObject *self,
				  PyObject *const **objects, Py_ssize_t count, PyObject *keywords,
				  PyObject **room)
{
	PyObject *const *given = *objects;
	bool is_method = is_tensor(self);

	if (!is_method && !keywords && count == function->count && count == function->positional)
		return true;
	*objects = room;
	room[0] = self;
	return bind_keywords(function, given, count, keywords, room, is_method);
}

#endif
