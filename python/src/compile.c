/* SPDX-License-Identifier: MIT */
/* Facts about a running call that lt.compile needs, and that Python's profile hook cannot show. */
#include "module.h"

static _Thread_local const char *obstacle;
static _Thread_local bool has_used_indices;

void note_obstacle(const char *reason)
{
	obstacle = obstacle ?: reason;
}

/* Returns the first reason that this thread has noted since the last call, or None. */
static PyObject *take_obstacle(PyObject *module, PyObject *unused)
{
	const char *reason = obstacle;

	obstacle = NULL;
	return reason ? PyUnicode_FromString(reason) : NONE;
}

void note_indices(void)
{
	has_used_indices = true;
}

/* Returns whether this thread has given an op indices to check since the last call. */
static PyObject *take_use_of_indices(PyObject *module, PyObject *unused)
{
	bool result = has_used_indices;

	has_used_indices = false;
	return PyBool_FromLong(result);
}

/* Returns bytes that are equal for two tensors if one graph serves both as its input. */
static PyObject *signature_of(PyObject *module, PyObject *object)
{
	int64_t words[4 + 2 * LT_MAX_RANK], *next = words;
	const int64_t *strides;
	const lt_tensor *x;
	lt_shape shape;

	if (!is_tensor(object)) {
		wrong_type("compile", "a Tensor", object);
		return NULL;
	}
	x = unbox(object);
	shape = lt_shape_of(x);
	strides = lt_strides(x);
	*next++ = (intptr_t)lt_device_of(x); /* a device keeps its name at one address */
	*next++ = lt_dtype_of(x);
	*next++ = lt_requires_grad(x);
	*next++ = lt_is_quantized(x);
	for (int i = 0; i < shape.ndim; i++) {
		*next++ = shape.dims[i];
		*next++ = strides[i];
	}
	return PyBytes_FromStringAndSize((char *)words, (char *)next - (char *)words);
}

PyMethodDef compile_functions[] = {
	{ "take_obstacle", take_obstacle, METH_NOARGS },
	{ "take_use_of_indices", take_use_of_indices, METH_NOARGS },
	{ "signature_of", signature_of, METH_O },
	{ NULL },
};
