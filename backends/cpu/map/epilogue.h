/* SPDX-License-Identifier: MIT */
/* A map that follows a product, run on each block of it while that is still in the cache. */
#ifndef LT_BACKENDS_CPU_MAP_EPILOGUE_H
#define LT_BACKENDS_CPU_MAP_EPILOGUE_H

#include "device/backend.h"

/* A command's epilogue with its operands as matrices, whose rows are those of the product. */
struct epilogue {
	struct command map;
	struct view views[MAX_INPUTS + 1];
};

/* NULL if there is none, or if an operand is no such matrix. The result has `axis` innermost. */
const struct epilogue *epilogue_of(struct epilogue *epilogue, const struct command *command,
				   int axis);

/* Over the block of the result whose first element is at `first`. */
void epilogue_run(const struct epilogue *epilogue, const struct device *device, const char *first,
		  int64_t rows, int64_t columns);

/* Runs all of a command's epilogue, if it has one that was not run `by_block`. */
lt_status epilogue_finish(const struct device *device, const struct command *command,
			  const struct epilogue *by_block);

#endif
