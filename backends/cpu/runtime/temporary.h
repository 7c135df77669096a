/* SPDX-License-Identifier: MIT */
/* Tensors that last for one command. */
#ifndef LT_BACKENDS_CPU_RUNTIME_TEMPORARY_H
#define LT_BACKENDS_CPU_RUNTIME_TEMPORARY_H

#include "device/backend.h"

/* The view points at the storage, so the struct must not move. A zeroed one may safely be freed. */
struct temporary {
	struct view view;
	struct storage storage;
};

/*
 * Allocates memory for `temporary->view`, whose strides must be set and not negative. A zeroed
 * cache line follows the data, so that kernels may read past the end.
 */
lt_status temporary_allocate(struct temporary *temporary, const struct device *device);
void temporary_free(struct temporary *temporary, const struct device *device);

/*
 * Makes a dense copy in `dtype`, with axis order[0] outermost. Broadcast axes stay broadcast,
 * except for the innermost. A copy of a frozen tensor is frozen, so it is summed in the same order.
 */
lt_status temporary_copy(struct temporary *temporary, const struct device *device,
			 const struct view *from, lt_dtype dtype, const int *order);

/* Runs a command of one dtype and one output in a wider dtype, and converts the result once. */
lt_status run_widened(const struct device *device, const struct command *command, lt_dtype dtype,
		      command_runner *run);

#endif
