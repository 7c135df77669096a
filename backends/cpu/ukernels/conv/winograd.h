/* SPDX-License-Identifier: MIT */
/* The inner loops of Winograd's F(2x2, 3x3), in f32. Strides count elements. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_H

#include <stdbool.h>
#include <stdint.h>

#include "cpu/runtime/isa.h"

/* A tile is 2x2 pixels of the output. Its 4x4 of the input, and each filter, become 16 points. */
enum { WINOGRAD_POINTS = 16 };

/* With its channels dense. */
struct winograd_image {
	float *data;
	int64_t height, width, channels;
	int64_t image_stride, row_stride, pixel_stride;
};

/* Where a tile's first pixel of output is. */
struct winograd_tile {
	int64_t image, row, column;
};

/* [channels, 3, 3, columns] */
struct winograd_filters {
	float *data;
	int64_t channels, columns, strides[4];
};

struct winograd_block {
	const struct winograd_image *in, *out;
	const int64_t *origin; /* of the first tile's input, down and across */
	const float *zeros;    /* a pixel of padding, at least a panel wide */
	const struct winograd_tile *tiles;
	int64_t count;
	int64_t depth; /* the channels in, rounded up to whole vectors */

	/* Scratch space: winograd_plane() for each point, of `depth` and of a panel's columns. */
	float *points, *sums;
};

/* The extra line spreads the points, which are written side by side, over the cache's sets. */
static inline int64_t winograd_plane(int64_t tiles, int64_t length)
{
	return tiles * length + 16;
}

struct winograd_kernels {
	/* The tiles and the columns that are multiplied at once. Scratch holds whole groups. */
	int lanes, group, columns;

	/* A panel is [point][depth][columns], with zeros past the last channel and column. */
	void (*transform_filters)(float *panel, const struct winograd_filters *filters);

	/* Fills in the block's points. */
	void (*transform_input)(const struct winograd_block *block);

	/* From the points and a panel to the sums. */
	void (*multiply)(const struct winograd_block *block, const float *panel);

	/*
	 * From the sums and the bias, if any, to the panel's channels of the output. Sets the flag
	 * of each image in which it meets an infinity or a NaN.
	 */
	void (*transform_output)(const struct winograd_block *block, int64_t channel,
				 const float *bias, _Atomic bool *spoiled);

	/*
	 * The filters' gradient runs the last three backwards. `out` is the output's gradient, the
	 * product is added to the panel, and the filters are the sum of panels `stride` apart.
	 */
	void (*transform_output_grad)(const struct winograd_block *block, int64_t channel);
	void (*multiply_grad)(const struct winograd_block *block, float *panel);
	bool (*restore_filters)(const struct winograd_filters *filters, const float *panels,
				int64_t count, int64_t stride); /* false unless all are finite */
};

DECLARE_KERNELS(winograd)

#endif
