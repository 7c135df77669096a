/* SPDX-License-Identifier: MIT */
/* Gather and scatter. Both wait for the GPU, so that the call itself can report a bad index. */
#include <stdlib.h>

#include "core/error.h"
#include "gpu/commands/commands.h"

/* Along an axis no longer than this, one thread scatters a whole line, and nothing is sorted. */
#define SHORT_LINE 32

static int64_t lowest_index(const struct command *command, int64_t extent)
{
	return command->index.from_end ? -extent : 0;
}

/*
 * A kernel has found an index out of range. This downloads the indices and reports the first bad
 * one.
 */
static lt_status report_bad_index(struct job *job, const struct command *command,
				  const struct view *index, int64_t extent)
{
	const struct device *device = job->gpu->device;
	struct view dense = { .dtype = index->dtype, .shape = index->shape };
	size_t count = view_numel(index), size = dtypes[index->dtype].size;
	int64_t bad_index = 0;
	lt_status status;
	void *values;

	TRY(job_scratch(job, &dense, NULL));
	TRY(gpu_copy(job, &dense, index));
	values = malloc(count * size);
	if (!values)
		return fail(LT_ERR_INDEX, job->op, "an index is out of range");
	status = device->backend->memory->download(
		job->op, device, values, (void *)(uintptr_t)view_address(&dense), count * size);
	for (size_t i = 0; !status && i < count; i++) {
		bad_index = size == 8 ? ((int64_t *)values)[i] : ((int32_t *)values)[i];
		if (bad_index < lowest_index(command, extent) || bad_index >= extent)
			break;
	}
	free(values);
	return status ? status : fail_index(command, bad_index, extent);
}

/*
 * Checks the indices, and writes the elements of `source` that they select to `target`. If `source`
 * is NULL, it writes the indices themselves, as nonnegative positions.
 */
static lt_status launch_gather(struct job *job, const struct command *command,
			       const struct view *source, const struct view *index,
			       const struct view *target, int64_t extent)
{
	const struct device *device = job->gpu->device;
	int axis = command->index.axis, order[LT_MAX_RANK];
	struct operands operands;
	struct kernel kernel;
	struct grid grid;

	operands_of(&operands, (const struct view *[]){ source, index, target }, 3);
	operands.strides[0][axis] = 0;
	view_axis_order(target, order);
	grid_of(&grid, &operands, &index->shape, ALL_AXES, order);

	kernel_start(&kernel, gather_template, operands.count);
	kernel_set_dtype(&kernel, "I", index->dtype);
	if (source)
		kernel_set_dtype(&kernel, "X", bits_dtype(source->dtype));
	kernel_push(&kernel, operands.starts, operands.count);
	PUSH(&kernel, job->gpu->bad_index_flag_address, lowest_index(command, extent), extent,
	     source ? source->strides[axis] : 0);

	*job->gpu->bad_index_flag = 0;
	TRY(kernel_launch_grid(job, &kernel, &grid, 2));
	TRY(device->backend->memory->synchronize(job->op, device));
	return *job->gpu->bad_index_flag ? report_bad_index(job, command, index, extent) : LT_OK;
}

lt_status gpu_gather(struct job *job, const struct command *command)
{
	return launch_gather(job, command, command->in[0], command->in[1], command->out[0],
			     command->in[0]->shape.dims[command->index.axis]);
}

/*
 * Scatters the elements from `first` to `end` - 1 along the axis, in the order of `ranking` if
 * given.
 */
static lt_status scatter_part(struct job *job, const struct command *command,
			      const struct view *positions, const struct view *ranking,
			      int64_t first, int64_t end)
{
	const struct view *source = command->in[0], *out = command->out[0];
	int axis = command->index.axis, order[LT_MAX_RANK];
	struct operands operands;
	struct kernel kernel;
	struct grid grid;

	operands_of(&operands, (const struct view *[]){ source, positions, ranking, out, NULL }, 5);
	kernel_start(&kernel, scatter_template, operands.count);
	kernel_set(&kernel, "SORTED", ranking != NULL);
	kernel_set(&kernel, "ACCUMULATE", command->index.accumulate);
	kernel_set_dtype(&kernel, "X",
			 command->index.accumulate && is_float(out->dtype) ?
				 out->dtype :
				 bits_dtype(out->dtype));
	kernel_push(&kernel, operands.starts, operands.count);
	/*
	 * The kernel takes these steps in 64 bits, so they do not count towards its largest index.
	 */
	kernel_push_steps(&kernel, &operands, axis, 0);

	for (int i = 0; i < operands.count; i++)
		operands.strides[i][axis] = i == operands.count - 1;
	view_axis_order(source, order);
	grid_of(&grid, &operands, &source->shape, ranking ? ALL_AXES : ~(1u << axis), order);
	PUSH(&kernel, first, end);
	return kernel_launch_grid(job, &kernel, &grid, 4);
}

lt_status gpu_scatter(struct job *job, const struct command *command)
{
	const struct view *source = command->in[0], *out = command->out[0];
	int axis = command->index.axis;
	int64_t length = source->shape.dims[axis], part_length = iterations_allowed(job->gpu);
	struct view index = *command->in[1], positions = { .dtype = LT_I64 }, ranking;
	bool sorts = length > SHORT_LINE;

	if (!view_numel(source))
		return LT_OK;
	/* Lines that share their indices share the check and the sort. */
	view_unbroadcast(&index, ~(1u << axis));
	positions.shape = index.shape;
	ranking = positions;
	TRY(job_scratch(job, &positions, NULL));
	TRY(launch_gather(job, command, NULL, &index, &positions, out->shape.dims[axis]));
	if (sorts) {
		TRY(job_scratch(job, &ranking, NULL));
		TRY(gpu_sort(job, &(struct command){ COMMAND_SORT,
						     job->op,
						     1,
						     1,
						     { &positions },
						     { &ranking },
						     .sort = { axis } }));
	}

	for (int64_t first = 0; first < length; first += part_length)
		TRY(scatter_part(job, command, &positions, sorts ? &ranking : NULL, first,
				 min64(first + part_length, length)));
	return LT_OK;
}
