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
 * The partial results of a reduction. `values` and `positions` are addresses on the GPU. Each holds
 * `chunks` dense arrays, one after another, with an element for each final result.
 */
struct partials {
	uint64_t values, positions;
	lt_dtype dtype;
	int64_t chunks;
};

/*
 * Reduces the partial results into `out`. The grid `lines` has a position for each final result, in
 * the order of the partial arrays, and its operand number `target` has the strides of `out`.
 */
lt_status gpu_fold_partials(struct job *job, enum fold fold, const struct partials *partials,
			    const struct grid *lines, int target, const struct view *out);

#endif
