/* SPDX-License-Identifier: MIT */
/* Transforming filters for Winograd's method, and caching the result for frozen filters. */
#include "cpu/conv/winograd_filters.h"

#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/packed_filters.h"
#include "cpu/runtime/team.h"

/*
 * Filters are packed so that they take their bytes once. They keep their transform too only if it
 * is small, and if a call has too few tiles to repay making it again.
 */
enum { MAX_KEPT_BYTES = 6 * MiB, MANY_TILES = 256 };

struct panels {
	const struct correlation *job;
	float *data;
};

int64_t winograd_depth(const struct correlation *job)
{
	const int64_t *dims = job->filters.shape.dims;

	return round_up(dims[FILTER_INPUTS], winograd_kernels()->lanes) * dims[FILTER_TAPS];
}

int64_t winograd_panel_count(const struct correlation *job)
{
	return ceil_div(job->filters.shape.dims[FILTER_OUTPUTS], winograd_kernels()->columns);
}

int64_t winograd_panel_length(const struct correlation *job)
{
	return WINOGRAD_POINTS * winograd_plane(winograd_kernels()->columns, winograd_depth(job));
}

struct winograd_filters winograd_columns(const struct correlation *job, int64_t panel)
{
	const int64_t *dims = job->filters.shape.dims, *strides = job->filters.strides;
	int64_t width = winograd_kernels()->columns, first = panel * width;
	int64_t second = first + winograd_kernels()->lanes;

	return (struct winograd_filters){
		.data = (float *)view_data(&job->filters) + filter_offset(job, first),
		.channels = dims[FILTER_INPUTS],
		.slices = dims[FILTER_TAPS],
		.columns = min64(width, dims[FILTER_OUTPUTS] - first),
		.channel_stride = strides[FILTER_INPUTS],
		.slice_stride = strides[FILTER_TAPS],
		.row_stride = strides[FILTER_TAPS + 1],
		.tap_stride = strides[FILTER_TAPS + 2],
		.column_stride = strides[FILTER_OUTPUTS],
		.vector_stride = job->panel_width ?
					 filter_offset(job, second) - filter_offset(job, first) :
					 0,
	};
}

void winograd_make_panel(float *to, const struct correlation *job, int64_t panel)
{
	struct winograd_filters some = winograd_columns(job, panel);

	winograd_kernels()->transform_filters(to, &some);
}

static void panel_task(void *context, int64_t panel, int worker)
{
	const struct panels *panels = context;

	winograd_make_panel(panels->data + panel * winograd_panel_length(panels->job), panels->job,
			    panel);
}

void winograd_make_panels(const struct device *device, void *to, const void *job)
{
	team_run(device->node, winograd_panel_count(job), panel_task, &(struct panels){ job, to });
}

lt_status winograd_frozen_panels(const struct device *device, const struct correlation *job,
				 int64_t tiles, const float **panels)
{
	size_t bytes = winograd_panel_count(job) * winograd_panel_length(job) * sizeof(float);
	bool is_transient = job->panel_width && (bytes > MAX_KEPT_BYTES || tiles >= MANY_TILES);
	void *copy;

	TRY(find_frozen_filters(device,
				&(struct filter_form){ &job->filters, winograd_make_panels, job,
						       bytes, .is_transient = is_transient },
				&copy));
	*panels = copy;
	return LT_OK;
}
