/* SPDX-License-Identifier: MIT */
/* Cutting a depthwise correlation into tiles, and finding the pixels that each one reads. */
#include "cpu/conv/depthwise_tiles.h"

#include <string.h>

#include "core/error.h"
#include "cpu/runtime/team.h"

enum {
	/*
	 * Smaller images and outputs are likely to be in a near cache, where prefetches only cost
	 * time.
	 */
	MIN_PREFETCHED_BYTES = 4 * MiB,

	/* Prefetches run at least this far ahead in the output. */
	PREFETCH_DISTANCE = 2 * KiB,

	/* Bands are made lower if there would be too few of them to share among threads. */
	MAX_BAND_LINES = 4,
	MIN_BANDS = 16,
};

/* The position of a tile's first window. */
struct position {
	int64_t image, window[WINDOW_AXES];
};

static int64_t choose_band_lines(const struct strips *strips)
{
	const struct sliding *sliding = strips->job.sliding, *down = &sliding[1];
	const struct view *out = &strips->job.out;
	int64_t lines = out->shape.dims[0] * sliding[0].windows * down->windows;

	/* The phases of a stride write between one another's pixels, so they must keep in step. */
	if (sliding[2].windows > 1 && out->strides[4] >= 2 * out->shape.dims[1])
		return 1;
	if (lines <= MIN_BANDS || !strips->overlaps || sliding[0].taps != 1 ||
	    down->dilation != 1 || down->taps <= down->stride)
		return 1;
	return ceil_div(down->windows,
			ceil_div(down->windows, min64(ceil_div(lines, MIN_BANDS), MAX_BAND_LINES)));
}

/* Returns how many more rows of pixels a band reads than its first line does. */
static int64_t further_rows(const struct strips *strips)
{
	return (strips->band_lines - 1) * strips->job.sliding[1].stride;
}

static void shape_tiles(struct strips *strips)
{
	const struct sliding *sliding = strips->job.sliding, *across = &sliding[2];
	const struct view *image = &strips->job.image, *out = &strips->job.out;
	int64_t common = gcd(across->stride, across->dilation), spacing = across->dilation / common;
	int64_t step = across->stride / common;
	const struct finish *finish = finish_of(strips->job.epilogue);

	ASSUME(spacing > 0);
	/* Spaced windows do not pay if they leave most of each tile empty. */
	strips->overlaps = step <= 2 && across->taps > step &&
			   (spacing == 1 || across->windows >= spacing * DEPTHWISE_WINDOWS / 2);
	strips->spacing = strips->overlaps ? spacing : 1;
	strips->pitch = strips->overlaps ? across->dilation : across->stride;
	strips->per_band = ceil_div(across->windows, strips->spacing * DEPTHWISE_WINDOWS);
	strips->band_lines = choose_band_lines(strips);
	strips->count = out->shape.dims[0] * sliding[0].windows *
			ceil_div(sliding[1].windows, strips->band_lines) * strips->per_band;
	strips->tile = (struct depthwise_tile){
		.rows = sliding[0].taps * sliding[1].taps * (strips->overlaps ? 1 : across->taps),
		.taps = strips->overlaps ? across->taps : 1,
		.step = strips->overlaps ? (int)step : 1,
		.y_stride = across->windows > 1 ?
				    strips->spacing * out->strides[4] * dtypes[out->dtype].size :
				    0,
		.shift_step = across->windows > 1 ?
				      DEPTHWISE_WINDOWS * across->stride * image->strides[4] *
					      dtypes[image->dtype].size :
				      0,
		.channels = out->shape.dims[1],
		.group = (int)strips->job.filters.shape.dims[FILTER_INPUTS],
		.bias = bias_data(&strips->job),
	};
	if (strips->band_lines > 1) {
		strips->tile.line_entries =
			sliding[1].stride * depthwise_row_length(across->taps, (int)step);
		strips->tile.y_line_stride = out->strides[3] * dtypes[out->dtype].size;
	}
	if (finish && !finish->residual) {
		strips->tile.finish = *finish;
		strips->job.epilogue = NULL;
	}
	if (strips->job.typed) {
		strips->tile.image_zero = strips->job.typed->image_zero;
		strips->tile.filter_zeros = strips->job.typed->filter_zeros;
		strips->tile.requantization = strips->job.typed->requantization;
	}
}

static void find_inside(struct strips *strips)
{
	const struct sliding *across = &strips->job.sliding[2];

	for (int side = 0; side < WINDOW_AXES; side++) {
		const struct sliding *sliding = &strips->job.sliding[side];

		strips->inside_ends[side] = strips->job.image.shape.dims[2 + side] -
					    (sliding->taps - 1) * sliding->dilation;
	}
	strips->inside_ends[1] -= further_rows(strips);
	strips->inside_ends[2] -= (DEPTHWISE_WINDOWS - 1) * strips->spacing * across->stride;
}

/*
 * Returns the bytes to prefetch for each vector of channels, if windows lie `stride` elements
 * apart.
 */
static int64_t stream_step(const struct strips *strips, const struct view *image, int64_t stride)
{
	int64_t channels = image->shape.dims[1], size = dtypes[image->dtype].size;

	/* Of pixels with wide gaps between them, too little would be of use. */
	if (stride <= 0 || stride > 2 * channels)
		return 0;
	return ceil_div(DEPTHWISE_WINDOWS * stride * size,
			ceil_div(channels, strips->kernel->lanes));
}

static void plan_prefetches(struct strips *strips)
{
	const struct sliding *down = &strips->job.sliding[1], *across = &strips->job.sliding[2];
	const struct view *image = &strips->job.image, *out = &strips->job.out;
	struct depthwise_stream *streams = strips->tile.streams;

	if (across->windows == 1 || across->stride > 2 ||
	    view_bytes(image) + view_bytes(out) < MIN_PREFETCHED_BYTES)
		return;
	streams[0].step = stream_step(strips, out, out->strides[4]);
	streams[1].step = stream_step(strips, image, across->stride * image->strides[4]);
	streams[2].step = down->stride > 1 && down->taps > 1 ? streams[1].step : 0;
	if (strips->band_lines == 1)
		return;
	streams[0].line_stride = strips->tile.y_line_stride;
	streams[1].line_stride = down->stride * image->strides[3] * dtypes[image->dtype].size;
	streams[2].line_stride = streams[1].line_stride;
}

static lt_status allocate_scratch(struct strips *strips)
{
	const struct depthwise_tile *tile = &strips->tile;
	const struct view *image = &strips->job.image;
	int64_t row_bytes = depthwise_row_length(tile->taps, tile->step) * (int64_t)sizeof(char *);

	strips->padding_bytes =
		round_up(image->shape.dims[1] * dtypes[image->dtype].size, 2 * CACHE_LINE);
	strips->table_bytes = saturating_multiply((tile->rows + further_rows(strips)) *
							  ceil_div(row_bytes, 2 * CACHE_LINE),
						  2 * CACHE_LINE);
	strips->scratch_bytes = saturating_add(
		strips->padding_bytes,
		saturating_multiply(strips->table_bytes, 2 * team_size(strips->device->node)));
	strips->scratch = pool_allocate(strips->device->pool, strips->scratch_bytes);
	if (!strips->scratch)
		return failed();
	memset(strips->scratch, padding_byte(&strips->job), strips->padding_bytes);
	return LT_OK;
}

lt_status strips_open(struct strips *strips, const struct device *device,
		      const struct correlation *correlation)
{
	const struct depthwise_kernels *kernels = depthwise_kernels();

	*strips = (struct strips){ device,
				   correlation->filters.shape.dims[FILTER_INPUTS] > 1 ?
					   kernels->of_groups :
					   kernels->of[correlation->image.dtype],
				   *correlation };
	TRY(put_channels_last(&strips->job.image, &strips->copies[0], device));
	TRY(put_channels_last(&strips->job.out, &strips->copies[1], device));
	shape_tiles(strips);
	find_inside(strips);
	plan_prefetches(strips);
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
	return saturating_multiply(strips->band_lines * strips->spacing * DEPTHWISE_WINDOWS *
					   strips->tile.channels,
				   strips->tile.group * strips->tile.rows * strips->tile.taps + 1);
}

/* The position may be outside the image, for a prefetch, so the arithmetic is allowed to wrap. */
static char *pixel_at(const struct view *image, int64_t n, const int64_t *position)
{
	uintptr_t offset = (uintptr_t)n * image->strides[0];

	for (int side = 0; side < WINDOW_AXES; side++)
		offset += (uintptr_t)position[side] * image->strides[2 + side];
	return (char *)((uintptr_t)view_data(image) + offset * dtypes[image->dtype].size);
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
	const char *padding = strips->scratch;

	for (int64_t rows = strips->overlaps ? 1 : across->taps; rows; rows--) {
		for (int64_t i = 0, x = first; i < length; i++, x += pitch)
			*entry++ = (uint64_t)x < width ? row + x * pixel : padding;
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
		for (int64_t j = 0; j < sliding[1].taps + further_rows(strips); j++) {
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

/* Points the streams at the pixels that the windows from `at` on are the first to use. */
static void aim_streams(const struct strips *strips, struct depthwise_stream *streams,
			const struct position *at)
{
	const struct correlation *job = &strips->job;
	int64_t last[WINDOW_AXES];

	for (int side = 0; side < WINDOW_AXES; side++) {
		const struct sliding *sliding = &job->sliding[side];

		last[side] = sliding->origin + at->window[side] * sliding->stride +
			     (sliding->taps - 1) * sliding->dilation;
	}
	streams[0].next = (uintptr_t)pixel_at(&job->out, at->image, at->window);
	streams[1].next = (uintptr_t)pixel_at(&job->image, at->image, last);
	last[1] -= job->sliding[1].dilation;
	streams[2].next = (uintptr_t)pixel_at(&job->image, at->image, last);
}

static struct position position_of(const struct strips *strips, int64_t strip)
{
	const struct sliding *sliding = strips->job.sliding;
	int64_t bands = ceil_div(sliding[1].windows, strips->band_lines);
	int64_t band = strip / strips->per_band, plane = band / bands;

	return (struct position){ plane / sliding[0].windows,
				  { plane % sliding[0].windows, band % bands * strips->band_lines,
				    strip % strips->per_band * strips->spacing *
					    DEPTHWISE_WINDOWS } };
}

/* Moves on by `windows`, or to the start of the next band if that is nearer. */
static void advance(const struct strips *strips, struct position *at, int64_t windows)
{
	const struct sliding *sliding = strips->job.sliding;
	const int64_t steps[WINDOW_AXES] = { 1, strips->band_lines, windows };

	for (int side = WINDOW_AXES - 1; side >= 0; side--) {
		at->window[side] += steps[side];
		if (at->window[side] < sliding[side].windows)
			return;
		at->window[side] = 0;
	}
	at->image++;
}

/*
 * Returns true if no entry of this tile's table is in the padding. Any such table is then that of
 * another, moved by the distance between their first pixels, which this stores in *first.
 */
static bool is_inside(const struct strips *strips, const struct position *at, const char **first)
{
	const struct correlation *job = &strips->job;
	int64_t position[WINDOW_AXES];

	for (int side = 0; side < WINDOW_AXES; side++) {
		position[side] =
			job->sliding[side].origin + at->window[side] * job->sliding[side].stride;
		if (position[side] < 0 || position[side] >= strips->inside_ends[side])
			return false;
	}
	*first = pixel_at(&job->image, at->image, position);
	return true;
}

/* What a worker keeps from one tile to the next. */
struct sweep {
	struct depthwise_tile tile;
	depthwise_function *function;
	/* The tiles that read no padding share one table. The others fill in the second. */
	const char **shared, **own;
	const char *listed; /* the shared table's first pixel, or NULL until it is filled in */
};

static void find_pixels(const struct strips *strips, struct sweep *sweep, const struct position *at)
{
	struct depthwise_tile *tile = &sweep->tile;
	const char *first;

	if (!is_inside(strips, at, &first)) {
		tile->pixels = sweep->own;
		tile->shift = 0;
		list_pixels(strips, sweep->own, at);
		return;
	}
	if (!sweep->listed) {
		sweep->listed = first;
		list_pixels(strips, sweep->shared, at);
	}
	tile->pixels = sweep->shared;
	tile->shift = first - sweep->listed;
}

/* Returns how many whole tiles follow one another from `at` on, and read no padding. */
static int64_t count_inside(const struct strips *strips, const struct position *at)
{
	const struct sliding *across = &strips->job.sliding[2];
	int64_t room = strips->inside_ends[2] - across->origin - at->window[2] * across->stride;

	return min64(ceil_div(room, DEPTHWISE_WINDOWS * across->stride),
		     (across->windows - at->window[2]) / DEPTHWISE_WINDOWS);
}

/*
 * Runs from one to `most` strips, and returns their number. The tiles of one strip prefetch the
 * strip at `ahead` together.
 */
static int64_t sweep_some(const struct strips *strips, struct sweep *sweep, struct position at,
			  int64_t most, struct position ahead)
{
	struct depthwise_tile *tile = &sweep->tile;
	int64_t spacing = strips->spacing;
	int64_t length =
		min64(spacing * DEPTHWISE_WINDOWS, strips->job.sliding[2].windows - at.window[2]);

	tile->count = 1;
	tile->lines = min64(strips->band_lines, strips->job.sliding[1].windows - at.window[1]);
	for (int64_t i = 0; i < min64(spacing, length); i++) {
		if (tile->streams[0].step)
			aim_streams(strips, tile->streams, &ahead);
		find_pixels(strips, sweep, &at);
		if (spacing == 1 && tile->pixels == sweep->shared)
			tile->count = max64(min64(count_inside(strips, &at), most), 1);
		tile->windows = spacing == 1 ? length : ceil_div(length - i, spacing);
		tile->y = pixel_at(&strips->job.out, at.image, at.window);
		sweep->function(tile);
		at.window[2]++;
		ahead.window[2] += DEPTHWISE_WINDOWS;
	}
	return tile->count;
}

void sweep_strips(const struct strips *strips, int64_t first, int64_t end,
		  depthwise_function *function, char *filters, int worker)
{
	const struct correlation *job = &strips->job;
	char *tables = strips->scratch + strips->padding_bytes + 2L * worker * strips->table_bytes;
	struct sweep sweep = { strips->tile, function, (const char **)tables,
			       (const char **)(tables + strips->table_bytes) };
	int64_t windows = strips->spacing * DEPTHWISE_WINDOWS, pixels = 0;
	int64_t strip_bytes = windows * sweep.tile.channels * dtypes[job->out.dtype].size;
	struct position at = position_of(strips, first);
	struct position ahead =
		position_of(strips, first + ceil_div(PREFETCH_DISTANCE, strip_bytes));
	const char *start = pixel_at(&job->out, at.image, at.window);

	sweep.tile.filters = filters;
	for (int64_t strip = first, count; strip < end; strip += count) {
		count = sweep_some(strips, &sweep, at, end - strip, ahead);
		pixels += sweep.tile.lines *
			  min64(count * windows, job->sliding[2].windows - at.window[2]);
		advance(strips, &at, count * windows);
		for (int64_t i = 0; i < count; i++)
			advance(strips, &ahead, windows);
	}
	if (job->epilogue)
		epilogue_run(job->epilogue, strips->device, start, pixels, sweep.tile.channels);
}
