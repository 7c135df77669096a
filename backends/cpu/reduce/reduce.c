/* SPDX-License-Identifier: MIT */
/*
 * The reduce command. A pass reduces blocks of consecutive positions, each of which fits in a tile,
 * and the next pass reduces the blocks' results. The blocks depend only on the shape, so strides
 * and threads cannot change a result, and rounding errors grow with the logarithm of the count.
 */
#include <stdlib.h>

#include "core/error.h"
#include "cpu/map/interpreter.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"

#define MAX_TILE_RESULTS 512

/*
 * A block with fewer elements than this is transposed, so that a vector holds one element from each
 * of many blocks.
 */
#define MIN_ROW_LENGTH 16

/*
 * If the kept axes form rows this wide, blocks are made shorter, which leaves room in a tile for
 * long runs of memory.
 */
#define WIDE_ROW 64
#define WIDE_ROW_FOLD_LENGTH 64

struct reduction {
	const struct device *device;
	const struct command *command; /* supplies the inputs, the program and the fold */
	axis_set reduced;
	/* This gets a result for each block. It is NULL if only positions are wanted. */
	const struct view *values;
	const struct view *positions; /* the positions of the extremes, or NULL */
	/* In later passes, this holds each input element's position in the first pass. */
	const struct view *origins;
};

/* Blocks of one shape. Each covers `step` positions along `axis`, and all later reduced axes. */
struct blocks {
	int axis;
	int64_t step, count;
	int64_t start, first; /* the first block's position along the axis, and its number */
};

struct pass {
	const struct reduction *reduction;
	struct interpreter interpreter;
	struct walk walk;
	int values, positions, counter; /* the numbers of these operands in the walk */
	int64_t length;			/* the elements in a block */
	char *registers;		/* each worker's registers, if the stack is too small */
};

static bool has_axis(axis_set set, int axis)
{
	ASSUME(axis >= 0 && axis < 32);
	return set >> axis & 1;
}

static lt_dtype result_dtype(const struct program *program)
{
	return program->code[program->results[0]].dtype;
}

static void store_positions(const struct pass *pass, const struct tile *results,
			    const char *extremes, const struct fold_block *block)
{
	const struct reduction *reduction = pass->reduction;
	const int64_t *origins =
		reduction->origins ? (int64_t *)view_data(reduction->origins) : NULL;
	uint8_t found[MAX_TILE_RESULTS + WIDEST_VECTOR];
	int64_t positions[MAX_TILE_RESULTS];

	fold_kernels()->find[result_dtype(reduction->command->program)](found, extremes, block);
	tile_load(results, pass->counter, (char *)positions);
	for (int64_t i = 0; i < results->count; i++) {
		int64_t position = positions[i] + found[i];

		positions[i] = origins ? origins[position] : position;
	}
	tile_store(results, pass->positions, (char *)positions);
}

static void fold_tile(const void *context, const struct tile *tile, int worker)
{
	const struct pass *pass = context;
	const struct command *command = pass->reduction->command;
	enum fold fold = command->fold == FOLD_ARGMIN ? FOLD_MIN :
			 command->fold == FOLD_ARGMAX ? FOLD_MAX :
							command->fold;
	_Alignas(WIDEST_VECTOR) char stack[REGISTER_BYTES];
	_Alignas(WIDEST_VECTOR) char values[MAX_TILE_RESULTS * sizeof(double) + WIDEST_VECTOR];
	char *registers = pass->registers ?
				  pass->registers + worker * pass->interpreter.register_bytes :
				  stack;
	struct fold_block block = { interpreter_run(&pass->interpreter, tile, registers), 1,
				    pass->length, 1 };
	struct tile results = *tile;

	for (int i = 0; i < pass->walk.rank; i++) {
		if (pass->walk.axes[i].whole) {
			block.outer *= block.inner;
			block.inner = results.extents[i] = 1;
		} else {
			block.inner *= tile->extents[i];
		}
	}
	results.count = block.outer * block.inner;
	fold_kernels()->fold[fold][result_dtype(command->program)](values, &block);
	if (pass->reduction->values)
		tile_store(&results, pass->values, values);
	if (pass->reduction->positions)
		store_positions(pass, &results, values, &block);
}

/*
 * Reduces a tile without copying it. A last tile that is too narrow for the kernel is widened to
 * overlap the tile before it.
 */
static void fold_tile_in_place(const void *context, const struct tile *tile, int worker)
{
	const struct pass *pass = context;
	const struct command *command = pass->reduction->command;
	const struct instruction *load = command->program->code;
	int across = pass->walk.rank - 1, size = dtypes[load->dtype].size;
	int64_t extra = max64(MIN_FOLDED_ROW_BYTES / size - tile->extents[across], 0);
	struct fold_rows rows = { tile_data(tile, load->args[0]) - extra * size, pass->length,
				  tile->extents[across] + extra,
				  pass->walk.axes[across - 1].strides[load->args[0]] };
	_Alignas(WIDEST_VECTOR) char values[MAX_FOLDED_ROW_BYTES];
	struct tile results = *tile;

	fold_kernels()->fold_rows[command->fold][load->dtype](values, &rows);
	results.extents[across - 1] = 1;
	results.count = tile->extents[across];
	tile_store(&results, pass->values, values + extra * size);
}

/* Returns true, having cut the walk, if the blocks are wide rows of an input that need no copy. */
static bool plan_in_place(struct pass *pass)
{
	const struct program *program = pass->reduction->command->program;
	const struct instruction *load = program->code;
	struct walk *walk = &pass->walk;
	const struct walk_axis *across = &walk->axes[walk->rank - 1];
	int size = dtypes[load->dtype].size;

	if (program->length > 1 || load->op != OP_LOAD || !is_float(load->dtype) ||
	    pass->reduction->positions || pass->length < MIN_FOLDED_ROWS || walk->rank < 2 ||
	    across->whole || across->strides[load->args[0]] != 1)
		return false;
	walk_cut(walk, pass->length * min64(across->extent, MAX_FOLDED_ROW_BYTES / size));
	return across[-1].whole && across[-1].extent == pass->length &&
	       across->tile * size >= MIN_FOLDED_ROW_BYTES &&
	       walk->tile_elements == pass->length * across->tile;
}

/* Returns the input with the most distinct elements. The walk follows that input's layout. */
static const struct view *leading_input(const struct command *command)
{
	const struct view *leader = command->in[0];
	int64_t most = 0;

	for (int i = 0; i < command->input_count; i++) {
		const struct view *input = command->in[i];
		int64_t count = 1;

		for (int axis = 0; axis < input->shape.ndim; axis++)
			count *= input->strides[axis] ? input->shape.dims[axis] : 1;
		if (count > most) {
			most = count;
			leader = input;
		}
	}
	return leader;
}

/* Gives the axes in `set` row-major strides, starting at `unit`. Returns the next stride. */
static int64_t count_along(axis_set set, const lt_shape *shape, int64_t *strides, int64_t unit)
{
	for (int axis = shape->ndim - 1; axis >= 0; axis--) {
		if (has_axis(set, axis)) {
			strides[axis] = unit;
			unit *= shape->dims[axis];
		}
	}
	return unit;
}

/*
 * Adds the axes that lead from one block to another: either those that lie `inside` a block's own
 * axes in memory, or those that lie outside them.
 */
static void add_kept_axes(struct pass *pass, const struct blocks *blocks, const struct view *leader,
			  const int *order, int64_t block_stride, bool inside)
{
	for (int i = 0; i < leader->shape.ndim; i++) {
		int axis = order[i];
		bool split = axis == blocks->axis;
		int64_t extent = split ? blocks->count : leader->shape.dims[axis];
		int64_t step = split ? blocks->step : 1, stride;
		struct walk_axis *added;

		if (extent == 1 ||
		    (axis > blocks->axis && has_axis(pass->reduction->reduced, axis)))
			continue;
		stride = llabs(leader->strides[axis]) * step;
		if (inside != (pass->length < MIN_ROW_LENGTH || (stride && stride < block_stride)))
			continue;
		added = walk_add_axis(&pass->walk, axis, extent);
		for (int operand = 0; operand < pass->values; operand++)
			added->strides[operand] *= step;
	}
}

/* Lays the walk out as [outer kept][a block][inner kept]. */
static void add_axes(struct pass *pass, const struct blocks *blocks)
{
	const struct view *leader = leading_input(pass->reduction->command);
	int64_t extents[LT_MAX_RANK], block_stride = INT64_MAX;
	int order[LT_MAX_RANK];

	pass->length = 1;
	for (int axis = 0; axis < leader->shape.ndim; axis++) {
		extents[axis] = axis == blocks->axis ? blocks->step : leader->shape.dims[axis];
		if (axis < blocks->axis || !has_axis(pass->reduction->reduced, axis))
			extents[axis] = 1;
		if (extents[axis] > 1 && leader->strides[axis])
			block_stride = min64(block_stride, llabs(leader->strides[axis]));
		pass->length *= extents[axis];
	}
	view_axis_order(leader, order);
	add_kept_axes(pass, blocks, leader, order, block_stride, false);
	for (int axis = 0; axis < leader->shape.ndim; axis++) {
		struct walk_axis *added;

		if (extents[axis] == 1)
			continue;
		added = walk_add_axis(&pass->walk, axis, extents[axis]);
		added->whole = true;
		for (int operand = pass->values; operand < pass->walk.operand_count; operand++)
			added->strides[operand] = 0;
	}
	add_kept_axes(pass, blocks, leader, order, block_stride, true);
	walk_merge_axes(&pass->walk);
}

static lt_status fold_blocks(const struct reduction *reduction, const struct blocks *blocks)
{
	const struct device *device = reduction->device;
	const struct command *command = reduction->command;
	int64_t position_strides[LT_MAX_RANK], counter_strides[LT_MAX_RANK] = { 0 };
	struct pass pass;
	struct walk *walk = &pass.walk;
	size_t bytes = 0;

	pass.reduction = reduction;
	pass.registers = NULL;
	interpreter_start(&pass.interpreter, walk, command, position_strides);
	if (reduction->positions) {
		count_along(reduction->reduced, &command->in[0]->shape, counter_strides, 1);
		pass.counter = walk_add_counter(
			walk, reduction->origins ? reduction->origins->strides : counter_strides);
	}
	pass.values = walk->operand_count;
	if (reduction->values)
		walk_add_view(walk, reduction->values);
	if (reduction->positions)
		pass.positions = walk_add_view(walk, reduction->positions);
	for (int i = 0; blocks->start && i < walk->operand_count; i++)
		walk->operands[i].start = walk->operands[i].strides[blocks->axis] *
					  (i < pass.values ? blocks->start : blocks->first);
	add_axes(&pass, blocks);
	if (plan_in_place(&pass)) {
		walk_run(walk, device, 2, fold_tile_in_place, &pass);
		return LT_OK;
	}
	interpreter_plan(&pass.interpreter, walk,
			 min64(MAX_TILE_ELEMENTS, MAX_TILE_RESULTS * pass.length));

	if (pass.interpreter.register_bytes > REGISTER_BYTES) {
		bytes = pass.interpreter.register_bytes * team_size(device->node);
		pass.registers = pool_allocate(device->pool, bytes);
		if (!pass.registers)
			return failed();
	}
	walk_run(walk, device, command->program->length + 1, fold_tile, &pass);
	if (pass.registers)
		pool_free(device->pool, pass.registers, bytes);
	return LT_OK;
}

/* Chooses the largest blocks that fit. Their axis is -1 if one block holds all that is reduced. */
static struct blocks choose_blocks(const lt_shape *shape, axis_set reduced)
{
	int64_t max_length = MAX_FOLD_LENGTH, row = 1;

	for (int axis = shape->ndim - 1; axis >= 0 && !has_axis(reduced, axis); axis--)
		row *= shape->dims[axis];
	if (row >= WIDE_ROW)
		max_length = WIDE_ROW_FOLD_LENGTH;
	for (int axis = shape->ndim - 1; axis >= 0; axis--) {
		if (!has_axis(reduced, axis))
			continue;
		if (shape->dims[axis] > max_length)
			return (struct blocks){ axis, max_length, shape->dims[axis] / max_length };
		max_length /= shape->dims[axis];
	}
	return (struct blocks){ .axis = -1 };
}

static lt_status reduce(const struct reduction *reduction);

/*
 * Reduces the full blocks, then the shorter ones at the end of the axis, and then all the results.
 */
static lt_status reduce_through(const struct reduction *reduction, const struct blocks *blocks,
				const struct view *values, const struct view *positions)
{
	const struct command *command = reduction->command;
	int64_t extent = command->in[0]->shape.dims[blocks->axis],
		end = blocks->count * blocks->step;
	struct program load = { .length = 1,
				.code = { { .op = OP_LOAD, .dtype = values->dtype } } };
	struct command again = *command;
	struct reduction first = *reduction, rest = *reduction;

	first.values = values;
	first.positions = positions;
	TRY(fold_blocks(&first, blocks));
	if (end < extent)
		TRY(fold_blocks(&first, &(struct blocks){ blocks->axis, extent - end, 1, end,
							  blocks->count }));

	again.input_count = 1;
	again.in[0] = values;
	again.program = &load;
	rest.command = &again;
	rest.origins = positions;
	return reduce(&rest);
}

static lt_status reduce_in_passes(const struct reduction *reduction, const struct blocks *blocks)
{
	const struct view *leader = leading_input(reduction->command);
	struct temporary values = { 0 }, positions = { 0 };
	lt_shape shape = leader->shape;
	int order[LT_MAX_RANK];
	lt_status status;

	shape.dims[blocks->axis] = ceil_div(shape.dims[blocks->axis], blocks->step);
	for (int axis = blocks->axis + 1; axis < shape.ndim; axis++)
		if (has_axis(reduction->reduced, axis))
			shape.dims[axis] = 1;
	values.view.shape = shape;
	values.view.dtype = result_dtype(reduction->command->program);
	view_axis_order(leader, order);
	view_set_dense(&values.view, order);
	status = temporary_allocate(&values, reduction->device);

	if (!status && reduction->positions) {
		/*
		 * The reduced axes go innermost, so a position in a block is also an offset in this
		 * array.
		 */
		int64_t row = count_along(reduction->reduced, &shape, positions.view.strides, 1);

		count_along(~reduction->reduced, &shape, positions.view.strides, row);
		positions.view.shape = shape;
		positions.view.dtype = LT_I64;
		status = temporary_allocate(&positions, reduction->device);
	}
	if (!status)
		status = reduce_through(reduction, blocks, &values.view,
					reduction->positions ? &positions.view : NULL);
	temporary_free(&positions, reduction->device);
	temporary_free(&values, reduction->device);
	return status;
}

static lt_status reduce(const struct reduction *reduction)
{
	struct blocks blocks = choose_blocks(&reduction->command->in[0]->shape, reduction->reduced);

	if (blocks.axis < 0)
		return fold_blocks(reduction, &blocks);
	return reduce_in_passes(reduction, &blocks);
}

static lt_status fold_nothing(const struct device *device, const struct command *command)
{
	uint8_t identity = command->fold == FOLD_PRODUCT;
	struct storage storage = { .base = (char *)&identity };
	struct view everywhere = { &storage, 0, LT_U8, command->out[0]->shape };

	return cpu_copy(device, command->out[0], &everywhere);
}

lt_status cpu_reduce(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0];
	struct reduction reduction = { device, command };

	if (!view_numel(command->in[0]))
		return fold_nothing(device, command);
	for (int axis = 0; axis < out->shape.ndim; axis++)
		if (out->shape.dims[axis] != command->in[0]->shape.dims[axis])
			reduction.reduced |= 1u << axis;
	if (command->fold == FOLD_ARGMIN || command->fold == FOLD_ARGMAX)
		reduction.positions = out;
	else
		reduction.values = out;
	return reduce(&reduction);
}
