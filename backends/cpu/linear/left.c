/* SPDX-License-Identifier: MIT */
/* Preparing the left operand of a product by an encoded weight. */
#include <string.h>

#include "cpu/linear/layer.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/team.h"

enum { TASK_ELEMENTS = 1 << 14 };

static bool is_read_in_place(const struct layer *layer)
{
	const struct view *x = layer->command->in[0];

	return !layer->integer_kernel && x->dtype == LT_F32 && x->strides[1] == 1 &&
	       layer->depth % SLICE_UNIT == 0;
}

/* A slice's rows lie together, so that a kernel reads them as one stream. */
static int64_t prepared_stride(const struct layer *layer)
{
	if (layer->integer_kernel)
		return integer_row_bytes(layer->integer_kernel->value_bytes);
	return SLICE_DEPTH * sizeof(float) + CACHE_LINE;
}

int64_t left_bytes(const struct layer *layer, int64_t rows)
{
	if (is_read_in_place(layer))
		return 0;
	return saturating_multiply((rows + has_row_of_ones(layer)) * prepared_stride(layer),
				   layer->slices);
}

/* Copies one slice of a row to `to` as `dtype`, with zeros up to a multiple of SLICE_UNIT. */
static void load_slice(const struct layer *layer, int64_t row, int64_t slice, void *to,
		       lt_dtype dtype)
{
	const struct view *x = layer->command->in[0];
	int64_t size = dtypes[x->dtype].size, depth = slice_depth(layer, slice);
	char *from = view_data(x) + ((layer->first_row + row) * x->strides[0] +
				     slice * SLICE_DEPTH * x->strides[1]) *
					    size;
	float dense[SLICE_DEPTH];

	if (x->strides[1] != 1) {
		copy_kernels()->plane(&(struct plane){ (char *)dense, 0, 1 },
				      &(struct plane){ from, 0, x->strides[1] }, 1, depth,
				      (int)size);
		from = (char *)dense;
	}
	if (size == dtypes[dtype].size)
		memcpy(to, from, depth * size);
	else
		cast_kernels()->convert(to, dtype, from, x->dtype, depth);
	for (int64_t i = 0; x->dtype == LT_U8 && i < depth; i++)
		((uint8_t *)to)[i] ^= 0x80;
	memset((char *)to + depth * dtypes[dtype].size, 0,
	       (round_up(depth, SLICE_UNIT) - depth) * dtypes[dtype].size);
}

static void prepare_slice(const struct layer *layer, int64_t row, int64_t slice)
{
	void *to = (char *)layer->left + row * layer->left_stride + slice * layer->slice_stride;
	int depth = (int)round_up(slice_depth(layer, slice), SLICE_UNIT);
	struct integer_form form = { layer->integer_kernel, layer->group, layer->zero };
	float floats[SLICE_DEPTH];
	int8_t bytes[SLICE_DEPTH];

	if (!layer->integer_kernel) {
		load_slice(layer, row, slice, to, LT_F32);
	} else if (layer->method == ROUNDED_ROWS) {
		load_slice(layer, row, slice, floats, LT_F32);
		integer_strip_kernels()->round(to, floats, depth, form);
	} else {
		if (row < layer->rows) {
			load_slice(layer, row, slice, bytes, LT_I8);
		} else {
			memset(bytes, 0, sizeof(bytes));
			memset(bytes, 1, slice_depth(layer, slice));
		}
		integer_strip_kernels()->take(to, bytes, depth, form);
	}
}

static int64_t rows_per_task(const struct layer *layer)
{
	return ceil_div(TASK_ELEMENTS, layer->depth);
}

static void prepare_task(void *context, int64_t task, int worker)
{
	const struct layer *layer = context;
	int64_t first = task * rows_per_task(layer);
	int64_t end = min64(first + rows_per_task(layer), layer->rows + has_row_of_ones(layer));

	for (int64_t row = first; row < end; row++)
		for (int64_t slice = 0; slice < layer->slices; slice++)
			prepare_slice(layer, row, slice);
}

void prepare_left(struct layer *layer, char *room)
{
	const struct view *x = layer->command->in[0];
	int64_t rows = layer->rows + has_row_of_ones(layer);

	if (is_read_in_place(layer)) {
		layer->left_stride = x->strides[0] * (int64_t)sizeof(float);
		layer->slice_stride = SLICE_DEPTH * sizeof(float);
		layer->left = view_data(x) + layer->first_row * layer->left_stride;
		return;
	}
	layer->left = room;
	layer->left_stride = prepared_stride(layer);
	layer->slice_stride = rows * layer->left_stride;
	team_run(layer->device->node, ceil_div(rows, rows_per_task(layer)), prepare_task, layer);
}
