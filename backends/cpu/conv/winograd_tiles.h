/* SPDX-License-Identifier: MIT */
/* A correlation's tiles, cut into blocks that each worker transforms in its own scratch space. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_TILES_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_TILES_H

#include "cpu/conv/conv_windows.h"
#include "cpu/conv/winograd_filters.h"

struct tiling {
	const struct device *device;
	const struct winograd_kernels *kernels;
	struct winograd_image in, out;
	const struct correlation *job;
	int64_t panels, panel_length;
	int64_t depth;

	/* Tiles are numbered through the whole batch. The blocks do not depend on the threads. */
	int64_t down, across, tiles;
	int64_t block_tiles, blocks;

	struct temporary copies[2]; /* channels-last copies of `in` and `out`, where needed */
	char *workers;
	float *zeros;
	int64_t worker_bytes, points_length, scratch_bytes;
};

/* The caller must call tiling_close(), even on failure. */
lt_status tiling_open(struct tiling *tiling, const struct device *device,
		      const struct correlation *correlation);
void tiling_close(struct tiling *tiling);

/* Returns a block with its input transformed. It is valid until that worker asks for another. */
struct winograd_block tiling_block(const struct tiling *tiling, int64_t number, int worker);

#endif
