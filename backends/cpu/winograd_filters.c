/* SPDX-License-Identifier: MIT */
/* Transforming filters for Winograd's method, and keeping those that are frozen. */
#include "cpu/winograd_filters.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/team.h"

/* Enough for a weight, its gradient's mirror image and some slices, on several nodes. */
enum { MOST_KEPT = 16 };

struct panels {
	struct derived derived;
	struct pool *pool; /* each node reads its own */
	struct view filters;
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

static void panel_task(void *context, int64_t panel, __attribute__((unused)) int worker)
{
	const struct panels *panels = context;

	winograd_make_panel(panels->data + panel * winograd_panel_length(&panels->filters),
			    &panels->filters, panel);
}

void winograd_make_panels(const struct device *device, float *to, const struct view *filters)
{
	team_run(device->node, winograd_panel_count(filters), panel_task,
		 &(struct panels){ .filters = *filters, .data = to });
}

static size_t bytes_for(const struct view *filters)
{
	return winograd_panel_count(filters) * winograd_panel_length(filters) * sizeof(float);
}

static void destroy(struct derived *derived)
{
	struct panels *kept = container_of(derived, struct panels, derived);

	pool_free(kept->pool, kept->data, bytes_for(&kept->filters));
	free(kept);
}

static lt_status keep(const struct device *device, const struct view *filters, const float **panels)
{
	struct panels *kept = malloc(sizeof(*kept));

	if (!kept)
		return fail(LT_ERR_MEMORY, "transform frozen filters: out of memory");
	*kept = (struct panels){
		{ destroy }, device->pool, *filters, pool_allocate(device->pool, bytes_for(filters))
	};
	if (!kept->data) {
		free(kept);
		return failed();
	}
	winograd_make_panels(device, kept->data, filters);
	storage_add_derived(filters->storage, &kept->derived);
	*panels = kept->data;
	return LT_OK;
}

lt_status winograd_frozen_panels(const struct device *device, const struct view *filters,
				 const float **panels)
{
	const struct storage *storage = filters->storage;
	int count = 0;

	*panels = NULL;
	/* Broadcast filters would grow without bound. */
	if (!storage_is_frozen(storage) ||
	    view_numel(filters) > (int64_t)(storage->bytes / sizeof(float)))
		return LT_OK;
	for (const struct derived *derived = storage->derived; derived; derived = derived->next) {
		const struct panels *kept = container_of(derived, struct panels, derived);

		count++;
		if (derived->destroy == destroy && kept->pool == device->pool &&
		    kept->filters.offset == filters->offset &&
		    lt_shape_equal(kept->filters.shape, filters->shape) &&
		    !memcmp(kept->filters.strides, filters->strides, 4 * sizeof(int64_t))) {
			*panels = kept->data;
			return LT_OK;
		}
	}
	return count < MOST_KEPT ? keep(device, filters, panels) : LT_OK;
}
