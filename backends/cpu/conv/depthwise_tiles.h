/* SPDX-License-Identifier: MIT */
/* A depthwise correlation's windows, cut into the tiles that its kernels take. */
#ifndef LT_BACKENDS_CPU_CONV_DEPTHWISE_TILES_H
#define LT_BACKENDS_CPU_CONV_DEPTHWISE_TILES_H

#include "cpu/conv/conv_windows.h"
#include "cpu/ukernels/conv/depthwise.h"

/*
 * A strip is a run of adjacent windows along the last side, which `spacing` tiles cover together.
 * The windows of one tile lie `spacing` apart, so that they share pixels whatever the dilation. A
 * strip may also take the same windows of the next few lines, and those lines are then a band.
 */
struct strips {
	const struct device *device;
	const struct depthwise_kernel *kernel;
	struct correlation job; /* both its images have their channels last */

	/* Strips are numbered through the whole batch. */
	int64_t spacing, band_lines, per_band, count;

	/* Without overlap, each tap is a row of the tile. Entries lie `pitch` pixels apart. */
	bool overlaps;
	int64_t pitch;
	struct depthwise_tile tile; /* the fields that all the tiles share */

	/* A tile reads no padding if its first tap lies from 0 to just before these positions. */
	int64_t inside_ends[WINDOW_AXES];

	struct temporary copies[2];
	char *scratch; /* a pixel of padding, and then each worker's two tables of pixels */
	int64_t padding_bytes, table_bytes, scratch_bytes;
};

/* The caller must call strips_close(), even on failure. */
lt_status strips_open(struct strips *strips, const struct device *device,
		      const struct correlation *correlation);
void strips_close(struct strips *strips);

/* Returns about how many multiply-adds a strip takes. */
int64_t strip_work(const struct strips *strips);

/* A sweep starts and ends at multiples of this many strips, so that its pixels are adjacent. */
static inline int64_t strips_per_unit(const struct strips *strips)
{
	return strips->band_lines > 1 ? strips->per_band : 1;
}

/*
 * Calls `function` for each tile of the strips from `first` to `end` - 1, and then runs the
 * correlation's epilogue on them.
 */
void sweep_strips(const struct strips *strips, int64_t first, int64_t end,
		  depthwise_function *function, char *filters, int worker);

#endif
