/* SPDX-License-Identifier: MIT */
/* Filters as a packed weight of the linear command, in elements of their own size. */
#ifndef LT_BACKENDS_CPU_CONV_FILTER_STRIPS_H
#define LT_BACKENDS_CPU_CONV_FILTER_STRIPS_H

#include "cpu/conv/correlation.h"
#include "cpu/conv/packed_filters.h"
#include "cpu/ukernels/conv/bytes.h"

/* A filter is one row of the weight, with its channels innermost. Each group starts a new strip. */
struct filter_strips {
	struct packed_filters packed;
	const char *data; /* This is in `packed`, or else the filters were given as strips. */
	lt_dtype dtype;
	int64_t depth; /* A filter with no taps is a single zero. */
	int64_t group_strips, strip_bytes;
	/* This has the sum of each filter of bytes, for whole strips. It is not set for floats. */
	const int32_t *totals;
};

/*
 * `dtype` is that of the filters, except that i8 and u8 may become each other, by a shift of 128.
 * The caller frees `packed`, even on failure.
 */
lt_status make_filter_strips(struct filter_strips *strips, const struct device *device,
			     const struct correlation *correlation, lt_dtype dtype);

static inline const char *strip_at(const struct filter_strips *strips, int64_t group,
				   int64_t output)
{
	return strips->data +
	       (group * strips->group_strips + output / PACKED_ROWS) * strips->strip_bytes;
}

/*
 * The kernels multiply the codes x and w themselves. The sum of (x - a) * (w - b) is that of x * w,
 * less a times that of w - b, less b times that of x. The bias here has taken the second part, and
 * `filter_zeros` has b for the third. That is NULL if every b is 0.
 */
struct centring {
	const int32_t *bias, *filter_zeros;
	struct requantization requantization;
};

int64_t centring_bytes(const struct correlation *correlation);
struct centring make_centring(void *room, const struct correlation *correlation,
			      const struct filter_strips *strips);

/* Gives `sums` the zero points and the scales of the outputs from `channel` on. */
void aim_at_channel(struct pixel_sums *sums, const struct centring *centring, int64_t channel);

#endif
