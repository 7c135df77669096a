/* SPDX-License-Identifier: MIT */
/*
 * The inner loops of Winograd's F(2, 3) along an image's last side, in f32. Strides count elements.
 */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_PAIRS_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_PAIRS_H

#include "command/command.h"
#include "cpu/runtime/isa.h"

/*
 * Two windows that share pixels make a pair. Its two outputs come from four sums, called points:
 * p0 + p1 + p2, and p1 - p2 + p3.
 */
enum { PAIR_POINTS = 4, MAX_SEGMENT_TAPS = 3 };

/*
 * A term of a point's sum: (one pixel + sign * another) times a blend of some of the filter's taps.
 */
struct pair_term {
	/* How far the pixels lie from the pair's first tap: along each side, and in memory. */
	int64_t plane, row, columns[2], offsets[2];
	float sign;

	int taps;
	const float *weights;  /* each tap's weight in the blend */
	int64_t filter_offset; /* of the first tap */
};

struct pair {
	/*
	 * The first tap's position, which may be in the padding, and its offset from the images'
	 * data.
	 */
	int64_t image, position[WINDOW_AXES], offset;
	bool is_inside;	   /* no tap of either window is in the padding */
	float *outputs[2]; /* the second is NULL where a row has no window left for it */
};

struct pair_block {
	const struct pair *pairs;
	int64_t count;
	const float *data, *zeros; /* the images, and a pixel of padding */
	const int64_t *extents;	   /* an image's, along each side */
};

struct winograd_pairs_kernels {
	/*
	 * Writes a row for each pair, `pitch` after the last: `channels` channels from `channel`
	 * on, for each term in turn. It may write up to a vector past the end of each row.
	 */
	void (*transform_input)(float *to, int64_t pitch, const struct pair_block *block,
				const struct pair_term *terms, int64_t count, int64_t channel,
				int64_t channels);

	/* Blends a term's taps, which lie `stride` apart. `length` is a whole number of vectors. */
	void (*blend_taps)(float *to, const float *taps, int64_t stride,
			   const struct pair_term *term, int64_t length);

	/*
	 * Turns sums [point][pair][pitch] into `channels` channels of the outputs from `channel`
	 * on, and adds the bias if there is one. Sets non_finite[n] if image n gets an infinity or
	 * a NaN.
	 */
	void (*transform_output)(const struct pair_block *block, const float *sums, int64_t pitch,
				 int64_t channel, int64_t channels, const float *bias,
				 _Atomic bool *non_finite);
};

DECLARE_KERNELS(winograd_pairs)

#endif
