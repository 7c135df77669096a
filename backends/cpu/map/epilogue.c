/* SPDX-License-Identifier: MIT */
/* Running the map that follows a product, a block at a time. */
#include "cpu/map/epilogue.h"

#include <math.h>

#include "cpu/runtime/commands.h"

static bool read_bound(const struct instruction *step, float *bound)
{
	*bound = step->op == OP_CONSTANT ? (float)step->constant.f : NAN;
	return !isnan(*bound);
}

/* Takes an activation off the end of the program. Returns the step that is then the last. */
static const struct instruction *read_activation(struct finish *finish,
						 const struct program *program)
{
	const struct instruction *code = program->code, *last = &code[program->results[0]];

	if (last->op == OP_RELU)
		finish->activation = ACTIVATION_RELU;
	else if (last->op == OP_CLAMP && read_bound(&code[last->args[1]], &finish->low) &&
		 read_bound(&code[last->args[2]], &finish->high))
		finish->activation = ACTIVATION_CLAMP;
	return finish->activation ? &code[last->args[0]] : last;
}

/* Returns true if the step loads an operand of the result's layout, and says how far that lies. */
static bool loads_beside(const struct epilogue *epilogue, const struct instruction *step,
			 uintptr_t *distance)
{
	const struct view *out = &epilogue->views[epilogue->map.input_count], *in;

	if (step->op != OP_LOAD)
		return false;
	in = &epilogue->views[step->args[0]];
	for (int axis = 0; axis < out->shape.ndim; axis++)
		if (out->shape.dims[axis] > 1 && in->strides[axis] != out->strides[axis])
			return false;
	*distance = (uintptr_t)view_data(in) - (uintptr_t)view_data(out);
	return true;
}

/* The map reads the product's sums from its own result, which is at a distance of 0. */
static bool read_finish(struct finish *finish, const struct epilogue *epilogue)
{
	const struct program *program = epilogue->map.program;
	const struct instruction *sum;
	uintptr_t first, second;

	*finish = (struct finish){ 0 };
	if (epilogue->map.out[0]->dtype != LT_F32)
		return false;
	sum = read_activation(finish, program);
	if (sum->op != OP_ADD)
		return loads_beside(epilogue, sum, &first) && !first;
	if (!loads_beside(epilogue, &program->code[sum->args[0]], &first) ||
	    !loads_beside(epilogue, &program->code[sum->args[1]], &second))
		return false;
	finish->residual = first ?: second;
	return !first != !second;
}

const struct epilogue *epilogue_of(struct epilogue *epilogue, const struct command *command,
				   int axis)
{
	const struct command *map = command->epilogue;
	const lt_shape *shape = &command->out[0]->shape;
	lt_shape matrix;

	if (!map)
		return NULL;
	matrix = LT_SHAPE(shape_numel(shape) / shape->dims[axis], shape->dims[axis]);
	for (int i = 0; i <= map->input_count; i++) {
		struct view *view = &epilogue->views[i];

		*view = *(i < map->input_count ? map->in[i] : map->out[0]);
		for (int from = axis; from + 1 < shape->ndim; from++)
			view_swap_axes(view, from, from + 1);
		if (!view_reshape(view, &matrix))
			return NULL;
	}
	epilogue->map = *map;
	epilogue->is_simple = read_finish(&epilogue->finish, epilogue);
	return epilogue;
}

/* The other threads are busy with the product, so this map runs on the calling thread. */
void epilogue_run(const struct epilogue *epilogue, const struct device *device, const char *first,
		  int64_t rows, int64_t columns)
{
	struct command map = epilogue->map;
	const struct view *out = &epilogue->views[map.input_count];
	int64_t position = (first - view_data(out)) / dtypes[out->dtype].size;
	struct view block[MAX_INPUTS + 1];

	for (int i = 0; i <= map.input_count; i++) {
		block[i] = epilogue->views[i];
		view_narrow(&block[i], 0, position / out->shape.dims[1], rows, 1);
		view_narrow(&block[i], 1, position % out->shape.dims[1], columns, 1);
	}
	for (int i = 0; i < map.input_count; i++)
		map.in[i] = &block[i];
	map.out[0] = &block[map.input_count];
	cpu_map(device, &map);
}

lt_status epilogue_finish(const struct device *device, const struct command *command,
			  const struct epilogue *by_block)
{
	return command->epilogue && !by_block ? cpu_map(device, command->epilogue) : LT_OK;
}
