/* SPDX-License-Identifier: MIT */
/* Building the grid of work items that a kernel runs over. */
#include "gpu/grid.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t *operands_add(struct operands *operands, const struct view *view)
{
	int64_t *strides = operands->strides[operands->count];

	operands->starts[operands->count++] = view ? (int64_t)view_address(view) : 0;
	memset(strides, 0, sizeof(operands->strides[0]));
	for (int i = 0; view && i < view->shape.ndim; i++)
		if (view->shape.dims[i] > 1)
			strides[i] = view->strides[i];
	return strides;
}

void operands_of(struct operands *operands, const struct view *const *views, int count)
{
	operands->count = 0;
	for (int i = 0; i < count; i++)
		operands_add(operands, views[i]);
}

void operands_of_program(struct operands *operands, const struct command *command,
			 const lt_shape *shape)
{
	int64_t *position;

	operands_of(operands, command->in, command->input_count);
	/*
	 * If the program does not read its position, the strides stay 0 so that axes can still
	 * merge.
	 */
	position = operands_add(operands, NULL);
	if (program_has(command->program, OP_POSITION, OP_POSITION))
		row_major_strides(shape, position);
}

void kernel_push_steps(struct kernel *kernel, const struct operands *operands, int axis,
		       int64_t steps)
{
	int64_t longest = 1;

	for (int i = 0; i < operands->count; i++) {
		PUSH(kernel, operands->strides[i][axis]);
		longest = max64(longest, llabs(operands->strides[i][axis]));
	}
	kernel->max_index += (double)longest * (double)steps;
}

static bool continues(const struct grid *grid, const struct grid_axis *inner,
		      const struct grid_axis *outer)
{
	for (int i = 0; i < grid->operands; i++)
		if ((uint64_t)inner->strides[i] * inner->extent != (uint64_t)outer->strides[i])
			return false;
	return true;
}

void grid_add(struct grid *grid, const struct grid_axis *axis)
{
	if (axis->extent == 1)
		return;
	if (grid->rank && continues(grid, &grid->axes[grid->rank - 1], axis))
		grid->axes[grid->rank - 1].extent *= axis->extent;
	else
		grid->axes[grid->rank++] = *axis;
}

void grid_of(struct grid *grid, const struct operands *operands, const lt_shape *shape,
	     axis_set axes, const int *order)
{
	grid->operands = operands->count;
	grid->rank = 0;
	for (int i = shape->ndim - 1; i >= 0; i--) {
		int from = order ? order[i] : i;
		struct grid_axis axis = { shape->dims[from] };

		for (int j = 0; j < operands->count; j++)
			axis.strides[j] = operands->strides[j][from];
		if (axes >> from & 1)
			grid_add(grid, &axis);
	}
}

int64_t grid_count(const struct grid *grid)
{
	int64_t count = 1;

	for (int i = 0; i < grid->rank; i++)
		count *= grid->axes[i].extent;
	return count;
}

void grid_set_dense(struct grid *grid, int operand, int64_t step)
{
	for (int i = 0; i < grid->rank; i++) {
		grid->axes[i].strides[operand] = step;
		step *= grid->axes[i].extent;
	}
}

int64_t grid_spacing(const struct grid *grid, int operand)
{
	for (int i = 0; i < grid->rank; i++)
		if (grid->axes[i].strides[operand])
			return llabs(grid->axes[i].strides[operand]);
	return INT64_MAX;
}

void kernel_push_axes(struct kernel *kernel, const struct grid *grid, int rank)
{
	static const struct grid_axis unit = { 1 };
	double furthest = (double)grid_count(grid);

	for (int i = 0; i < rank; i++) {
		const struct grid_axis *axis = i < grid->rank ? &grid->axes[i] : &unit;

		kernel_push_divisor(kernel, max64(axis->extent, 1));
		kernel_push(kernel, axis->strides, grid->operands);
	}
	for (int j = 0; j < grid->operands; j++) {
		double max_index = 0;

		for (int i = 0; i < grid->rank; i++)
			max_index += fabs((double)grid->axes[i].strides[j]) *
				     (double)(grid->axes[i].extent - 1);
		furthest = max_index > furthest ? max_index : furthest;
	}
	kernel->max_index += furthest;
}

void kernel_push_grid(struct kernel *kernel, const char *setting, const struct grid *grid,
		      int min_rank)
{
	int rank = 1 << bits_for(max64(grid->rank, min_rank));

	kernel_set(kernel, setting, rank);
	kernel_push_axes(kernel, grid, rank);
}

lt_status kernel_launch_grid(struct job *job, struct kernel *kernel, const struct grid *grid,
			     int min_rank)
{
	PUSH(kernel, grid_count(grid));
	kernel_push_grid(kernel, "AXES", grid, min_rank);
	return kernel_launch(job, kernel, ceil_div(grid_count(grid), THREADS));
}
