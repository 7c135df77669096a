/* SPDX-License-Identifier: MIT */
/* Preparing the left operand of a product by an encoded weight. */
#include <string.h>

#include "cpu/linear/layer.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/team.h"

enum { TASK_ELEMENTS = 1 << 14 };

/* Returns the dtype in which any but an integer_kernel takes the rows. */
static lt_dtype row_dtype(const struct layer *layer)
{
	if (layer->form == WORDS_I8_QUADS)
		return LT_U8;
	return layer->form == WORDS_BF16_PAIRS ? LT_BF16 : LT_F32;
}

static bool is_read_in_place(const struct layer *layer)
{
	const struct view *x = layer->command->in[0];

	return !layer->integer_kernel && x->dtype == row_dtype(layer) && x->strides[1] == 1 &&
	       layer->depth % SLICE_UNIT == 0;
}

/* A slice's rows lie together, so that a kernel reads them as one stream. */
static int64_t prepared_stride(const struct layer *layer)
{
	if (layer->integer_kernel)
		return integer_row_bytes(layer->integer_kernel->dot);
	return SLICE_DEPTH * dtypes[row_dtype(layer)].size + CACHE_LINE;
}

int64_t left_bytes(const struct layer *layer, int64_t rows)
{
	if (is_read_in_place(layer))
		return 0;
	return saturating_multiply(rows * prepared_stride(layer), layer->slices);
}

/*
 * Returns one slice of a row as `dtype`, with zeros up to a multiple of SLICE_UNIT. It is copied to
 * `room` unless it already has that form.
 */
static const void *load_slice(const struct layer *layer, int64_t row, int64_t slice, void *room,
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
	} else if (x->dtype == dtype && depth % SLICE_UNIT == 0) {
		return from;
	}
	if (x->dtype == dtype)
		memcpy(room, from, depth * size);
	else
		cast_kernels()->convert(room, dtype, from, x->dtype, depth);
	memset((char *)room + depth * dtypes[dtype].size, 0,
	       (round_up(depth, SLICE_UNIT) - depth) * dtypes[dtype].size);
	return room;
}

static void prepare_slice(const struct layer *layer, int64_t row, int64_t slice)
{
	void *to = (char *)layer->left + row * layer->left_stride + slice * layer->slice_stride;
	int depth = (int)round_up(slice_depth(layer, slice), SLICE_UNIT);
	lt_dtype dtype = layer->command->in[0]->dtype;
	struct integer_form form = { layer->integer_kernel, layer->group, layer->zero,
				     dtype == LT_U8 };
	float room[SLICE_DEPTH];
	const void *floats;

	if (layer->method == ROUNDED_ROWS) {
		integer_strip_kernels()->round(to, load_slice(layer, row, slice, room, LT_F32),
					       depth, form);
	} else if (layer->method == EXACT_INTEGERS) {
		integer_strip_kernels()->take(to, load_slice(layer, row, slice, room, dtype), depth,
					      form);
	} else {
		floats = load_slice(layer, row, slice, to, row_dtype(layer));
		if (floats != to)
			memcpy(to, floats, (size_t)depth * dtypes[dtype].size);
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
	int64_t end = min64(first + rows_per_task(layer), layer->rows);

	for (int64_t row = first; row < end; row++)
		for (int64_t slice = 0; slice < layer->slices; slice++)
			prepare_slice(layer, row, slice);
}

void prepare_left(struct layer *layer, char *room)
{
	const struct view *x = layer->command->in[0];
	int64_t rows = layer->rows;

	if (is_read_in_place(layer)) {
		layer->left_stride = x->strides[0] * dtypes[x->dtype].size;
		layer->slice_stride = SLICE_DEPTH * dtypes[x->dtype].size;
		layer->left = view_data(x) + layer->first_row * layer->left_stride;
		return;
	}
	layer->left = room;
	layer->left_stride = prepared_stride(layer);
	layer->slice_stride = rows * layer->left_stride;
	team_run(layer->device->node, ceil_div(rows, rows_per_task(layer)), prepare_task, layer);
}
