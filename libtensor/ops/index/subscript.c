/* SPDX-License-Identifier: MIT */
/* Reading NumPy's index entries. */
#include "ops/index/subscript.h"

#include <inttypes.h>

#include "ops/index/index.h"
#include "ops/shape/slice.h"

static lt_status check_entry(const char *op, const lt_entry *entry)
{
	if ((unsigned)entry->kind > LT_ENTRY_TENSOR)
		return fail(LT_ERR_ARGUMENT, op, "there is no kind of entry %d", (int)entry->kind);
	if (entry->kind != LT_ENTRY_TENSOR)
		return LT_OK;
	if (invalid_arg(op, "tensor", entry->tensor))
		return failed();
	return is_mask(entry->tensor) ? LT_OK :
					check_index_dtype(op, "tensor", entry->tensor->view);
}

static int axes_used(const lt_entry *entry)
{
	if (entry->kind == LT_ENTRY_TENSOR && is_mask(entry->tensor))
		return entry->tensor->view->shape.ndim;
	return entry->kind != LT_ENTRY_ELLIPSIS && entry->kind != LT_ENTRY_NEW_AXIS;
}

/* Counts the axes that the ellipsis stands for. Without an ellipsis, those axes come last. */
static lt_status count_spare_axes(const char *op, const lt_shape *shape, const lt_entry *entries,
				  size_t count, int *spare)
{
	int ellipses = 0;

	*spare = shape->ndim;
	for (size_t i = 0; i < count; i++) {
		TRY(check_entry(op, &entries[i]));
		*spare -= axes_used(&entries[i]);
		ellipses += entries[i].kind == LT_ENTRY_ELLIPSIS;
		if (*spare < 0)
			return fail(LT_ERR_INDEX, op, "too many indices for shape %s",
				    SHAPE_TEXT(shape));
		if (ellipses > 1)
			return fail(LT_ERR_INDEX, op, "there is more than one ellipsis");
	}
	return LT_OK;
}

static lt_status add_axes(struct subscript *subscript, const int64_t *extents, int count)
{
	TRY(check_rank(subscript->op, subscript->shape.ndim + count));
	for (int i = 0; i < count; i++)
		subscript->shape.dims[subscript->shape.ndim++] = extents[i];
	return LT_OK;
}

static lt_status add_pick(struct subscript *subscript, const lt_entry *entry, int axis)
{
	const lt_shape *shape = &entry->tensor->view->shape, *whole = &subscript->region.shape;

	if (subscript->pick_count == LT_MAX_RANK)
		return fail(LT_ERR_LIMIT, subscript->op,
			    "past the limit of %d tensors among the entries", LT_MAX_RANK);
	/* A mask's extent of 0 matches any extent, as in the array API standard. */
	for (int i = 0; is_mask(entry->tensor) && i < shape->ndim; i++)
		if (shape->dims[i] && shape->dims[i] != whole->dims[axis + i])
			return fail(LT_ERR_INDEX, subscript->op,
				    "mask %s does not match axis %d, of extent %" PRId64,
				    SHAPE_TEXT(shape), axis + i, whole->dims[axis + i]);
	subscript->picks[subscript->pick_count++] =
		(struct pick){ entry->tensor, axis, axes_used(entry) };
	return LT_OK;
}

static lt_status apply_entry(struct subscript *subscript, const lt_entry *entry, int axis,
			     int spare)
{
	struct region *region = &subscript->region;

	switch (entry->kind) {
	case LT_ENTRY_INTEGER:
		return region_select(subscript->op, region, axis, entry->start);
	case LT_ENTRY_SLICE:
		TRY(region_slice(subscript->op, region, axis, entry->start, entry->end,
				 entry->step));
		return add_axes(subscript, &region->shape.dims[axis], 1);
	case LT_ENTRY_ELLIPSIS:
		return add_axes(subscript, &region->shape.dims[axis], spare);
	case LT_ENTRY_NEW_AXIS:
		return add_axes(subscript, &(int64_t){ 1 }, 1);
	default:
		return add_pick(subscript, entry, axis);
	}
}

static bool is_advanced(const lt_entry *entry)
{
	return entry->kind == LT_ENTRY_TENSOR || entry->kind == LT_ENTRY_INTEGER;
}

lt_status read_subscript(const char *op, const lt_tensor *x, const lt_entry *entries, size_t count,
			 struct subscript *subscript)
{
	const lt_tensor *operands[1 + LT_MAX_RANK];
	int axis = 0, runs = 0, spare;

	if (INVALID_ARG(op, x) || (count && INVALID_ARG(op, entries)))
		return failed();
	TRY(CHECK_LENGTH(op, count));
	TRY(WITH_ARG_NAMES("x entries",
			   count_spare_axes(op, &x->view->shape, entries, count, &spare)));
	subscript->op = op;
	subscript->shape.ndim = subscript->pick_count = subscript->picks_at = 0;
	region_start(&subscript->region, &x->view->shape);
	for (size_t i = 0; i < count; i++) {
		if (is_advanced(&entries[i]) && !(i && is_advanced(&entries[i - 1])))
			subscript->picks_at = runs++ ? 0 : subscript->shape.ndim;
		TRY(WITH_ARG_NAMES("x entries", apply_entry(subscript, &entries[i], axis, spare)));
		axis += entries[i].kind == LT_ENTRY_ELLIPSIS ? spare : axes_used(&entries[i]);
	}
	TRY(WITH_ARG_NAMES("x entries", add_axes(subscript, &x->view->shape.dims[axis],
						 x->view->shape.ndim - axis)));
	subscript->apart = runs > 1;
	operands[0] = x;
	for (int i = 0; i < subscript->pick_count; i++)
		operands[1 + i] = subscript->picks[i].tensor;
	subscript->device = common_device(op, operands, 1 + subscript->pick_count);
	return subscript->device ? LT_OK : failed();
}
