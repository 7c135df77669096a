/* SPDX-License-Identifier: MIT */
/* 3x3 filters [c, slices, 3, 3, o] as Winograd's kernels read them, in panels of a few columns. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H

#include "cpu/ukernels/conv/winograd.h"
#include "device/backend.h"

int64_t winograd_depth(const struct view *filters);
int64_t winograd_panel_count(const struct view *filters);
int64_t winograd_panel_length(const struct view *filters);

/* Returns the part of the filters that one panel holds. */
struct winograd_filters winograd_columns(const struct view *filters, int64_t panel);

void winograd_make_panel(float *to, const struct view *filters, int64_t panel);
/* `filters` is a view. The types are those of a frozen_maker. */
void winograd_make_panels(const struct device *device, void *to, const void *filters);

/*
 * Finds the panels of frozen filters, which are made once and kept with their storage. For other
 * filters it sets *panels to NULL.
 */
lt_status winograd_frozen_panels(const struct device *device, const struct view *filters,
				 const float **panels);

#endif
