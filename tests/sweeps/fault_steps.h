/* SPDX-License-Identifier: MIT */
/* The programs that the fault sweeps run: each is a list of steps that ends with an empty one. */
#ifndef LT_TESTS_FAULT_STEPS_H
#define LT_TESTS_FAULT_STEPS_H

#include <libtensor/tensor.h>

/*
 * A step is run in a scope, and needs nothing from the others. It allocates and calls the system
 * only through the library, and mixes all its results into `digest`.
 */
struct step {
	const char *name;
	bool (*run)(void);
	const char *saved_file; /* The step saves it in the working folder. */
};

extern uint64_t digest;
extern const struct step host_steps[], traced_steps[], gpu_steps[];

void mix_bytes(const void *data, size_t bytes);

#endif
