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
	int required;	     /* how many of them must be given, if all are given by position */
	int positional_only; /* how many of them cannot be given by name */
	int positional;	     /* how many of them can be given by position */
	/* add_functions() fills in the rest from _table.py. */
	struct parameter *parameters;
	PyObject *aliases; /* a dict, as _keywords.py describes */
};

/* Each of these lists ends with NULL. functions.c and elementwise.c define them. */
extern struct function *const table_functions[], *const elementwise_functions[];

/* Adds each function of the list to the module, and each method to Tensor. */
int add_functions(PyObject *module, struct function *const *functions);

/* The general case of bind_arguments(). The first `first` of `bound` are filled in already. */
bool bind_keywords(const struct function *function, PyObject *const *objects, Py_ssize_t count,
		   PyObject *keywords, PyObject **bound, Py_ssize_t first);

/*
 * Returns a borrowed argument for each of the function's `size` parameters: either `objects`, or
 * `bound`, which it fills in. `self` is the first argument if it is a Tensor, and otherwise it is
 * the module. If the call does not fit the parameters, this raises TypeError and returns NULL.
 * `size` is a constant, so that the loop unrolls.
 */
static inline __attribute__((always_inline)) PyObject *const *bind_arguments(
	const struct function *function, PyObject *self, PyObject *const *objects, Py_ssize_t count,
	PyObject *keywords, PyObject **bound, int size)
{
	Py_ssize_t first = is_tensor(self), filled = first + count;

	bound[0] = self;
	if (keywords || filled < function->required || filled > function->positional)
		return bind_keywords(function, objects, count, keywords, bound, first) ? bound :
											 NULL;
	if (size && count == size)
		return objects;
#pragma GCC unroll 12
	for (int i = 0; i < size; i++)
		if (i >= first)
			bound[i] = i < filled ? objects[i - first] :
						function->parameters[i].default_value;
	return bound;
}

#endif
