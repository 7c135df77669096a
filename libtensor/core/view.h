/* SPDX-License-Identifier: MIT */
/* Where a tensor's elements lie. A view is a plain value, and owns nothing. */
#ifndef LT_CORE_VIEW_H
#define LT_CORE_VIEW_H

#include "core/dtype.h"
#include "core/shape.h"
#include "core/storage.h"

struct view {
	struct storage *storage;
	int64_t offset; /* of the first element, in bytes */
	lt_dtype dtype;
	lt_shape shape;
	/*
	 * Strides count elements, and may be 0 or negative. Where the extent is 1, the stride has
	 * no meaning.
	 */
	int64_t strides[LT_MAX_RANK];
};

static inline char *view_data(const struct view *view)
{
	return view->storage->base + view->offset;
}

static inline int64_t view_numel(const struct view *view)
{
	return shape_numel(&view->shape);
}

/* Returns the size of the elements, not counting any gaps between them. */
static inline size_t view_bytes(const struct view *view)
{
	return view_numel(view) * dtypes[view->dtype].size;
}

/* A weak scalar, such as lt_float() makes, has no device, and takes on the other operand's. */
static inline bool view_is_weak(const struct view *view)
{
	return !view->storage->device;
}

static inline bool view_is_contiguous(const struct view *view)
{
	int64_t stride = 1;

	for (int i = view->shape.ndim - 1; i >= 0; i--) {
		if (view->shape.dims[i] != 1 && view->strides[i] != stride)
			return !view_numel(view);
		stride *= view->shape.dims[i];
	}
	return true;
}

/* Lists the axes from the largest stride to the smallest. Broadcast axes keep their places. */
void view_axis_order(const struct view *view, int *order);

/* Sets strides that leave no gaps, with axis order[0] outermost. */
void view_set_dense(struct view *view, const int *order);

/* Returns true if the elements have no gaps and no repeats, in any order of the axes. */
bool view_is_dense(const struct view *view);

/*
 * Sets [*low, *high) to the bytes that the view spans, counted from its first element. The view
 * must not be empty. Returns false on overflow.
 */
bool view_span(const struct view *view, int64_t *low, int64_t *high);

/* Returns true if two positions may be the same element, as in an expanded view. */
bool view_may_repeat(const struct view *view);

/* Returns true if the views may share a byte. */
bool views_may_overlap(const struct view *a, const struct view *b);

/* Returns true if each position is the same bytes in both views. */
bool views_coincide(const struct view *a, const struct view *b);

/* These change the view in place, and do not check their arguments. */
void view_broadcast(struct view *view, const lt_shape *shape);
/* Gives an extent of 1 to each of `axes` whose stride is 0. */
void view_unbroadcast(struct view *view, axis_set axes);
void view_insert_axis(struct view *view, int axis);
void view_remove_axis(struct view *view, int axis);
void view_swap_axes(struct view *view, int a, int b);
void view_permute(struct view *view, const int *order);
void view_narrow(struct view *view, int axis, int64_t start, int64_t count, int64_t step);
/* Returns what lies at one position of the axis, without that axis. */
struct view view_selected(struct view view, int axis, int64_t position);

/* Returns false, and leaves the view alone, if no strides give its elements in that shape. */
bool view_reshape(struct view *view, const lt_shape *shape);

/*
 * A part of a shape. Along each axis it has `shape` positions, which begin at `starts` and lie
 * `steps` apart.
 */
struct region {
	lt_shape shape;
	int64_t starts[LT_MAX_RANK], steps[LT_MAX_RANK];
};

/* region_start() selects all of `shape`, and region_narrow() then selects a part of one axis. */
void region_start(struct region *region, const lt_shape *shape);
void region_narrow(struct region *region, int axis, int64_t start, int64_t count, int64_t step);

struct view view_of_region(const struct view *view, const struct region *region);

#endif
