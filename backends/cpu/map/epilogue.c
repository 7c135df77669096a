/* SPDX-License-Identifier: MIT */
/* Running the map that follows a product, a block at a time. */
#include "cpu/map/epilogue.h"

#include "cpu/runtime/commands.h"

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
