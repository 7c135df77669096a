/* SPDX-License-Identifier: MIT */
/*
 * A call that replaces a tensor's history frees the old one, which another thread's call may be
 * reading without the GIL. So each Tensor counts the calls that are using it, and when a change and
 * a use would overlap, the later of the two calls is refused.
 */
#ifndef LT_PYTHON_USES_H
#define LT_PYTHON_USES_H

#include "module.h"

static inline int refuse_use(const char *op, const char *other)
{
	raise_in(PyExc_RuntimeError, op, "another thread is %s the tensor", other);
	return -1;
}

static inline int begin_use(const char *op, PyObject *tensor)
{
	struct tensor_object *self = (struct tensor_object *)tensor;

	if (unlikely(self->is_changing))
		return refuse_use(op, "changing");
	self->uses++;
	return 0;
}

/* Claims the tensor for a call that holds `own_uses` of its uses, until end_use() is called. */
static inline int begin_change(const char *op, PyObject *tensor, Py_ssize_t own_uses)
{
	struct tensor_object *self = (struct tensor_object *)tensor;

	if (self->uses > own_uses)
		return refuse_use(op, "using");
	self->is_changing = true;
	return 0;
}

static inline void end_use(PyObject *tensor)
{
	struct tensor_object *self = (struct tensor_object *)tensor;

	self->uses--;
	self->is_changing = false;
}

/* A write changes its target's history if this holds for the target or for another operand. */
static inline bool is_recorded(PyObject *tensor)
{
	return lt_requires_grad(unbox(tensor)) && lt_grad_enabled();
}

#endif
