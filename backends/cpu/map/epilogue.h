/* SPDX-License-Identifier: MIT */
/* An epilogue is a map that runs on each block of a product while the block is in the cache. */
#ifndef LT_BACKENDS_CPU_MAP_EPILOGUE_H
#define LT_BACKENDS_CPU_MAP_EPILOGUE_H

#include "cpu/ukernels/finish.h"
#include "device/backend.h"

/* A command's epilogue, with each operand viewed as a matrix that has the product's rows. */
struct epilogue {
	struct command map;
	struct view views[MAX_INPUTS + 1];
	/* If this is set, a kernel may apply `finish` instead of running the map. */
	bool is_simple;
	struct finish finish;
};

/* Returns the finish that can replace an epilogue, which may be NULL, or else NULL. */
static inline const struct finish *finish_of(const struct epilogue *epilogue)
{
	return epilogue && epilogue->is_simple ? &epilogue->finish : NULL;
}

/*
 * Fills in and returns `epilogue`, with the result's axis `axis` as the columns. Returns NULL if
 * the command has no epilogue, or if an operand cannot be viewed as such a matrix.
 */
const struct epilogue *epilogue_of(struct epilogue *epilogue, const struct command *command,
				   int axis);

/* Runs the epilogue on the block of the result whose first element is at `first`. */
void epilogue_run(const struct epilogue *epilogue, const struct device *device, const char *first,
		  int64_t rows, int64_t columns);

/* Runs the command's epilogue on the whole result, unless it has none or it ran `by_block`. */
lt_status epilogue_finish(const struct device *device, const struct command *command,
			  const struct epilogue *by_block);

#endif
