/* SPDX-License-Identifier: MIT */
/* The inner loops of a depthwise convolution, whose vectors run along the channels. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_DEPTHWISE_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_DEPTHWISE_H

#include "core/dtype.h"
#include "cpu/runtime/isa.h"
#include "cpu/ukernels/conv/requantization.h"
#include "cpu/ukernels/finish.h"

/*
 * A tile has up to this many windows, whose sums are independent and so hide one another's latency.
 */
enum { DEPTHWISE_WINDOWS = 8 };

enum { MAX_DEPTHWISE_LANES = 16 };

/*
 * The hardware prefetcher cannot follow a tile, which visits all its pixels for each vector of
 * channels. So each vector also prefetches `step` more bytes of what a later tile needs, in the
 * order of their addresses. There is a stream for y, and one for each of the image's last two rows
 * of taps.
 */
enum { DEPTHWISE_STREAMS = 3 };

struct depthwise_stream {
	uintptr_t next;
	int64_t step;	     /* 0 if the stream is not in use */
	int64_t line_stride; /* from what one line of windows needs to what the next does */
};

/*
 * A few windows along the image's last side. Their taps come in rows, and the windows overlap along
 * each row, so that a pixel is loaded once for all the windows that read it.
 */
struct depthwise_tile {
	int64_t windows, rows, taps;
	int step; /* 1 or 2 */

	/*
	 * Tap t of window i reads the pixel at entry i * step + t of its row of this table. A row
	 * has depthwise_row_length() entries, even if some windows are missing. Padding points to
	 * a pixel of its own.
	 */
	const char **pixels;
	int64_t shift; /* bytes to add to every entry, so that many tiles can share a table */

	/* The first window's pixel of the output, or of its gradient, and the bytes to the next. */
	char *y;
	int64_t y_stride;

	/*
	 * The tile has `lines` such lines of windows, one below another. They take each vector of
	 * channels in turn, and so find the pixels that they share in L1. Each line's rows start
	 * `line_entries` later in the table.
	 */
	int64_t lines, line_entries, y_line_stride;

	/* The kernel takes `count` such tiles, each DEPTHWISE_WINDOWS windows after the last. */
	int64_t count, shift_step;

	struct depthwise_stream streams[DEPTHWISE_STREAMS];

	int64_t channels;
	int group; /* Each output reads this many channels, and as many outputs read the same. */
	char *filters;	      /* [vectors of channels][group][rows][taps][lanes] */
	const char *bias;     /* optional */
	struct finish finish; /* It has no residual. */

	/* These are for an image of bytes. */
	int image_zero;
	const int32_t *filter_zeros; /* optional */
	struct requantization requantization;
};

static inline int64_t depthwise_row_length(int64_t taps, int step)
{
	return (DEPTHWISE_WINDOWS - 1) * step + taps;
}

typedef void depthwise_function(const struct depthwise_tile *tile);

struct depthwise_kernel {
	int lanes;

	/*
	 * Writes y. Each sum starts from the bias and takes the taps in order, in any kind of tile.
	 */
	depthwise_function *correlate;

	/* Adds the tile's terms to the filters' gradient, which is in `filters`. */
	depthwise_function *add_filter_grad;
};

struct depthwise_kernels {
	/*
	 * There is one for images of f32, f64, i8 and u8. The last two take bytes widened to i32 as
	 * filters, and an i32 bias, and have no gradient.
	 */
	const struct depthwise_kernel *of[DTYPE_COUNT];

	/* This is for f32 in groups whose size divides the lanes. With few lanes it is NULL. */
	const struct depthwise_kernel *of_groups;
};

DECLARE_KERNELS(depthwise)

#endif
