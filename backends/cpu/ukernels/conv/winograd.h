/* SPDX-License-Identifier: MIT */
/*
 * The inner loops of Winograd's F(2x2, 3x3), in f32. Strides count elements. In a volume, the taps
 * across the slices are summed directly, as further channels are.
 */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_H

#include <stdbool.h>
#include <stdint.h>

#include "command/sliding.h"
#include "cpu/runtime/isa.h"

/*
 * A tile is 2x2 pixels of the output. The 4x4 pixels of input that it reads, and each filter, are
 * transformed into 16 values, called points.
 */
enum { WINOGRAD_POINTS = 16 };

/* An image whose channels are dense. */
struct winograd_image {
	float *data;
	int64_t slices, height, width, channels;
	int64_t image_stride, slice_stride, row_stride, pixel_stride;
};

/* The position of a tile's first output pixel. */
struct winograd_tile {
	int64_t image, slice, row, column;
};

static inline float *winograd_pixel(const struct winograd_image *image, struct winograd_tile at)
{
	return image->data + at.image * image->image_stride + at.slice * image->slice_stride +
	       at.row * image->row_stride + at.column * image->pixel_stride;
}

/* Filters of shape [channels, slices, 3, 3, columns]. */
struct winograd_filters {
	float *data;
	int64_t channels, slices, columns;
	int64_t channel_stride, slice_stride, row_stride, tap_stride, column_stride;
	/*
	 * This is 0 unless the columns come in whole, dense vectors, which then lie this far apart.
	 */
	int64_t vector_stride;
};

struct winograd_block {
	const struct winograd_image *in, *out;
	const struct sliding *sliding; /* along each side */
	const float *zeros;	       /* a pixel of padding, at least a panel wide */
	const struct winograd_tile *tiles;
	int64_t count;
	int64_t depth; /* the input channels in whole vectors, for each slice of the filters */

	/*
	 * Scratch space, with a winograd_plane() for each point. A tile takes `depth` elements of a
	 * plane in `points`, and a panel's width in `sums`.
	 */
	float *points, *sums;
};

/*
 * Returns the elements in one point's plane. The planes are written side by side, so an extra cache
 * line spreads them over the cache's sets.
 */
static inline int64_t winograd_plane(int64_t tiles, int64_t length)
{
	return tiles * length + 16;
}

struct winograd_kernels {
	/*
	 * `group` tiles are multiplied by `columns` columns at once. Scratch space holds whole
	 * groups.
	 */
	int lanes, group, columns;

	/* A panel is [point][depth][columns], with zeros past the last channel and column. */
	void (*transform_filters)(float *panel, const struct winograd_filters *filters);

	/* Transforms the block's input into its points. */
	void (*transform_input)(const struct winograd_block *block);

	/* Multiplies the block's points by the panel that starts at `channel`, giving its sums. */
	void (*multiply)(const struct winograd_block *block, const float *panel, int64_t channel);

	/*
	 * Transforms the sums, adds the bias if there is one, and stores the panel's channels of
	 * the output. Sets non_finite[n] if image n gets an infinity or a NaN.
	 */
	void (*transform_output)(const struct winograd_block *block, int64_t channel,
				 const float *bias, _Atomic bool *non_finite);

	/*
	 * The filters' gradient runs the steps above in reverse. The block's `out` is then the
	 * output's gradient, and multiply_grad() adds its product to the panel. restore_filters()
	 * adds up `count` panels that lie `stride` apart, and returns false unless all the
	 * resulting taps are finite.
	 */
	void (*transform_output_grad)(const struct winograd_block *block, int64_t channel);
	void (*multiply_grad)(const struct winograd_block *block, float *panel, int64_t channel);
	bool (*restore_filters)(const struct winograd_filters *filters, const float *panels,
				int64_t count, int64_t stride);
};

DECLARE_KERNELS(winograd)

#endif
