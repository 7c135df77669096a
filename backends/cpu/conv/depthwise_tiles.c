/* SPDX-License-Identifier: MIT */
/* Cutting a depthwise correlation into tiles, and finding the pixels that each one reads. */
#include "cpu/conv/depthwise_tiles.h"

#include <string.h>

#include "core/error.h"
#include "cpu/runtime/team.h"

/* A narrower block of channels would not repay filling in a tile's table. */
enum { MIN_BLOCK_BYTES = 256 };

/* Prefetches run at least this far ahead in the output. */
enum { PREFETCH_BYTES = 2 * KiB };

/* The position of a tile's first window. */
struct position {
	int64_t image, window[WINDOW_AXES];
};

static void shape_tiles(struct strips *strips)
{
	const struct sliding *sliding = strips->job.sliding, *across = &sliding[2];
	const struct view *out = &strips->job.out, *bias = strips->job.bias;
	int64_t common = gcd(across->stride, across->dilation), spacing = across->dilation / common;
	int64_t step = across->stride / common;

	/* Spaced windows do not pay if they leave most of each tile empty. */
	strips->overlaps = step <= 2 && across->taps > step &&
			   (spacing == 1 || across->windows / spacing >= DEPTHWISE_WINDOWS / 2);
	strips->spacing = strips->overlaps ? spacing : 1;
	strips->pitch = strips->overlaps ? across->dilation : across->stride;
	strips->per_row = ceil_div(across->windows, strips->spacing * DEPTHWISE_WINDOWS);
	strips->count =
		out->shape.dims[0] * sliding[0].windows * sliding[1].windows * strips->per_row;
	strips->tile = (struct depthwise_tile){
		.rows = sliding[0].taps * sliding[1].taps * (strips->overlaps ? 1 : across->taps),
		.taps = strips->overlaps ? across->taps : 1,
		.step = strips->overlaps ? (int)step : 1,
		.y_stride = across->windows > 1 ?
				    strips->spacing * out->strides[4] * dtypes[out->dtype].size :
				    0,
		.bias = bias ? view_data(bias) : NULL,
	};
}

static void plan_prefetches(struct strips *strips)
{
	const struct sliding *down = &strips->job.sliding[1], *across = &strips->job.sliding[2];
	const struct view *image = &strips->job.image, *out = &strips->job.out;
	int64_t size = dtypes[out->dtype].size, l2 = (int64_t)topology_caches()->l2;
	int64_t windows = round_up(ceil_div(PREFETCH_BYTES, out->shape.dims[1] * size),
				   strips->spacing * DEPTHWISE_WINDOWS);
	struct depthwise_tile *tile = &strips->tile;

	if ((int64_t)(view_bytes(image) + view_bytes(out)) <= 2 * l2 ||
	    windows > across->windows * 4 || across->stride > image->shape.dims[4])
		return;
	tile->new_rows = min64(tile->rows, min64(down->stride, down->taps) *
						   (strips->overlaps ? 1 : across->taps));
	tile->pixels_ahead = windows * across->stride * image->strides[4] * size;
	tile->y_ahead = windows * out->strides[4] * size;
}

static void cut_channels(struct strips *strips)
{
	const struct view *out = &strips->job.out;
	int64_t size = dtypes[out->dtype].size, channels = out->shape.dims[1];
	int64_t taps = max64(strips->tile.rows * strips->tile.taps, 1);
	int64_t most = max64((int64_t)topology_caches()->l1 / 2 / taps, MIN_BLOCK_BYTES) / size;

	strips->block_channels =
		round_up(ceil_div(channels, ceil_div(channels, most)), CACHE_LINE / size);
	strips->blocks = ceil_div(channels, strips->block_channels);
}

static lt_status allocate_scratch(struct strips *strips)
{
	const struct depthwise_tile *tile = &strips->tile;
	const struct view *out = &strips->job.out;
	int64_t row_bytes = depthwise_row_length(tile->taps, tile->step) * (int64_t)sizeof(char *);

	strips->zero_bytes = round_up(out->shape.dims[1] * dtypes[out->dtype].size, 2 * CACHE_LINE);
	strips->table_bytes = saturating_multiply(tile->rows * ceil_div(row_bytes, 2 * CACHE_LINE),
						  2 * CACHE_LINE);
	strips->scratch_bytes = saturating_add(
		strips->zero_bytes,
		saturating_multiply(strips->table_bytes, team_size(strips->device->node)));
	strips->scratch = pool_allocate(strips->device->pool, strips->scratch_bytes);
	if (!strips->scratch)
		return failed();
	memset(strips->scratch, 0, strips->zero_bytes);
	return LT_OK;
}

lt_status strips_open(struct strips *strips, const struct device *device,
		      const struct correlation *correlation)
{
	*strips = (struct strips){ device, depthwise_kernels()->of[correlation->out.dtype],
				   *correlation };
	TRY(put_channels_last(&strips->job.image, &strips->copies[0], device));
	TRY(put_channels_last(&strips->job.out, &strips->copies[1], device));
	shape_tiles(strips);
	plan_prefetches(strips);
	cut_channels(strips);
	return allocate_scratch(strips);
}

void strips_close(struct strips *strips)
{
	if (strips->scratch)
		pool_free(strips->device->pool, strips->scratch, strips->scratch_bytes);
	temporary_free(&strips->copies[0], strips->device);
	temporary_free(&strips->copies[1], strips->device);
}

int64_t strip_work(const struct strips *strips)
{
	return saturating_multiply(strips->spacing * DEPTHWISE_WINDOWS * strips->block_channels,
				   strips->tile.rows * strips->tile.taps + 1);
}

static char *pixel_at(const struct view *image, int64_t n, const int64_t *position)
{
	int64_t offset = n * image->strides[0];

	for (int side = 0; side < WINDOW_AXES; side++)
		offset += position[side] * image->strides[2 + side];
	return view_data(image) + offset * dtypes[image->dtype].size;
}

/* Fills in the rows of the table that lie in one row of the image. That is NULL in the padding. */
static const char **list_row(const struct strips *strips, const char **entry, const char *row,
			     int64_t first)
{
	const struct sliding *across = &strips->job.sliding[2];
	const struct view *image = &strips->job.image;
	int64_t length = depthwise_row_length(strips->tile.taps, strips->tile.step);
	int64_t pixel = image->strides[4] * dtypes[image->dtype].size, pitch = strips->pitch;
	uint64_t width = row ? image->shape.dims[4] : 0;
	const char *zeros = strips->scratch;

	for (int64_t rows = strips->overlaps ? 1 : across->taps; rows; rows--) {
		for (int64_t i = 0, x = first; i < length; i++, x += pitch)
			*entry++ = (uint64_t)x < width ? row + x * pixel : zeros;
		first += across->dilation;
	}
	return entry;
}

static void list_pixels(const struct strips *strips, const char **table, const struct position *at)
{
	const struct sliding *sliding = strips->job.sliding;
	const struct view *image = &strips->job.image;
	int64_t first[WINDOW_AXES];

	for (int side = 0; side < WINDOW_AXES; side++)
		first[side] = sliding[side].origin + at->window[side] * sliding[side].stride;
	for (int64_t i = 0; i < sliding[0].taps; i++) {
		for (int64_t j = 0; j < sliding[1].taps; j++) {
			int64_t row[WINDOW_AXES] = { first[0] + i * sliding[0].dilation,
						     first[1] + j * sliding[1].dilation };
			bool is_inside = (uint64_t)row[0] < (uint64_t)image->shape.dims[2] &&
					 (uint64_t)row[1] < (uint64_t)image->shape.dims[3];

			table = list_row(strips, table,
					 is_inside ? pixel_at(image, at->image, row) : NULL,
					 first[2]);
		}
	}
}

static struct position position_of(const struct strips *strips, int64_t strip)
{
	const struct sliding *sliding = strips->job.sliding;
	int64_t row = strip / strips->per_row, plane = row / sliding[1].windows;

	return (struct position){ plane / sliding[0].windows,
				  { plane % sliding[0].windows, row % sliding[1].windows,
				    strip % strips->per_row * strips->spacing *
					    DEPTHWISE_WINDOWS } };
}

/* Moves on by `windows`, which must not lead past the end of the row. */
static void advance(struct position *at, const struct sliding *sliding, int64_t windows)
{
	for (int side = WINDOW_AXES - 1; side >= 0; side--, windows = 1) {
		at->window[side] += windows;
		if (at->window[side] < sliding[side].windows)
			return;
		at->window[side] = 0;
	}
	at->image++;
}

void sweep_strips(const struct strips *strips, struct strip_range range,
		  depthwise_function *function, char *filters, int worker)
{
	const struct correlation *job = &strips->job;
	const char **table = (const char **)(strips->scratch + strips->zero_bytes +
					     worker * strips->table_bytes);
	struct position at = position_of(strips, range.first);
	const char *start = pixel_at(&job->out, at.image, at.window);
	struct depthwise_tile tile = strips->tile;
	int64_t spacing = strips->spacing, pixels = 0;

	tile.pixels = table;
	tile.filters = filters;
	tile.channel = range.block * strips->block_channels;
	tile.end = min64(tile.channel + strips->block_channels, job->out.shape.dims[1]);
	for (int64_t strip = range.first; strip < range.end; strip++) {
		int64_t length =
			min64(spacing * DEPTHWISE_WINDOWS, job->sliding[2].windows - at.window[2]);
		struct position first = at;

		for (int64_t i = 0; i < min64(spacing, length); i++, first.window[2]++) {
			list_pixels(strips, table, &first);
			tile.windows = spacing == 1 ? length : ceil_div(length - i, spacing);
			tile.y = pixel_at(&job->out, first.image, first.window);
			function(&tile);
		}
		advance(&at, job->sliding, length);
		pixels += length;
	}
	if (job->epilogue)
		epilogue_run(job->epilogue, strips->device,
			     start + tile.channel * dtypes[job->out.dtype].size, pixels,
			     tile.end - tile.channel);
}
