/* SPDX-License-Identifier: MIT */
/* Bringing one slice of an encoded weight into the form that the multiplying kernels read. */
#include <string.h>

#include "cpu/linear/layer.h"

/* A packed weight is prefetched this far beyond the slice that is being read. */
enum { PACKED_LEAD = 8 * KiB };

/* Takes one of `parts` equal parts off the front of `ahead`. */
static struct read_ahead take_part(struct read_ahead *ahead, int parts)
{
	struct read_ahead part = { ahead->next, ahead->bytes / parts & -CACHE_LINE };

	ahead->next += part.bytes;
	ahead->bytes -= part.bytes;
	return part;
}

/*
 * Packs a slice of rows into reader->blocks. A ragged one is first copied, and padded with zeros.
 */
static void interleave_slice(const struct layer *layer, struct weight_reader *reader,
			     const char *from, int64_t row_stride, int64_t rows, int64_t depth,
			     struct read_ahead ahead)
{
	const struct encoding *encoding = layer->encoding;
	int64_t blocks = ceil_div(depth, encoding->elements), bytes = blocks * encoding->bytes;

	if (rows < PACKED_ROWS || depth % encoding->elements) {
		memset(reader->padded, 0, PACKED_ROWS * bytes);
		for (int64_t row = 0; row < rows; row++)
			memcpy(reader->padded + row * bytes, from + row * row_stride,
			       encoded_row_bytes(encoding, depth));
		from = reader->padded;
		row_stride = bytes;
	}
	unpack_kernels()->interleave(encoding, reader->blocks, from, row_stride, (int)blocks,
				     ahead);
}

static void read_affine(const struct layer *layer, struct slice *slice, int64_t row, int64_t rows,
			int64_t first)
{
	const struct view *scale = layer->command->in[2], *zero_point = layer->command->in[3];
	int64_t offset = row * scale->strides[0];

	unpack_kernels()->unpack_affine(
		slice, layer->encoding,
		&(struct affine_strip){ (const float *)view_data(scale) + offset,
					(const uint8_t *)view_data(zero_point) + offset,
					layer->command->linear.block ?: layer->depth,
					scale->shape.dims[1], scale->strides[1],
					scale->strides[0] != 0, (int)rows },
		first, layer->form);
}

/*
 * Each stage prefetches a part of what lies ahead, so that memory is never idle. Unpacked rows are
 * too many streams for the hardware to follow, so while one strip is read, the next is prefetched
 * in the order of its memory.
 */
struct read_ahead read_slice(const struct layer *layer, struct weight_reader *reader, int64_t strip,
			     int64_t slice)
{
	const struct encoding *encoding = layer->encoding;
	const struct view *values = layer->command->in[1];
	int64_t stride = values->strides[0] * dtypes[values->dtype].size;
	int64_t row = strip * PACKED_ROWS, rows = min64(PACKED_ROWS, layer->columns - row);
	int64_t depth = slice_depth(layer, slice),
		at = encoded_row_bytes(encoding, slice * SLICE_DEPTH);
	struct read_ahead ahead = { .bytes = strip_bytes(encoding, depth) };
	const char *blocks = reader->blocks;

	if (layer->command->linear.is_packed) {
		blocks = view_data(values) + strip * stride + at * PACKED_ROWS;
		ahead.next = blocks + ahead.bytes + PACKED_LEAD;
	} else if (values->strides[1] != 1 && values->shape.dims[1] > 1) {
		unpack_kernels()->interleave_steps(
			reader->blocks, view_data(values) + row * stride + at * values->strides[1],
			values->strides[1] * dtypes[values->dtype].size, (int)depth, (int)rows);
		ahead = (struct read_ahead){ blocks };
	} else {
		const char *from = view_data(values) + row * stride;

		ahead.next = from + (stride + at) * PACKED_ROWS;
		interleave_slice(layer, reader, from + at, stride, rows, depth,
				 take_part(&ahead, layer->unpack ? 3 : 2));
	}
	reader->slice.depth = (int)round_up(depth, SLICE_UNIT);
	reader->slice.zero = layer->zero;
	reader->slice.group = (int)min64(layer->group, reader->slice.depth);
	reader->slice.words = blocks;
	if (layer->unpack)
		layer->unpack(&reader->slice, blocks, take_part(&ahead, 3));
	if (encoding->scaling == SCALING_AFFINE)
		read_affine(layer, &reader->slice, row, rows, slice * SLICE_DEPTH);
	return ahead;
}
