/* SPDX-License-Identifier: MIT */
/* Laying out a pass of a reduction, and reducing its blocks a tile at a time. */
#include "cpu/reduce/pass.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "cpu/runtime/team.h"

#define MAX_TILE_RESULTS 512

/* A kernel reads a tile from memory as two streams, and longer streams are quicker. */
#define MAX_UNCACHED_TILE_ELEMENTS (MAX_TILE_RESULTS * MAX_FOLD_LENGTH)

/*
 * This bounds a tile's pieces and lines together. A piece is longer than half of MAX_FOLD_LENGTH,
 * unless it ends a line.
 */
#define MAX_PARTIALS (4 * MAX_TILE_RESULTS)

/*
 * A block with fewer elements than this is transposed, so that a vector holds one element from each
 * of many blocks, unless as many blocks lie side by side already.
 */
#define MIN_ROW_LENGTH 16
#define ALL_INSIDE 0

static void store_positions(const struct pass *pass, const struct tile *results,
			    const char *extremes, const struct fold_block *block)
{
	const struct reduction *reduction = pass->reduction;
	const int64_t *origins =
		reduction->origins ? (int64_t *)view_data(reduction->origins) : NULL;
	uint16_t found[MAX_TILE_RESULTS + WIDEST_VECTOR];
	int64_t positions[MAX_TILE_RESULTS];

	fold_kernels()->find[result_dtype(reduction->command->program)](found, extremes, block);
	tile_load(results, pass->counter, (char *)positions);
	for (int64_t i = 0; i < results->count; i++) {
		int64_t position = positions[i] + found[i];

		positions[i] = origins ? origins[position] : position;
	}
	tile_store(results, pass->positions, (char *)positions);
}

/*
 * A call folds one piece of several lines. For lines from memory, those are one from each half of
 * the tile, which is then read in two unbroken streams.
 */
static void fold_in_pieces(const struct pass *pass, char *results, const struct fold_block *lines,
			   int size)
{
	_Alignas(WIDEST_VECTOR) char partials[MAX_PARTIALS * sizeof(double) + WIDEST_VECTOR];
	const int64_t count = lines->outer, length = lines->length, piece = pass->piece;
	const int64_t pieces = ceil_div(length, piece);
	const int64_t apart = pass->outgrows_cache ? ceil_div(count, 2) : 1,
		      most = ceil_div(count, apart);
	char *totals = partials + pieces * count * size;

	for (int64_t line = 0; line < apart; line++) {
		for (int64_t i = 0; i < pieces; i++) {
			int64_t taken = min64(piece, length - i * piece);
			struct fold_block some = { lines->data + (line * length + i * piece) * size,
						   lines->end,
						   .outer = min64(most, count - line * most),
						   .length = taken,
						   .inner = 1,
						   .gap = apart * length - taken };

			pass->fold(partials + (i * count + line * most) * size, &some);
		}
	}
	pass->fold(apart > 1 ? totals : results,
		   &(struct fold_block){ partials, totals, 1, pieces, count });
	for (int64_t i = 0; apart > 1 && i < count; i++)
		memcpy(results + (i / 2 + i % 2 * apart) * size, totals + i * size, size);
}

/* Takes each line of an extreme as one piece, and returns true unless some result is a zero. */
static bool try_whole_lines(const struct pass *pass, char *results, const struct fold_block *lines,
			    int size)
{
	enum fold fold = pass->reduction->command->fold;

	if (fold != FOLD_MIN && fold != FOLD_MAX)
		return false;
	pass->fold(results, lines);
	return !has_zero(results, lines->outer, size);
}

static void fold_tile(const void *context, const struct tile *tile, int worker)
{
	const struct pass *pass = context;
	int size = dtypes[result_dtype(pass->interpreter.program)].size;
	_Alignas(WIDEST_VECTOR) char stack[REGISTER_BYTES];
	_Alignas(WIDEST_VECTOR) char values[MAX_TILE_RESULTS * sizeof(double) + WIDEST_VECTOR];
	char *registers = pass->registers ?
				  pass->registers + worker * pass->interpreter.register_bytes :
				  stack;
	const char *data = interpreter_run(&pass->interpreter, tile, registers);
	struct fold_block block = { data, data + tile->count * size, 1, pass->length, 1 };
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
	if (!pass->piece)
		pass->fold(values, &block);
	else if (!try_whole_lines(pass, values, &block, size))
		fold_in_pieces(pass, values, &block, size);
	if (pass->reduction->values)
		tile_store(&results, pass->values, values);
	if (pass->reduction->positions)
		store_positions(pass, &results, values, &block);
}

int leading_input(const struct command *command)
{
	int64_t most = 0;
	int leader = 0;

	for (int i = 0; i < command->input_count; i++) {
		const struct view *input = command->in[i];
		int64_t count = 1;

		for (int axis = 0; axis < input->shape.ndim; axis++)
			count *= input->strides[axis] ? input->shape.dims[axis] : 1;
		if (count > most) {
			most = count;
			leader = i;
		}
	}
	return leader;
}

bool reduces_lines(const struct reduction *reduction)
{
	const struct view *leader = reduction->command->in[leading_input(reduction->command)];

	for (int axis = leader->shape.ndim - 1; axis >= 0; axis--)
		if (has_axis(reduction->reduced, axis) && leader->shape.dims[axis] > 1)
			return llabs(leader->strides[axis]) == 1;
	return false;
}

int64_t count_along(axis_set set, const lt_shape *shape, int64_t *strides, int64_t unit)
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
 * axes in memory, with a stride below `inner_limit`, or the others.
 */
static void add_kept_axes(struct pass *pass, const struct blocks *blocks, const struct view *leader,
			  const int *order, int64_t inner_limit, bool inside)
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
		if (inside != (inner_limit == ALL_INSIDE || (stride && stride < inner_limit)))
			continue;
		added = walk_add_axis(&pass->walk, axis, extent);
		for (int operand = 0; operand < pass->values; operand++)
			added->strides[operand] *= step;
	}
}

/* Returns a block's extent along any axis. */
static int64_t block_extent(const struct reduction *reduction, const struct blocks *blocks,
			    int axis)
{
	if (axis < blocks->axis || !has_axis(reduction->reduced, axis))
		return 1;
	return axis == blocks->axis ? blocks->step : reduction->command->in[0]->shape.dims[axis];
}

static void add_axes(struct pass *pass, const struct blocks *blocks)
{
	const struct view *leader = pass->reduction->command->in[pass->leader];
	int64_t extents[LT_MAX_RANK] = { 0 }, block_stride = INT64_MAX, side_by_side = 1;
	int order[LT_MAX_RANK];

	for (int axis = 0; axis < leader->shape.ndim; axis++) {
		extents[axis] = block_extent(pass->reduction, blocks, axis);
		if (extents[axis] > 1 && leader->strides[axis])
			block_stride = min64(block_stride, llabs(leader->strides[axis]));
	}
	for (int axis = 0; axis < leader->shape.ndim; axis++)
		if (!has_axis(pass->reduction->reduced, axis) && leader->strides[axis] &&
		    llabs(leader->strides[axis]) < block_stride)
			side_by_side *= leader->shape.dims[axis];
	if (pass->length < MIN_ROW_LENGTH && (pass->length == 1 || side_by_side < MIN_ROW_LENGTH))
		block_stride = ALL_INSIDE;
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

/*
 * A sum of narrow integers ends with a cast to 64 bits, which a kernel for lines can do in its
 * registers. If so, this chooses that kernel, and puts the rest of the program in `shorter`.
 */
static bool absorbs_cast(struct pass *pass, struct program *shorter)
{
	const struct command *command = pass->reduction->command;
	const struct program *program = command->program;
	const struct instruction *cast = &program->code[program->length - 1];
	fold_kernel *kernel;

	if (command->fold != FOLD_SUM || cast->op != OP_CAST ||
	    (cast->dtype != LT_I64 && cast->dtype != LT_U64) || pass->piece ||
	    pass->length < MIN_ROW_LENGTH || !reduces_lines(pass->reduction))
		return false;
	kernel = fold_kernels()->widening_sum[program->code[cast->args[0]].dtype];
	if (!kernel)
		return false;
	pass->fold = kernel;
	memcpy(shorter, program, program_bytes(program));
	shorter->length--;
	shorter->results[0] = cast->args[0];
	return true;
}

static lt_status fold_tiles(struct pass *pass, const struct blocks *blocks)
{
	const struct device *device = pass->reduction->device;
	const bool reads_once =
		pass->interpreter.program->length == 1 && !pass->reduction->positions;
	int64_t capacity = min64(pass->outgrows_cache && reads_once ? MAX_UNCACHED_TILE_ELEMENTS :
								      MAX_TILE_ELEMENTS,
				 MAX_TILE_RESULTS * pass->length);
	int64_t line = blocks->count * pass->length;
	size_t bytes = 0;

	/* A tile that keeps to one line is dense, and so is not copied. */
	if (line >= MAX_LINE_LENGTH / 2 && reduces_lines(pass->reduction))
		capacity = min64(capacity, line);
	interpreter_plan(&pass->interpreter, &pass->walk, capacity);
	pass->registers = NULL;
	if (pass->interpreter.register_bytes > REGISTER_BYTES) {
		bytes = pass->interpreter.register_bytes * team_size(device->node);
		pass->registers = pool_allocate(device->pool, bytes);
		if (!pass->registers)
			return failed();
	}
	walk_run(&pass->walk, device, interpreter_cost(&pass->interpreter), fold_tile, pass);
	if (pass->registers)
		pool_free(device->pool, pass->registers, bytes);
	return LT_OK;
}

lt_status fold_blocks(const struct reduction *reduction, const struct blocks *blocks)
{
	struct command command = *reduction->command;
	int64_t position_strides[LT_MAX_RANK], counter_strides[LT_MAX_RANK] = { 0 };
	struct program shorter;
	struct pass pass;
	struct walk *walk = &pass.walk;

	pass.reduction = reduction;
	pass.leader = leading_input(&command);
	pass.piece = blocks->piece;
	pass.outgrows_cache = outgrows_cache(command.in[pass.leader]);
	pass.length = 1;
	for (int axis = 0; axis < command.in[0]->shape.ndim; axis++)
		pass.length *= block_extent(reduction, blocks, axis);
	pass.fold = fold_kernels()->fold[value_fold(command.fold)][result_dtype(command.program)];
	if (absorbs_cast(&pass, &shorter))
		command.program = &shorter;
	interpreter_start(&pass.interpreter, walk, &command, position_strides);
	if (reduction->positions) {
		count_along(reduction->reduced, &command.in[0]->shape, counter_strides, 1);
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
	return fold_wide_rows(&pass) ? LT_OK : fold_tiles(&pass, blocks);
}
