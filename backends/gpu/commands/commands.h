/* SPDX-License-Identifier: MIT */
/* The commands, as kernel launches. */
#ifndef LT_BACKENDS_GPU_COMMANDS_COMMANDS_H
#define LT_BACKENDS_GPU_COMMANDS_COMMANDS_H

#include "gpu/grid.h"

typedef lt_status gpu_command(struct job *job, const struct command *command);

gpu_command gpu_map, gpu_reduce, gpu_scan, gpu_normalize, gpu_matmul, gpu_conv, gpu_pool,
	gpu_gather, gpu_scatter, gpu_sort, gpu_search;

/* Copies between views of one shape and dtype. */
lt_status gpu_copy(struct job *job, const struct view *target, const struct view *source);

/*
 * The partial results of a reduction: `chunks` dense arrays, each in the order of the grid of
 * lines.
 */
struct partials {
	uint64_t values, positions;
	lt_dtype dtype;
	int64_t chunks;
};

/*
 * Reduces the partial results into `out`, whose strides are those of operand `target` in `lines`.
 */
lt_status gpu_fold_partials(struct job *job, enum fold fold, const struct partials *partials,
			    const struct grid *lines, int target, const struct view *out);

#endif
