/* SPDX-License-Identifier: MIT */
/* The terms of Winograd's F(2, 3) for filters of any length, and the filters blended for them. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_TERMS_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_TERMS_H

#include "cpu/conv/correlation.h"
#include "cpu/conv/packed_filters.h"
#include "cpu/ukernels/conv/winograd_pairs.h"
#include "cpu/ukernels/gemm/gemm.h"

/*
 * The second window of a pair lies `spacing` windows after the first, which is `tap_step` taps. So
 * along the last side the taps fall into `tap_step` classes, and each class is cut into segments of
 * up to three taps. A segment takes 4, 3 or 2 terms, where its direct sums take 6, 4 or 2.
 */
struct pair_terms {
	const struct correlation *job;
	const struct gemm_kernel *kernel;
	int64_t spacing, tap_step;

	/* Point p has the terms from starts[p] to starts[p + 1] - 1. */
	int64_t starts[PAIR_POINTS + 1];
	struct pair_term *terms;

	/* This is [panel][term][input channel][the kernel's tile_columns]. */
	struct packed_filters filters;
	int64_t panels, panel_length;
};

/* Counts the terms. It allocates nothing. */
struct pair_terms count_pair_terms(const struct correlation *job);

/* Lists the counted terms and blends the filters. The caller frees them, even on failure. */
lt_status make_pair_terms(struct pair_terms *terms, const struct device *device);
void pair_terms_free(struct pair_terms *terms, const struct device *device);

#endif
