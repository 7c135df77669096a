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
	int64_t strides[LT_MAX_RANK]; /* in elements; any sign, and of no meaning where the extent
					 is 1 */
};

static inline char *view_data(const struct view *view)
{
	return view->storage->base + view->offset;
}

static inline int64_t view_numel(const struct view *view)
{
	return shape_numel(&view->shape);
}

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

/* The axes from the largest stride to the smallest; broadcast axes stay where they are. */
void view_axis_order(const struct view *view, int *order);

/* Strides without gaps, with order[0] outermost. */
void view_set_dense(struct view *view, const int *order);

/* Whether it has no gaps and no repeats, in whatever order. */
bool view_is_dense(const struct view *view);

/* The bytes that a view with elements spans, from its first element's; false on overflow. */
bool view_span(const struct view *view, int64_t *low, int64_t *high);

/* Whether two positions may be one element, as in an expanded view. */
bool view_may_repeat(const struct view *view);

/* Whether they may share a byte; whether each position is the same bytes in both. */
bool views_may_overlap(const struct view *a, const struct view *b);
bool views_coincide(const struct view *a, const struct view *b);

/* These edit in place, and trust their arguments. */
void view_broadcast(struct view *view, const lt_shape *shape);
void view_unbroadcast(struct view *view, axis_set axes); /* those that repeat get extent 1 */
void view_insert_axis(struct view *view, int axis);
void view_remove_axis(struct view *view, int axis);
void view_swap_axes(struct view *view, int a, int b);
void view_permute(struct view *view, const int *order);
void view_narrow(struct view *view, int axis, int64_t start, int64_t count, int64_t step);

/* False, with the view unchanged, if no strides give the same elements in that shape. */
bool view_reshape(struct view *view, const lt_shape *shape);

/* Part of a shape: along each axis, as many positions as `shape` says, from a start by a step. */
struct region {
	lt_shape shape;
	int64_t starts[LT_MAX_RANK], steps[LT_MAX_RANK];
};

/* All of `shape`; and then less of one axis. */
void region_start(struct region *region, const lt_shape *shape);
void region_narrow(struct region *region, int axis, int64_t start, int64_t count, int64_t step);

struct view view_of_region(const struct view *view, const struct region *region);

#endif
