/* SPDX-License-Identifier: MIT */
/*
 * Maps. They use wide loads where the operands allow, and tiles where the operands' layouts differ.
 */
#include <stdlib.h>

#include "core/error.h"
#include "gpu/commands/commands.h"

#define WIDEST_LOAD 16
#define MAX_LANES 8

/*
 * A tile's size in items: its width is along the target's densest axis, and its height along an
 * input's.
 */
#define TILE_WIDTH 16
#define TILE_HEIGHT 64

struct plan {
	struct operands operands;
	struct grid grid;
	int lanes, items;
	unsigned splats;
	bool is_tiled;
	int64_t position_step;
};

static lt_status launch(struct job *job, const struct command *command, const struct plan *plan)
{
	int64_t count = grid_count(&plan->grid);
	struct kernel kernel;

	kernel_start(&kernel, map_template, plan->grid.operands);
	kernel_set_program(&kernel, command->program, command->input_count, command->output_count);
	kernel_set(&kernel, "LANES", plan->lanes);
	kernel_set(&kernel, "ITEMS", plan->items);
	kernel_set(&kernel, "SPLATS", (int)plan->splats);
	kernel_set(&kernel, "TILED", plan->is_tiled);
	kernel_push(&kernel, plan->operands.starts, plan->grid.operands);
	PUSH(&kernel, count, plan->position_step);
	kernel_push_grid(&kernel, "AXES", &plan->grid, plan->items > 1 ? 1 : min_rank_for(0));
	return kernel_launch(job, &kernel, ceil_div(count, (int64_t)plan->items * THREADS));
}

/* Returns an operand's element size in bytes, or 1 for an operand that is not memory. */
static int size_of(const struct command *command, int operand)
{
	int output = operand - command->input_count - 1;

	if (operand < command->input_count)
		return dtypes[command->in[operand]->dtype].size;
	return output >= 0 && output < command->output_count ?
		       dtypes[command->out[output]->dtype].size :
		       1;
}

static bool is_packed(const struct plan *plan, int operand, int size, int lanes)
{
	const struct grid *grid = &plan->grid;

	for (int i = 1; i < grid->rank; i++)
		if (grid->axes[i].strides[operand] % lanes)
			return false;
	return grid->axes[0].strides[operand] == 1 &&
	       plan->operands.starts[operand] % ((int64_t)size * lanes) == 0;
}

/*
 * Sets `lanes` and `splats` and returns true if, along a row, every operand is either dense and
 * aligned, or constant.
 */
static bool find_lanes(const struct command *command, struct plan *plan)
{
	const struct grid_axis *row = &plan->grid.axes[0];
	int lanes = MAX_LANES;
	unsigned splats = 0;

	for (int i = 0; i < plan->grid.operands; i++)
		if (row->strides[i])
			lanes = (int)min64(lanes, WIDEST_LOAD / size_of(command, i));
	if (plan->grid.rank > 1 && row->extent % lanes)
		return false;
	for (int i = 0; i < plan->grid.operands; i++) {
		if (i < command->input_count && !row->strides[i])
			splats |= 1u << i;
		else if (i != command->input_count &&
			 !is_packed(plan, i, size_of(command, i), lanes))
			return false;
	}
	plan->lanes = lanes;
	plan->splats = splats;
	return true;
}

/* Launches the map on whole packs. The elements after the last whole pack get a second launch. */
static lt_status launch_packed(struct job *job, const struct command *command, struct plan *plan)
{
	const struct grid_axis row = plan->grid.axes[0];
	int64_t packs = row.extent / plan->lanes, done = packs * plan->lanes;

	plan->items = 2;
	plan->position_step = row.strides[command->input_count];
	plan->grid.axes[0].extent = packs;
	for (int i = 0; i < plan->grid.operands; i++)
		plan->grid.axes[0].strides[i] *= plan->lanes;
	TRY(launch(job, command, plan));
	if (done == row.extent)
		return LT_OK;

	plan->lanes = plan->items = 1;
	plan->splats = 0;
	plan->grid.axes[0] = row;
	plan->grid.axes[0].extent -= done;
	for (int i = 0; i < plan->grid.operands; i++)
		plan->operands.starts[i] += done * row.strides[i] * size_of(command, i);
	return launch(job, command, plan);
}

/*
 * Returns an axis other than the target's innermost along which some input is densest, or else 0.
 */
static int crossing_axis(const struct command *command, const struct grid *grid)
{
	for (int i = 0; i < command->input_count; i++) {
		int densest = 0;

		for (int axis = 1; axis < grid->rank; axis++)
			if (grid->axes[axis].strides[i] &&
			    llabs(grid->axes[axis].strides[i]) <
				    llabs(grid->axes[densest].strides[i]))
				densest = axis;
		if (densest)
			return densest;
	}
	return 0;
}

/*
 * With tiles, a block uses whole cache lines of both the input and the target, without shared
 * memory.
 */
static void cut_into_tiles(struct plan *plan, int crossing)
{
	const struct grid whole = plan->grid;
	struct grid_axis sides[] = { whole.axes[0], whole.axes[crossing] };
	int64_t lengths[] = { TILE_WIDTH, TILE_HEIGHT };

	/*
	 * If one side is shorter than the tile, the tile shrinks to fit it and grows along the
	 * other.
	 */
	for (int i = 0; i < 2; i++)
		if (sides[i].extent < lengths[i]) {
			lengths[!i] = lengths[!i] * lengths[i] / sides[i].extent;
			lengths[i] = sides[i].extent;
		}
	plan->is_tiled = true;
	plan->grid.operands += 2;
	plan->grid.rank = 0;
	for (int i = 0; i < 2; i++) {
		struct grid_axis within = sides[i];

		within.extent = lengths[i] = min64(lengths[i], sides[i].extent);
		within.strides[whole.operands + i] = 1;
		grid_add(&plan->grid, &within);
		plan->operands.starts[whole.operands + i] = -sides[i].extent;
		sides[i].extent = ceil_div(sides[i].extent, lengths[i]);
		for (int j = 0; j < plan->grid.operands; j++)
			sides[i].strides[j] = within.strides[j] * lengths[i];
	}
	grid_add(&plan->grid, &sides[0]);
	grid_add(&plan->grid, &sides[1]);
	for (int axis = 1; axis < whole.rank; axis++)
		if (axis != crossing)
			grid_add(&plan->grid, &whole.axes[axis]);
}

lt_status gpu_map(struct job *job, const struct command *command)
{
	const struct view *target = command->out[0];
	int order[LT_MAX_RANK], crossing;
	struct plan plan;

	operands_of_program(&plan.operands, command, &target->shape);
	for (int i = 0; i < command->output_count; i++)
		operands_add(&plan.operands, command->out[i]);
	view_axis_order(target, order);
	grid_of(&plan.grid, &plan.operands, &target->shape, ALL_AXES, order);
	plan.lanes = plan.items = 1;
	plan.position_step = plan.splats = plan.is_tiled = 0;
	if (view_numel(target) < SMALL_WORK)
		return launch(job, command, &plan);
	if (find_lanes(command, &plan))
		return launch_packed(job, command, &plan);

	plan.items = TILE_WIDTH * TILE_HEIGHT / THREADS;
	crossing = crossing_axis(command, &plan.grid);
	if (crossing && plan.grid.rank + 2 <= LT_MAX_RANK)
		cut_into_tiles(&plan, crossing);
	return launch(job, command, &plan);
}

lt_status gpu_copy(struct job *job, const struct view *target, const struct view *source)
{
	const struct program copy = { 1, .code = { { OP_LOAD, bits_dtype(source->dtype) } } };

	return gpu_map(job, &(struct command){
				    COMMAND_MAP, job->op, 1, 1, { source }, { target }, &copy });
}
