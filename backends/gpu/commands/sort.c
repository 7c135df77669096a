/* SPDX-License-Identifier: MIT */
/* A stable merge sort of keys with their positions, and a binary search in sorted lines. */
#include "core/error.h"
#include "gpu/commands/commands.h"

#define RUN 8

/* An entry is a key and a position. */
#define ENTRY_WORDS 2

static void start(struct kernel *kernel, enum sort_step step, int operands)
{
	kernel_start(kernel, sort_template, operands);
	kernel_set(kernel, "STEP", step);
	kernel_set(kernel, "RUN", RUN);
}

/* Sorts each run of RUN elements into `entries`, whose strides count whole entries. */
static lt_status sort_runs(struct job *job, const struct command *command,
			   const struct view *entries, const int *order)
{
	const struct view *source = command->in[0];
	int axis = command->sort.axis;
	lt_shape runs = source->shape;
	struct operands operands;
	struct kernel kernel;
	struct grid grid;

	operands_of(&operands, (const struct view *[]){ source, entries, NULL }, 3);
	operands.strides[0][axis] *= RUN;
	operands.strides[1][axis] = operands.strides[2][axis] = RUN;
	runs.dims[axis] = ceil_div(runs.dims[axis], RUN);
	grid_of(&grid, &operands, &runs, ALL_AXES, order);

	start(&kernel, SORT_RUNS, operands.count);
	kernel_set_dtype(&kernel, "X", source->dtype);
	PUSH(&kernel, operands.starts[0], operands.starts[1], source->strides[axis],
	     source->shape.dims[axis], -(int64_t)command->sort.descending);
	return kernel_launch_grid(job, &kernel, &grid, 4);
}

static lt_status merge(struct job *job, uint64_t from, uint64_t to, int64_t lines, int64_t length,
		       int64_t width)
{
	struct grid grid = { .operands = 2 };
	struct kernel kernel;

	grid_add(&grid, &(struct grid_axis){ ceil_div(length, RUN), { 0, RUN } });
	grid_add(&grid, &(struct grid_axis){ lines, { length, 0 } });
	start(&kernel, SORT_MERGE, grid.operands);
	PUSH(&kernel, from, to, length, width);
	kernel.max_index += 2 * (double)length;
	return kernel_launch_grid(job, &kernel, &grid, 2);
}

lt_status gpu_sort(struct job *job, const struct command *command)
{
	const struct view *source = command->in[0];
	int axis = command->sort.axis, ndim = source->shape.ndim, order[LT_MAX_RANK];
	int64_t length = source->shape.dims[axis], count = view_numel(source);
	struct view entries = { &address_space, .dtype = LT_I64, .shape = source->shape };
	uint64_t buffers[2] = { 0 };
	int full = 0;

	for (int i = 0; i < ndim; i++)
		order[i] = i == ndim - 1 ? axis : i + (i >= axis);
	view_set_dense(&entries, order);
	for (int i = 0; i < 1 + (length > RUN); i++)
		TRY(job_scratch_bytes(job, count * ENTRY_WORDS * sizeof(int64_t), &buffers[i]));
	entries.offset = (int64_t)buffers[0];
	TRY(sort_runs(job, command, &entries, order));
	for (int64_t width = RUN; width < length; width *= 2, full = !full)
		TRY(merge(job, buffers[full], buffers[!full], count / length, length, width));

	entries.offset = (int64_t)(buffers[full] + sizeof(uint64_t));
	entries.shape = command->out[0]->shape;
	for (int i = 0; i < ndim; i++)
		entries.strides[i] *= ENTRY_WORDS;
	return gpu_copy(job, command->out[0], &entries);
}

lt_status gpu_search(struct job *job, const struct command *command)
{
	const struct view *sorted = command->in[0], *out = command->out[0];
	int last = sorted->shape.ndim - 1;
	struct operands operands;
	struct kernel kernel;
	struct grid grid;

	operands_of(&operands, (const struct view *[]){ sorted, command->in[1], out }, 3);
	operands.strides[0][last] = 0;
	grid_of(&grid, &operands, &out->shape, ALL_AXES, NULL);

	start(&kernel, SORT_SEARCH, operands.count);
	kernel_set_dtype(&kernel, "X", sorted->dtype);
	kernel_push(&kernel, operands.starts, operands.count);
	PUSH(&kernel, sorted->strides[last], sorted->shape.dims[last], command->search.right);
	return kernel_launch_grid(job, &kernel, &grid, 4);
}
