/* SPDX-License-Identifier: MIT */
/* Tensors that last for one command. */
#ifndef LT_BACKENDS_CPU_RUNTIME_TEMPORARY_H
#define LT_BACKENDS_CPU_RUNTIME_TEMPORARY_H

#include "device/backend.h"

/* The view points at the storage, so it must not move. One that is all zeros can be freed. */
struct temporary {
	struct view view;
	struct storage storage;
};

/* Memory for `temporary->view`, whose strides are set and not negative, and a cache line more. */
lt_status temporary_allocate(struct temporary *temporary, const struct device *device);
void temporary_free(struct temporary *temporary, const struct device *device);

/* A dense copy in `dtype`, with order[0] outermost. Broadcast axes stay so, but for the innermost.
 */
lt_status temporary_copy(struct temporary *temporary, const struct device *device,
			 const struct view *from, lt_dtype dtype, const int *order);

/* Runs a command of one dtype and one output in a wider dtype, and converts the result once. */
lt_status run_widened(const struct device *device, const struct command *command, lt_dtype dtype,
		      command_runner *run);

#endif
