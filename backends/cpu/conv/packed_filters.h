/* SPDX-License-Identifier: MIT */
/* Filters in the form that a method's kernels read. That of frozen filters is made only once. */
#ifndef LT_BACKENDS_CPU_CONV_PACKED_FILTERS_H
#define LT_BACKENDS_CPU_CONV_PACKED_FILTERS_H

#include "cpu/runtime/frozen.h"

struct filter_form {
	const struct view *filters;
	frozen_maker *make;
	const void *context;
	size_t bytes;
	int64_t variant;   /* whatever else the form depends on, beside the view and `make` */
	bool is_transient; /* It is made for each call, even from frozen filters. */
};

/* Finds the form that frozen filters keep with their storage. For others it sets *data to NULL. */
lt_status find_frozen_filters(const struct device *device, const struct filter_form *form,
			      void **data);

struct packed_filters {
	void *data;
	size_t own_bytes; /* 0 if the filters' storage owns the data */
};

/*
 * Finds the form or makes it. The caller frees `packed`, even on failure. A zeroed one may be
 * freed.
 */
lt_status pack_filters(struct packed_filters *packed, const struct device *device,
		       const struct filter_form *form);
void packed_filters_free(struct packed_filters *packed, const struct device *device);

#endif
