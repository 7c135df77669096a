/* SPDX-License-Identifier: MIT */
/* Python's values as the library's arguments. */
#ifndef LT_PYTHON_ARGUMENTS_H
#define LT_PYTHON_ARGUMENTS_H

#include "module.h"

/*
 * What a letter in a signature takes, and the member that it fills:
 *
 *   T tensor   a Tensor, or an array with a buffer    i integer  within an int's range
 *   X tensor   that, or a number as a weak scalar     l integer  within 64 bits
 *   O tensor   that, or None as LT_NONE               u bits     from 0 to 2^64 - 1
 *   I tensor   like T; any integers become indices    d real     a number
 *   L list     tensors                                b flag     any object's truth
 *   N list     integers                               D dtype    a DType, or None
 *   E list     what stands in x[...]                  P place    a device, or None
 *   S shape    an integer, or several                 s text     a str
 *   A axes     that, or None for all                  f text     a path
 *   G handle   a generator's capsule                  Z handle   an optimizer's
 *   Q handle   a stream's                             R handle   a graph's
 *   W tensor   a Tensor to write to                   H tensor   a Tensor whose history changes
 *   k integer  any, clamped to 2^62 either way     a axes     like A, but no Tensor
 *
 * Every value stays valid, also without the GIL, until drop_arguments().
 */
struct argument {
	union {
		lt_tensor *tensor;
		struct {
			void *items;
			size_t count;
		} list;
		lt_shape shape;
		lt_axes axes;
		int64_t integer;
		uint64_t bits;
		double real;
		bool flag;
		lt_dtype dtype;
		lt_placement place;
		const char *text;
		void *handle;
	};
	PyObject *used; /* the caller's own Tensor */
	PyObject *held; /* the objects that the value borrows from */
	void *memory;	/* a list's items */
};

#define MAX_ARGUMENTS 12
#define GENERATOR_CAPSULE "libtensor.generator"
#define OPTIMIZER_CAPSULE "libtensor.optimizer"
#define STREAM_CAPSULE "libtensor.stream"
#define GRAPH_CAPSULE "libtensor.graph"

/* After success, drop_arguments() must follow. */
int read_arguments(const char *op, const char *signature, PyObject *const *objects,
		   Py_ssize_t count, struct argument *arguments);
void drop_arguments(struct argument *arguments, Py_ssize_t count);

/* operands.c */

/* Whether it is another library's scalar, such as numpy.float32(1). */
bool is_foreign_scalar(PyObject *object);

/* Returns a new reference to a Tensor, which for a number is a weak scalar; or NotImplemented. */
PyObject *as_operand(PyObject *object);

#endif
