/* SPDX-License-Identifier: MIT */
/* Copying a convolution's weight to and from panels, which command/conv.h describes. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/view.h>

#include "lower/copy.h"
#include "ops/encoding/parts.h"

/* This serves a device that has no width of its own, and so unpacks the weight for each use. */
enum { DEFAULT_PANEL_WIDTH = 16 };

struct view first_panel(const struct view *panels, const lt_shape *weight)
{
	struct view view = { panels->storage, panels->offset, panels->dtype, *weight, { 1 } };

	view.strides[1] = panels->strides[weight->ndim - 1];
	for (int axis = 2; axis < weight->ndim; axis++)
		view.strides[axis] = panels->strides[axis - 1];
	return view;
}

/* Copies the filters of `count` panels, from panel `first` on. Each holds `filters` of them. */
static lt_status copy_panels(const char *op, const struct view *panels, struct view weight,
			     int64_t first, int64_t count, int64_t filters, bool packs)
{
	struct view packed = first_panel(panels, &weight.shape);
	struct view *both[] = { &weight, &packed };
	const int64_t strides[] = { panel_width(panels) * weight.strides[0], panels->strides[0] };

	if (!count || !filters)
		return LT_OK;
	for (int i = 0; i < 2; i++) {
		both[i]->shape.dims[0] = filters;
		view_insert_axis(both[i], 0);
		both[i]->shape.dims[0] = count;
		both[i]->strides[0] = strides[i];
		both[i]->offset += first * strides[i] * (int64_t)sizeof(float);
	}
	return copy_view(op, both[packs], both[!packs]);
}

static lt_status copy_filters(const char *op, const struct view *panels, const struct view *weight,
			      bool packs)
{
	int64_t width = panel_width(panels), whole = weight->shape.dims[0] / width;

	if (!view_numel(weight))
		return LT_OK;
	TRY(copy_panels(op, panels, *weight, 0, whole, width, packs));
	return copy_panels(op, panels, *weight, whole, 1, weight->shape.dims[0] % width, packs);
}

lt_tensor *as_panels(const char *op, const lt_tensor *weight)
{
	const struct backend *backend = device_of(weight)->backend;
	int64_t width =
		backend->filter_panel_width ? backend->filter_panel_width() : DEFAULT_PANEL_WIDTH;
	const lt_shape *given = &weight->view->shape;
	lt_shape shape = LT_SHAPE(ceil_div(given->dims[0], width));
	lt_tensor *panels;

	for (int axis = 2; axis < given->ndim; axis++)
		shape.dims[shape.ndim++] = given->dims[axis];
	shape.dims[shape.ndim++] = given->dims[1];
	shape.dims[shape.ndim++] = width;
	panels = check_result_shape(op, &shape) ?
			 NULL :
			 new_exactly_on(device_of(weight), &shape, LT_F32, NULL);
	if (!panels || (given->dims[0] % width && lt_copy_(lt_select(panels, 0, -1), lt_int(0))))
		return NULL;
	return copy_filters(op, panels->view, weight->view, true) ? NULL : panels;
}

lt_tensor *from_panels(const char *op, const lt_tensor *panels, const lt_shape *shape)
{
	lt_tensor *weight = new_exactly_on(device_of(panels), shape, LT_F32, NULL);

	return !weight || copy_filters(op, panels->view, weight->view, false) ? NULL : weight;
}
