/* SPDX-License-Identifier: MIT */
/* Stride arithmetic. */
#include "core/view.h"

#include <stdlib.h>
#include <string.h>

void view_axis_order(const struct view *view, int *order)
{
	int moving[LT_MAX_RANK], count = 0;

	for (int axis = 0; axis < view->shape.ndim; axis++) {
		int at = count;

		order[axis] = axis;
		if (view->shape.dims[axis] == 1 || !view->strides[axis])
			continue;
		moving[count++] = axis;
		for (;
		     at && llabs(view->strides[order[moving[at - 1]]]) < llabs(view->strides[axis]);
		     at--)
			order[moving[at]] = order[moving[at - 1]];
		order[moving[at]] = axis;
	}
}

void view_set_dense(struct view *view, const int *order)
{
	int64_t stride = 1;

	for (int i = view->shape.ndim - 1; i >= 0; i--) {
		view->strides[order[i]] = stride;
		if (view->shape.dims[order[i]])
			stride *= view->shape.dims[order[i]];
	}
}

bool view_is_dense(const struct view *view)
{
	struct view dense = *view;
	int order[LT_MAX_RANK];

	view_axis_order(view, order);
	view_set_dense(&dense, order);
	return views_coincide(view, &dense);
}

bool view_span(const struct view *view, int64_t *low, int64_t *high)
{
	int64_t size = dtypes[view->dtype].size;

	*low = 0;
	*high = size;
	for (int i = 0; i < view->shape.ndim; i++) {
		int64_t reach, *end = view->strides[i] < 0 ? low : high;

		if (__builtin_mul_overflow((view->shape.dims[i] - 1) * size, view->strides[i],
					   &reach) ||
		    __builtin_add_overflow(*end, reach, end))
			return false;
	}
	return true;
}

/*
 * No element can repeat if each stride is larger than the distance that all the smaller ones reach.
 */
bool view_may_repeat(const struct view *view)
{
	int order[LT_MAX_RANK] = { 0 };
	int64_t reach = 0;

	if (view_is_contiguous(view))
		return false;
	view_axis_order(view, order);
	for (int i = view->shape.ndim - 1; i >= 0; i--) {
		int64_t steps = view->shape.dims[order[i]] - 1;

		if (!steps)
			continue;
		if (llabs(view->strides[order[i]]) <= reach)
			return true;
		reach += steps * llabs(view->strides[order[i]]);
	}
	return false;
}

/* This compares addresses, since two storages may wrap the same memory. */
bool views_may_overlap(const struct view *a, const struct view *b)
{
	uintptr_t a_base = (uintptr_t)a->storage->base, b_base = (uintptr_t)b->storage->base;
	int64_t a_low, a_high, b_low, b_high;

	if (a_base >= b_base + b->storage->bytes || b_base >= a_base + a->storage->bytes ||
	    !view_numel(a) || !view_numel(b))
		return false;
	view_span(a, &a_low, &a_high);
	view_span(b, &b_low, &b_high);
	a_base += a->offset;
	b_base += b->offset;
	return a_base + a_low < b_base + b_high && b_base + b_low < a_base + a_high;
}

bool views_coincide(const struct view *a, const struct view *b)
{
	if ((uintptr_t)a->storage->base + a->offset != (uintptr_t)b->storage->base + b->offset ||
	    dtypes[a->dtype].size != dtypes[b->dtype].size || !shape_equal(&a->shape, &b->shape))
		return false;
	for (int i = 0; i < a->shape.ndim; i++)
		if (a->shape.dims[i] > 1 && a->strides[i] != b->strides[i])
			return false;
	return true;
}

void view_broadcast(struct view *view, const lt_shape *shape)
{
	int added = shape->ndim - view->shape.ndim;

	for (int i = shape->ndim - 1; i >= 0; i--) {
		bool kept = i >= added && view->shape.dims[i - added] == shape->dims[i];

		view->strides[i] = kept ? view->strides[i - added] : 0;
		view->shape.dims[i] = shape->dims[i];
	}
	view->shape.ndim = shape->ndim;
}

void view_unbroadcast(struct view *view, axis_set axes)
{
	for (int i = 0; i < view->shape.ndim; i++)
		if (axes >> i & 1 && !view->strides[i])
			view->shape.dims[i] = 1;
}

void view_insert_axis(struct view *view, int axis)
{
	for (int i = view->shape.ndim++; i > axis; i--) {
		view->shape.dims[i] = view->shape.dims[i - 1];
		view->strides[i] = view->strides[i - 1];
	}
	view->shape.dims[axis] = 1;
	view->strides[axis] = 1;
}

void view_remove_axis(struct view *view, int axis)
{
	view->shape.ndim--;
	for (int i = axis; i < view->shape.ndim; i++) {
		view->shape.dims[i] = view->shape.dims[i + 1];
		view->strides[i] = view->strides[i + 1];
	}
}

void view_swap_axes(struct view *view, int a, int b)
{
	int64_t extent = view->shape.dims[a], stride = view->strides[a];

	view->shape.dims[a] = view->shape.dims[b];
	view->strides[a] = view->strides[b];
	view->shape.dims[b] = extent;
	view->strides[b] = stride;
}

void view_permute(struct view *view, const int *order)
{
	const struct view old = *view;

	for (int i = 0; i < old.shape.ndim; i++) {
		view->shape.dims[i] = old.shape.dims[order[i]];
		view->strides[i] = old.strides[order[i]];
	}
}

void view_narrow(struct view *view, int axis, int64_t start, int64_t count, int64_t step)
{
	view->shape.dims[axis] = count;
	/*
	 * An empty view's offset must stay inside its storage, and the step of a single element is
	 * never used.
	 */
	if (view_numel(view))
		view->offset += start * view->strides[axis] * dtypes[view->dtype].size;
	if (count > 1)
		view->strides[axis] *= step;
}

struct view view_selected(struct view view, int axis, int64_t position)
{
	view_narrow(&view, axis, position, 1, 1);
	view_remove_axis(&view, axis);
	return view;
}

/*
 * This works from the last axis to the first. It merges old axes into a run of `room` elements that
 * lie `stride` apart, and cuts each new axis out of that run.
 */
bool view_reshape(struct view *view, const lt_shape *shape)
{
	int64_t strides[LT_MAX_RANK], room = 1, stride = 1;
	int old = view->shape.ndim - 1;

	if (view_is_contiguous(view)) {
		view->shape = *shape;
		row_major_strides(shape, view->strides);
		return true;
	}
	for (int axis = shape->ndim - 1; axis >= 0; axis--) {
		for (; room % shape->dims[axis]; old--) {
			if (view->shape.dims[old] == 1)
				continue;
			if (room == 1)
				stride = view->strides[old];
			else if (view->strides[old] != stride * room)
				return false;
			room *= view->shape.dims[old];
		}
		strides[axis] = stride;
		stride *= shape->dims[axis];
		room /= shape->dims[axis];
	}
	view->shape = *shape;
	memcpy(view->strides, strides, shape->ndim * sizeof(*strides));
	return true;
}

void region_start(struct region *region, const lt_shape *shape)
{
	region->shape = *shape;
	for (int axis = 0; axis < shape->ndim; axis++)
		region_narrow(region, axis, 0, shape->dims[axis], 1);
}

void region_narrow(struct region *region, int axis, int64_t start, int64_t count, int64_t step)
{
	region->shape.dims[axis] = count;
	region->starts[axis] = start;
	region->steps[axis] = step;
}

struct view view_of_region(const struct view *view, const struct region *region)
{
	struct view part = *view;

	for (int axis = 0; axis < part.shape.ndim; axis++)
		view_narrow(&part, axis, region->starts[axis], region->shape.dims[axis],
			    region->steps[axis]);
	return part;
}
