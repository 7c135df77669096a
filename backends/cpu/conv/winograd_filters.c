/* SPDX-License-Identifier: MIT */
/* Transforming filters for Winograd's method, and caching the result for frozen filters. */
#include "cpu/conv/winograd_filters.h"

#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/packed_filters.h"
#include "cpu/runtime/team.h"

struct panels {
	const struct view *filters;
	float *data;
};

int64_t winograd_panel_count(const struct view *filters)
{
	return ceil_div(filters->shape.dims[3], winograd_kernels()->columns);
}

int64_t winograd_panel_length(const struct view *filters)
{
	const struct winograd_kernels *kernels = winograd_kernels();

	return WINOGRAD_POINTS *
	       winograd_plane(kernels->columns, round_up(filters->shape.dims[0], kernels->lanes));
}

struct winograd_filters winograd_columns(const struct view *filters, int64_t panel)
{
	const struct winograd_kernels *kernels = winograd_kernels();
	int64_t first = panel * kernels->columns;
	struct winograd_filters some = {
		.data = (float *)view_data(filters) + first * filters->strides[3],
		.channels = filters->shape.dims[0],
		.columns = min64(kernels->columns, filters->shape.dims[3] - first),
	};

	memcpy(some.strides, filters->strides, sizeof(some.strides));
	return some;
}

void winograd_make_panel(float *to, const struct view *filters, int64_t panel)
{
	struct winograd_filters some = winograd_columns(filters, panel);

	winograd_kernels()->transform_filters(to, &some);
}

static void panel_task(void *context, int64_t panel, int worker)
{
	const struct panels *panels = context;

	winograd_make_panel(panels->data + panel * winograd_panel_length(panels->filters),
			    panels->filters, panel);
}

void winograd_make_panels(const struct device *device, void *to, const void *filters)
{
	team_run(device->node, winograd_panel_count(filters), panel_task,
		 &(struct panels){ filters, to });
}

lt_status winograd_frozen_panels(const struct device *device, const struct view *filters,
				 const float **panels)
{
	size_t bytes =
		winograd_panel_count(filters) * winograd_panel_length(filters) * sizeof(float);
	void *copy;

	TRY(find_frozen_filters(
		device, &(struct filter_form){ filters, winograd_make_panels, filters, bytes },
		&copy));
	*panels = copy;
	return LT_OK;
}
