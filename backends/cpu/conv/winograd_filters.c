/* SPDX-License-Identifier: MIT */
/* Transforming filters for Winograd's method, and caching the result for frozen filters. */
#include "cpu/conv/winograd_filters.h"

#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/packed_filters.h"
#include "cpu/runtime/team.h"

struct panels {
	const struct view *filters;
	float *data;
};

int64_t winograd_depth(const struct view *filters)
{
	return round_up(filters->shape.dims[0], winograd_kernels()->lanes) * filters->shape.dims[1];
}

int64_t winograd_panel_count(const struct view *filters)
{
	return ceil_div(filters->shape.dims[4], winograd_kernels()->columns);
}

int64_t winograd_panel_length(const struct view *filters)
{
	return WINOGRAD_POINTS *
	       winograd_plane(winograd_kernels()->columns, winograd_depth(filters));
}

struct winograd_filters winograd_columns(const struct view *filters, int64_t panel)
{
	const int64_t *dims = filters->shape.dims, *strides = filters->strides;
	int64_t width = winograd_kernels()->columns, first = panel * width;

	return (struct winograd_filters){
		.data = (float *)view_data(filters) + first * strides[4],
		.channels = dims[0],
		.slices = dims[1],
		.columns = min64(width, dims[4] - first),
		.channel_stride = strides[0],
		.slice_stride = strides[1],
		.row_stride = strides[2],
		.tap_stride = strides[3],
		.column_stride = strides[4],
	};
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
