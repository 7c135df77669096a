/* SPDX-License-Identifier: MIT */
/* The Winograd kernels of one instruction set. */
#include "cpu/ukernels/conv/winograd.h"

#include <stdlib.h>

#include "core/util.h"
#include "cpu/ukernels/conv/lanes.h"
#include "cpu/ukernels/conv/winograd_transforms.h"

/*
 * A group of tiles is multiplied at once. It is sized so that its sums fill most of the registers.
 */
#if VECTOR_BYTES == 64
enum { GROUP = 12, GRAD_CHANNELS = 8 };
#else
enum { GROUP = 6, GRAD_CHANNELS = 4 };
#endif
enum { WIDTH = LANES(vf32), VECTORS = 2, COLUMNS = VECTORS * WIDTH };

VECTOR_INLINE void store_points(float *to, int64_t plane, const vf32 *points)
{
	UNROLLED
	for (int i = 0; i < WINOGRAD_POINTS; i++, to += plane)
		vstore(to, points[i]);
}

#include "cpu/ukernels/conv/winograd_filter_points.h"

VECTOR_INLINE struct winograd_tile moved(struct winograd_tile at, int64_t rows, int64_t columns)
{
	return (struct winograd_tile){ at.image, at.slice, at.row + rows, at.column + columns };
}

/*
 * The hardware prefetcher cannot follow several rows at once. A prefetch cannot fault, so the
 * pixels need not exist.
 */
VECTOR_INLINE void prefetch_tile_below(const struct winograd_image *image, const float *first)
{
	UNROLLED
	for (int i = 0; i < 4; i++)
		__builtin_prefetch(first + (2 + i / 2) * image->row_stride +
					   i % 2 * image->pixel_stride,
				   0, 2);
}

/*
 * Finds the square of `side` by `side` pixels that starts at `at`. Those outside point to `zeros`.
 */
VECTOR_INLINE void find_pixels(const float **pixels, int side, const struct winograd_image *image,
			       struct winograd_tile at, const float *zeros)
{
	UNROLLED
	for (int i = 0; i < side; i++) {
		bool inside = (uint64_t)at.slice < (uint64_t)image->slices &&
			      (uint64_t)(at.row + i) < (uint64_t)image->height;
		const float *row = inside ? winograd_pixel(image, moved(at, i, -at.column)) : zeros;
		int64_t step = inside ? image->pixel_stride : 0;

		UNROLLED
		for (int j = 0; j < side; j++)
			pixels[i * side + j] = (uint64_t)(at.column + j) < (uint64_t)image->width ?
						       row + (at.column + j) * step :
						       zeros;
	}
}

VECTOR_INLINE void transform_vector(float *to, int64_t plane, const float *const *pixels,
				    int64_t channel, int64_t lanes)
{
	vf32 d[WINOGRAD_POINTS];

	UNROLLED
	for (int i = 0; i < 4; i++) {
		UNROLLED
		for (int j = 4 * i; j < 4 * i + 4; j++)
			d[j] = load_lanes(pixels[j] + channel, lanes);
		input_points(d + 4 * i, 1);
	}
	UNROLLED
	for (int i = 0; i < 4; i++)
		input_points(d + i, 4);
	store_points(to, plane, d);
}

/* Transforms all the channels of the 4x4 pixels that start at `at`. */
VECTOR_INLINE void transform_pixels(float *to, int64_t plane, const struct winograd_image *in,
				    struct winograd_tile at, const float *zeros)
{
	const float *pixels[WINOGRAD_POINTS], *ahead;
	int64_t c = 0;

	find_pixels(pixels, 4, in, at, zeros);
	ahead = pixels[10];
	for (; c + WIDTH <= in->channels; c += WIDTH) {
		prefetch_tile_below(in, ahead + c);
		transform_vector(to + c * GROUP, plane, pixels, c, WIDTH);
	}
	if (c < in->channels)
		transform_vector(to + c * GROUP, plane, pixels, c, in->channels % WIDTH);
}

/*
 * Each point's plane is [groups][vectors of channels][GROUP][WIDTH], the order that multiply()
 * reads.
 */
static void transform_input(const struct winograd_block *block)
{
	const struct winograd_image in = *block->in;
	const struct sliding *sliding = block->sliding;
	int64_t plane = winograd_plane(round_up(block->count, GROUP), block->depth);

	/* The last group is padded with copies of the last tile. */
	for (int64_t i = 0; i < round_up(block->count, GROUP); i++) {
		struct winograd_tile at = moved(block->tiles[min64(i, block->count - 1)],
						sliding[1].origin, sliding[2].origin);
		float *to = block->points + (i - i % GROUP) * block->depth + i % GROUP * WIDTH;

		at.slice = sliding[0].origin + at.slice * sliding[0].stride;
		for (int64_t tap = 0; tap < sliding[0].taps; tap++) {
			transform_pixels(to, plane, &in, at, block->zeros);
			at.slice += sliding[0].dilation;
			to += round_up(in.channels, WIDTH) * GROUP;
		}
	}
}

/*
 * Multiplies a group of tiles at one point. It prefetches at `ahead`, which advances by `lead`
 * elements for each channel.
 */
VECTOR_INLINE void multiply_group(float *to, const float *points, const float *filters,
				  int64_t depth, int tiles, int vectors, const float *ahead,
				  int64_t lead)
{
	const float *end = filters + depth * COLUMNS;
	vf32 sums[GROUP][VECTORS];

	UNROLLED
	for (int i = 0; i < tiles; i++)
		sums[i][0] = sums[i][1] = (vf32){ 0 };
	do {
		/*
		 * If this loop were unrolled, the compiler would interleave its steps and spill the
		 * sums.
		 */
		_Pragma("GCC unroll 1") for (int c = 0; c < WIDTH;
					     c++, filters += COLUMNS, ahead += lead)
		{
			vf32 left = vload(vf32, filters), right = vload(vf32, filters + WIDTH);

			__builtin_prefetch(ahead, 0, 2);
			UNROLLED
			for (int i = 0; i < tiles; i++) {
				vf32 point = vsplat(vf32, points[i * WIDTH + c]);

				sums[i][0] = vfma(point, left, sums[i][0]);
				if (vectors > 1)
					sums[i][1] = vfma(point, right, sums[i][1]);
			}
		}
		points += GROUP * WIDTH;
	} while (filters < end);
	UNROLLED
	for (int i = 0; i < tiles; i++) {
		vstore(to + i * COLUMNS, sums[i][0]);
		if (vectors > 1)
			vstore(to + i * COLUMNS + WIDTH, sums[i][1]);
	}
}

/* One point's filters stay in L1 for all the tiles, while the next point's are prefetched. */
VECTOR_INLINE void multiply_vectors(const struct winograd_block *block, const float *panel,
				    int vectors)
{
	int64_t depth = block->depth, count = block->count, padded_count = round_up(count, GROUP);
	int64_t lead = ceil_div(COLUMNS, padded_count / GROUP);

	for (int point = 0; point < WINOGRAD_POINTS; point++) {
		const float *filters = panel + point * winograd_plane(COLUMNS, depth);
		const float *ahead = filters + winograd_plane(COLUMNS, depth);
		const float *points = block->points + point * winograd_plane(padded_count, depth);
		float *sums = block->sums + point * winograd_plane(padded_count, COLUMNS);

		for (int64_t left = count; left > 0; left -= GROUP) {
			if (left > 2 * GROUP / 3)
				multiply_group(sums, points, filters, depth, GROUP, vectors, ahead,
					       lead);
			else if (left > GROUP / 3)
				multiply_group(sums, points, filters, depth, 2 * GROUP / 3, vectors,
					       ahead, lead);
			else
				multiply_group(sums, points, filters, depth, GROUP / 3, vectors,
					       ahead, lead);
			sums += GROUP * COLUMNS;
			points += GROUP * depth;
			ahead += lead * depth;
		}
	}
}

static void multiply(const struct winograd_block *block, const float *panel, int64_t channel)
{
	if (block->out->channels - channel > WIDTH)
		multiply_vectors(block, panel, VECTORS);
	else
		multiply_vectors(block, panel, 1);
}

/*
 * Transforms a tile's sums into pixels and stores them. Returns the sum of the four pixels without
 * their bias, which is finite only if they all are.
 */
VECTOR_INLINE vf32 restore_vector(const struct winograd_image *out, struct winograd_tile at,
				  const float *sums, int64_t plane, vf32 bias, int64_t lanes)
{
	vf32 m[WINOGRAD_POINTS];

	UNROLLED
	for (int i = 0; i < 4; i++) {
		UNROLLED
		for (int j = 4 * i; j < 4 * i + 4; j++, sums += plane)
			m[j] = vload(vf32, sums);
		output_pixels(m + 4 * i, 1);
	}
	output_pixels(m, 4);
	output_pixels(m + 1, 4);
	UNROLLED
	for (int i = 0; i < 4; i++)
		if ((i < 2 || at.row + 1 < out->height) &&
		    (i % 2 == 0 || at.column + 1 < out->width))
			store_lanes(winograd_pixel(out, moved(at, i / 2, i % 2)),
				    m[i / 2 * 4 + i % 2] + bias, lanes);
	return (m[0] + m[1]) + (m[4] + m[5]);
}

static void transform_output(const struct winograd_block *block, int64_t channel, const float *bias,
			     _Atomic bool *non_finite)
{
	int64_t plane = winograd_plane(round_up(block->count, GROUP), COLUMNS);
	int64_t columns = min64(COLUMNS, block->out->channels - channel);
	struct winograd_image out = *block->out;
	vf32 addends[VECTORS] = { 0 };

	out.data += channel;
	for (int j = 0; bias && j < columns; j += WIDTH)
		addends[j / WIDTH] = load_lanes(bias + channel + j, columns - j);
	for (int64_t i = 0; i < block->count; i++) {
		struct winograd_tile at = block->tiles[i];
		struct winograd_image part = out;
		vf32 total = { 0 };

		prefetch_tile_below(&out, winograd_pixel(&out, at));
		for (int j = 0; j < columns; j += WIDTH, part.data += WIDTH)
			total += restore_vector(&part, at, block->sums + i * COLUMNS + j, plane,
						addends[j / WIDTH], columns - j);
		if (unlikely(!all_finite(total)))
			non_finite[at.image] = true;
	}
}

static void transform_output_grad(const struct winograd_block *block, int64_t channel)
{
	int64_t padded_count = round_up(block->count, GROUP),
		plane = winograd_plane(padded_count, COLUMNS);
	int64_t columns = min64(COLUMNS, block->out->channels - channel);
	struct winograd_image out = *block->out;

	out.data += channel;
	for (int64_t i = 0; i < padded_count; i++) {
		/*
		 * The last group is padded with tiles that lie outside the image, and so are zero.
		 */
		struct winograd_tile at =
			i < block->count ? block->tiles[i] : (struct winograd_tile){ .row = -2 };
		const float *pixels[4];

		find_pixels(pixels, 2, &out, at, block->zeros);
		prefetch_tile_below(&out, winograd_pixel(&out, at));
		for (int j = 0; j < columns; j += WIDTH) {
			vf32 y[WINOGRAD_POINTS];

			UNROLLED
			for (int k = 0; k < 4; k++)
				y[k / 2 * 4 + k % 2] = load_lanes(pixels[k] + j, columns - j);
			output_grad_points(y, 1);
			output_grad_points(y + 4, 1);
			UNROLLED
			for (int k = 0; k < 4; k++)
				output_grad_points(y + k, 4);
			store_points(block->sums + i * COLUMNS + j, plane, y);
		}
	}
}

/* Adds the products for a few channels of one point, summed over all the tiles. */
VECTOR_INLINE void add_products(float *to, const float *points, const float *grads, int64_t tiles,
				int64_t depth, int vectors)
{
	vf32 sums[GRAD_CHANNELS][VECTORS];

	UNROLLED
	for (int c = 0; c < GRAD_CHANNELS; c++) {
		__builtin_prefetch(to + c * COLUMNS, 1);
		sums[c][0] = sums[c][1] = (vf32){ 0 };
	}
	for (; tiles; tiles -= GROUP, points += GROUP * depth) {
		UNROLLED
		for (int i = 0; i < GROUP; i++, grads += COLUMNS) {
			vf32 left = vload(vf32, grads), right = vload(vf32, grads + WIDTH);

			UNROLLED
			for (int c = 0; c < GRAD_CHANNELS; c++) {
				vf32 point = vsplat(vf32, points[i * WIDTH + c]);

				sums[c][0] = vfma(point, left, sums[c][0]);
				if (vectors > 1)
					sums[c][1] = vfma(point, right, sums[c][1]);
			}
		}
	}
	UNROLLED
	for (int i = 0; i < GRAD_CHANNELS * VECTORS; i++, to += WIDTH)
		if (i % VECTORS < vectors)
			vstore(to, vload(vf32, to) + sums[i / VECTORS][i % VECTORS]);
}

VECTOR_INLINE void multiply_grad_vectors(const struct winograd_block *block, float *panel,
					 int vectors)
{
	int64_t depth = block->depth, padded_count = round_up(block->count, GROUP);
	const float *points = block->points, *grads = block->sums;

	for (int point = 0; point < WINOGRAD_POINTS; point++) {
		for (int64_t c = 0; c < depth; c += GRAD_CHANNELS)
			add_products(panel + c * COLUMNS,
				     points + (c - c % WIDTH) * GROUP + c % WIDTH, grads,
				     padded_count, depth, vectors);
		panel += winograd_plane(COLUMNS, depth);
		points += winograd_plane(padded_count, depth);
		grads += winograd_plane(padded_count, COLUMNS);
	}
}

static void multiply_grad(const struct winograd_block *block, float *panel, int64_t channel)
{
	if (block->out->channels - channel > WIDTH)
		multiply_grad_vectors(block, panel, VECTORS);
	else
		multiply_grad_vectors(block, panel, 1);
}

const struct winograd_kernels KERNELS(winograd) = {
	.lanes = WIDTH,
	.group = GROUP,
	.columns = COLUMNS,
	.transform_filters = transform_filters,
	.transform_input = transform_input,
	.multiply = multiply,
	.transform_output = transform_output,
	.transform_output_grad = transform_output_grad,
	.multiply_grad = multiply_grad,
	.restore_filters = restore_filters,
};
