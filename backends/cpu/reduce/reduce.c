/* SPDX-License-Identifier: MIT */
/*
 * The reduce command. A pass reduces blocks of consecutive positions, and the next pass reduces the
 * blocks' results, so rounding errors grow with the logarithm of the count. Where the order could
 * change a result, the blocks depend only on the extents of the reduced axes: not on the strides,
 * the threads, or the number of results.
 */
#include "core/error.h"
#include "cpu/reduce/pass.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/temporary.h"

/*
 * If the kept axes form rows this wide, a search for extremes takes shorter blocks, which leaves
 * room in a tile for long runs of memory.
 */
#define WIDE_ROW 64
#define WIDE_ROW_FOLD_LENGTH 64

static int64_t longest_block(const struct reduction *reduction)
{
	const lt_shape *shape = &reduction->command->in[0]->shape;
	int64_t row = 1;

	if (!reduction->positions && is_float(reduction->values->dtype))
		return MAX_FOLD_LENGTH;
	if (reduces_lines(reduction))
		return MAX_LINE_LENGTH;
	for (int axis = shape->ndim - 1; axis >= 0 && !has_axis(reduction->reduced, axis); axis--)
		row *= shape->dims[axis];
	return reduction->positions && row >= WIDE_ROW ? WIDE_ROW_FOLD_LENGTH : MAX_FOLD_LENGTH;
}

/* Chooses the largest blocks that fit. *later gets their extent over the axes after their own. */
static struct blocks choose_blocks(const struct reduction *reduction, int64_t *later)
{
	const lt_shape *shape = &reduction->command->in[0]->shape;
	int64_t room = longest_block(reduction);

	*later = 1;
	for (int axis = shape->ndim - 1; axis >= 0; axis--) {
		if (!has_axis(reduction->reduced, axis))
			continue;
		if (shape->dims[axis] > room)
			return (struct blocks){ axis, room, shape->dims[axis] / room };
		room /= shape->dims[axis];
		*later *= shape->dims[axis];
	}
	return (struct blocks){ .axis = -1 };
}

static lt_status reduce(const struct reduction *reduction);

/* Finishes a reduction from the results of an earlier pass, and their positions or NULL. */
static lt_status reduce_partials(const struct reduction *reduction, const struct view *values,
				 const struct view *positions)
{
	struct program load = { .length = 1,
				.code = { { .op = OP_LOAD, .dtype = values->dtype } } };
	struct command again = *reduction->command;
	struct reduction rest = *reduction;

	again.input_count = 1;
	again.in[0] = values;
	again.program = &load;
	rest.command = &again;
	rest.origins = positions;
	return reduce(&rest);
}

/* Makes room for `count` results along `axis`, and for one along each later reduced axis. */
static lt_status allocate_partials(const struct reduction *reduction, int axis, int64_t count,
				   struct temporary *values)
{
	const struct view *leader = reduction->command->in[leading_input(reduction->command)];
	lt_shape *shape = &values->view.shape;
	int order[LT_MAX_RANK];

	*shape = leader->shape;
	shape->dims[axis] = count;
	while (++axis < shape->ndim)
		if (has_axis(reduction->reduced, axis))
			shape->dims[axis] = 1;
	values->view.dtype = result_dtype(reduction->command->program);
	view_axis_order(leader, order);
	view_set_dense(&values->view, order);
	return temporary_allocate(values, reduction->device);
}

/* The reduced axes go innermost, so a position in a block is also an offset in this array. */
static lt_status allocate_positions(const struct reduction *reduction, const lt_shape *shape,
				    struct temporary *positions)
{
	int64_t row = count_along(reduction->reduced, shape, positions->view.strides, 1);

	count_along(~reduction->reduced, shape, positions->view.strides, row);
	positions->view.shape = *shape;
	positions->view.dtype = LT_I64;
	return temporary_allocate(positions, reduction->device);
}

/*
 * Reduces the full blocks, then the shorter ones at the end of the axis, and then all the results.
 */
static lt_status reduce_in_passes(const struct reduction *reduction, const struct blocks *blocks)
{
	int64_t extent = reduction->command->in[0]->shape.dims[blocks->axis];
	int64_t end = blocks->count * blocks->step;
	struct temporary values = { 0 }, positions = { 0 };
	struct reduction first = *reduction;
	lt_status status;

	first.values = &values.view;
	first.positions = reduction->positions ? &positions.view : NULL;
	status =
		allocate_partials(reduction, blocks->axis, ceil_div(extent, blocks->step), &values);
	if (!status && first.positions)
		status = allocate_positions(reduction, &values.view.shape, &positions);
	if (!status)
		status = fold_blocks(&first, blocks);
	if (!status && end < extent)
		status = fold_blocks(&first, &(struct blocks){ blocks->axis, extent - end, 1, end,
							       blocks->count });
	if (!status)
		status = reduce_partials(reduction, first.values, first.positions);
	temporary_free(&positions, reduction->device);
	temporary_free(&values, reduction->device);
	return status;
}

/*
 * Reduces `axis` and the later axes to the end, so that a line may be taken whole, and then the
 * rest.
 */
static lt_status reduce_later_axes_first(const struct reduction *reduction, int axis)
{
	struct reduction first = *reduction, rest = *reduction;
	struct temporary values = { 0 };
	lt_status status = allocate_partials(reduction, axis, 1, &values);

	first.reduced &= ~0u << axis;
	first.values = &values.view;
	rest.reduced &= ~first.reduced;
	if (!status)
		status = reduce(&first);
	if (!status)
		status = reduce_partials(&rest, &values.view, NULL);
	temporary_free(&values, reduction->device);
	return status;
}

static lt_status reduce(const struct reduction *reduction)
{
	int64_t later, length;
	struct blocks blocks = choose_blocks(reduction, &later);

	if (blocks.axis < 0)
		return fold_blocks(reduction, &blocks);
	if (reduction->positions)
		return reduce_in_passes(reduction, &blocks);
	if (reduction->reduced & ~(~0u << blocks.axis))
		return reduce_later_axes_first(reduction, blocks.axis);
	length = reduction->command->in[0]->shape.dims[blocks.axis] * later;
	if (length <= MAX_LINE_LENGTH && reduces_lines(reduction))
		return fold_blocks(reduction, &(struct blocks){ -1, .piece = blocks.step * later });
	return reduce_in_passes(reduction, &blocks);
}

static lt_status fold_nothing(const struct device *device, const struct command *command)
{
	uint8_t identity = command->fold == FOLD_PRODUCT;
	struct storage storage = { .base = (char *)&identity };
	struct view everywhere = { &storage, 0, LT_U8, command->out[0]->shape };

	return cpu_copy(device, command->out[0], &everywhere);
}

/* Returns true for any() or all() of many elements, whose program gives 0 or 1. */
static bool is_long_truth_test(const struct command *command)
{
	const struct program *program = command->program;
	const struct instruction *last = &program->code[program->results[0]];

	return (command->fold == FOLD_MIN || command->fold == FOLD_MAX) && last->op == OP_CAST &&
	       last->dtype == LT_U8 && program->code[last->args[0]].dtype == LT_BOOL &&
	       !program_has(program, OP_POSITION, OP_POSITION) &&
	       view_numel(command->out[0]) == 1 &&
	       view_numel(command->in[0]) >= 16 * MAX_LINE_LENGTH;
}

/* Reduces a corner of the inputs that has the leading one's first elements in memory. */
static lt_status reduce_sample(struct reduction reduction)
{
	struct command command = *reduction.command;
	const struct view *leader = command.in[leading_input(&command)];
	struct view corners[MAX_INPUTS];
	lt_shape shape = leader->shape;
	int64_t room = MAX_LINE_LENGTH;
	int order[LT_MAX_RANK];

	view_axis_order(leader, order);
	for (int i = shape.ndim - 1; i >= 0; i--) {
		shape.dims[order[i]] = min64(shape.dims[order[i]], room);
		room /= shape.dims[order[i]];
	}
	for (int i = 0; i < command.input_count; i++) {
		corners[i] = *command.in[i];
		corners[i].shape = shape;
		command.in[i] = &corners[i];
	}
	reduction.command = &command;
	return reduce(&reduction);
}

lt_status cpu_reduce(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0];
	struct reduction reduction = { device, command };

	if (!view_numel(command->in[0]))
		return fold_nothing(device, command);
	if (fold_short_line(command))
		return LT_OK;
	for (int axis = 0; axis < out->shape.ndim; axis++)
		if (out->shape.dims[axis] != command->in[0]->shape.dims[axis])
			reduction.reduced |= 1u << axis;
	if (command->fold == FOLD_ARGMIN || command->fold == FOLD_ARGMAX)
		reduction.positions = out;
	else
		reduction.values = out;
	if (is_long_truth_test(command)) {
		/* One true element decides any(), and one false element decides all(). */
		TRY(reduce_sample(reduction));
		if (*view_data(out) == (command->fold == FOLD_MAX))
			return LT_OK;
	}
	return reduce(&reduction);
}
