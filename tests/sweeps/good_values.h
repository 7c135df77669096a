/* SPDX-License-Identifier: MIT */
/* A call that works, for every public function. */
#ifndef LT_TESTS_GOOD_VALUES_H
#define LT_TESTS_GOOD_VALUES_H

#include "public_calls.h"

/* What the call's pointers lead to. */
struct arguments {
	union value values[MAX_PARAMETERS];
	union {
		int64_t numbers[64];
		lt_tensor *tensors[64];
	} rooms[MAX_PARAMETERS];
};

/* Whether `name` is among the patterns, such as "conv2d*|linear". */
bool is_among(const char *name, const char *patterns);

/* The objects that all calls share. They include files in the working folder. */
void make_objects(void);
void free_objects(void);

/* Returns false for a handle that needs hardware. */
bool has_good_value(const struct parameter *parameter);

/* Tensors are made in the scope, and are of `dtype` unless the function needs another. */
void make_good_value(const struct function *function, int number, lt_dtype dtype,
		     struct arguments *arguments);

/* Frees what a call returned, and undoes what it did to the thread. */
void clean_up_after(const struct function *function, void *result);

#endif
