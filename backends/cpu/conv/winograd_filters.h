/* SPDX-License-Identifier: MIT */
/* A correlation's 3x3 filters as Winograd's kernels read them, in panels of a few columns. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H

#include "cpu/conv/correlation.h"
#include "cpu/ukernels/conv/winograd.h"

int64_t winograd_depth(const struct correlation *job);
int64_t winograd_panel_count(const struct correlation *job);
int64_t winograd_panel_length(const struct correlation *job);

/* Returns the part of the filters that one panel holds. */
struct winograd_filters winograd_columns(const struct correlation *job, int64_t panel);

void winograd_make_panel(float *to, const struct correlation *job, int64_t panel);
/* `job` is the correlation. The types are those of a frozen_maker. */
void winograd_make_panels(const struct device *device, void *to, const void *job);

/*
 * Finds the panels that frozen filters keep with their storage, for a call on `tiles` tiles. If
 * they keep none, it sets *panels to NULL.
 */
lt_status winograd_frozen_panels(const struct device *device, const struct correlation *job,
				 int64_t tiles, const float **panels);

#endif
