/* SPDX-License-Identifier: MIT */
/* Filters as a packed weight of the linear command, in their own dtype. */
#ifndef LT_BACKENDS_CPU_CONV_FILTER_STRIPS_H
#define LT_BACKENDS_CPU_CONV_FILTER_STRIPS_H

#include "cpu/conv/packed_filters.h"

/* A filter is one row of the weight, with its channels innermost. Each group starts a new strip. */
struct filter_strips {
	struct packed_filters packed;
	int64_t depth; /* A filter with no taps is a single zero. */
	int64_t group_strips, strip_bytes;
	/* This has the sum of each filter of bytes, for whole strips. It is not set for floats. */
	const int32_t *totals;
};

/* The caller frees `packed`, even on failure. */
lt_status make_filter_strips(struct filter_strips *strips, const struct device *device,
			     const struct view *filters);

#endif
