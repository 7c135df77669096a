/* SPDX-License-Identifier: MIT */
/* Cutting a correlation into blocks of tiles, and transforming their input. */
#include "cpu/conv/winograd_tiles.h"

#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/runtime/team.h"

/*
 * These are the limits on the tiles in a block. Both are multiples of the number of tiles that any
 * kernel takes at once. Filters that do not fit in L2 are slow to read, so they get the larger
 * block.
 */
enum { FEW_TILES = 24, MANY_TILES = 72 };

struct worker {
	/*
	 * This is the block whose transformed input, its points, is in `scratch`. Consecutive tasks
	 * often use the same block.
	 */
	int64_t block;
	struct winograd_tile tiles[MANY_TILES];
	_Alignas(CACHE_LINE) float scratch[]; /* the points, and then the sums */
};

static struct worker *worker_at(const struct tiling *tiling, int index)
{
	return (struct worker *)(tiling->workers + index * tiling->worker_bytes);
}

static void locate_tiles(const struct tiling *tiling, struct winograd_tile *tiles, int64_t first,
			 int64_t count)
{
	int64_t slice = first / tiling->across / tiling->down;
	struct winograd_tile at = { slice / tiling->out.slices, slice % tiling->out.slices,
				    first / tiling->across % tiling->down * 2,
				    first % tiling->across * 2 };

	for (int64_t i = 0; i < count; i++) {
		tiles[i] = at;
		at.column += 2;
		if (at.column >= tiling->out.width)
			at = (struct winograd_tile){ at.image, at.slice, at.row + 2 };
		if (at.row >= tiling->out.height)
			at = (struct winograd_tile){ at.image, at.slice + 1 };
		if (at.slice >= tiling->out.slices)
			at = (struct winograd_tile){ at.image + 1 };
	}
}

struct winograd_block tiling_block(const struct tiling *tiling, int64_t number, int worker)
{
	struct worker *own = worker_at(tiling, worker);
	int64_t first = number * tiling->block_tiles;
	struct winograd_block block = {
		.in = &tiling->in,
		.out = &tiling->out,
		.sliding = tiling->job->sliding,
		.zeros = tiling->zeros,
		.tiles = own->tiles,
		.count = min64(tiling->block_tiles, tiling->tiles - first),
		.depth = tiling->depth,
		.points = own->scratch,
		.sums = own->scratch + tiling->points_length,
	};

	if (own->block != number) {
		own->block = number;
		locate_tiles(tiling, own->tiles, first, block.count);
		tiling->kernels->transform_input(&block);
	}
	return block;
}

static lt_status describe_image(struct winograd_image *image, struct temporary *copy,
				const struct device *device, struct view view)
{
	TRY(put_channels_last(&view, copy, device));
	*image = (struct winograd_image){
		.data = (float *)view_data(&view),
		.slices = view.shape.dims[2],
		.height = view.shape.dims[3],
		.width = view.shape.dims[4],
		.channels = view.shape.dims[1],
		.image_stride = view.strides[0],
		.slice_stride = view.strides[2],
		.row_stride = view.strides[3],
		.pixel_stride = view.strides[4],
	};
	return LT_OK;
}

static void describe_filters(struct tiling *tiling, const struct correlation *correlation)
{
	tiling->job = correlation;
	tiling->depth = winograd_depth(correlation);
	tiling->panels = winograd_panel_count(correlation);
	tiling->panel_length = winograd_panel_length(correlation);
}

static void cut_blocks(struct tiling *tiling, int64_t images)
{
	int64_t filter_bytes = tiling->panels * tiling->panel_length * (int64_t)sizeof(float);
	int64_t most = filter_bytes <= (int64_t)topology_caches()->l2 / 2 ? FEW_TILES : MANY_TILES;

	tiling->down = ceil_div(tiling->out.height, 2);
	tiling->across = ceil_div(tiling->out.width, 2);
	tiling->tiles = images * tiling->out.slices * tiling->down * tiling->across;
	tiling->block_tiles = round_up(ceil_div(tiling->tiles, ceil_div(tiling->tiles, most)),
				       tiling->kernels->group);
	tiling->blocks = ceil_div(tiling->tiles, tiling->block_tiles);
}

static lt_status allocate_scratch(struct tiling *tiling)
{
	int threads = team_size(tiling->device->node), columns = tiling->kernels->columns;
	int64_t sums_length = WINOGRAD_POINTS * winograd_plane(tiling->block_tiles, columns);
	size_t zero_bytes = max64(tiling->depth, columns) * sizeof(float);

	tiling->points_length =
		WINOGRAD_POINTS * winograd_plane(tiling->block_tiles, tiling->depth);
	tiling->worker_bytes =
		sizeof(struct worker) + (tiling->points_length + sums_length) * sizeof(float);
	tiling->scratch_bytes = threads * tiling->worker_bytes + zero_bytes;
	tiling->workers = pool_allocate(tiling->device->pool, tiling->scratch_bytes);
	if (!tiling->workers)
		return failed();
	for (int i = 0; i < threads; i++)
		worker_at(tiling, i)->block = -1;
	tiling->zeros = memset(tiling->workers + threads * tiling->worker_bytes, 0, zero_bytes);
	return LT_OK;
}

lt_status tiling_open(struct tiling *tiling, const struct device *device,
		      const struct correlation *correlation)
{
	*tiling = (struct tiling){ device, winograd_kernels() };
	TRY(describe_image(&tiling->in, &tiling->copies[0], device, correlation->image));
	TRY(describe_image(&tiling->out, &tiling->copies[1], device, correlation->out));
	describe_filters(tiling, correlation);
	cut_blocks(tiling, correlation->out.shape.dims[0]);
	return allocate_scratch(tiling);
}

void tiling_close(struct tiling *tiling)
{
	if (tiling->workers)
		pool_free(tiling->device->pool, tiling->workers, tiling->scratch_bytes);
	temporary_free(&tiling->copies[0], tiling->device);
	temporary_free(&tiling->copies[1], tiling->device);
}
