/* SPDX-License-Identifier: MIT */
/* Every public function, as data. public_calls.py writes the table from the headers. */
#ifndef LT_TESTS_PUBLIC_CALLS_H
#define LT_TESTS_PUBLIC_CALLS_H

#include <libtensor/tensor.h>

#define MAX_PARAMETERS 12

enum kind {
	TENSOR,
	TENSORS,
	SHAPE,
	AXES,
	TEXT,
	INT,
	INT64,
	SIZE,
	REAL,
	ENUM,
	ANY_NUMBER, /* that has no bad value, such as a bool or a seed */
	OPTIONS,
	ANSWER, /* a struct that carries its size, to be filled */
	HANDLE,
	CALLBACK,
	ARRAY,	/* any other pointer */
	OPAQUE, /* a struct by value, which is passed as zeros */
};

union value {
	void *pointer;
	int64_t integer;
	double real;
	lt_shape shape;
	lt_axes axes;
};

/*
 * This describes a parameter, or a field of an options struct. Each list ends with an entry that
 * has no name.
 */
struct parameter {
	enum kind kind;
	const char *type, *name;
	size_t bytes, offset;
	const struct parameter *fields;
	void *callback; /* one that does nothing */
};

struct function {
	const char *name; /* without lt_ */
	const char *returned;
	/* A result that is neither a pointer nor a status is dropped. */
	void (*call)(const union value *values, union value *result);
	struct parameter parameters[MAX_PARAMETERS + 1];
};

extern const struct function public_functions[];

#endif
