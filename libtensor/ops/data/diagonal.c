/* SPDX-License-Identifier: MIT */
/* Matrices that are zero off a diagonal, or on one side of it. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <stdlib.h>

#include "core/util.h"
#include "lower/map.h"
#include "placement/place.h"

lt_tensor *lt_eye(int64_t rows, int64_t columns, int64_t diagonal, lt_dtype dtype,
		  const lt_placement *place)
{
	const char *op = "eye";
	lt_shape shape = LT_SHAPE(rows, columns);
	lt_tensor *result;
	int64_t row, column;
	struct view ones;
	struct map map;

	if (WITH_ARG_NAMES("rows columns", check_shape(op, &shape)))
		return NULL;
	result = zero_filled(op, new_checked(op, &shape, dtype, place));
	if (!result || diagonal <= -rows || diagonal >= columns)
		return result;
	row = max64(-diagonal, 0);
	column = max64(diagonal, 0);
	ones = *result->view;
	view_reshape(&ones, &LT_SHAPE(rows * columns));
	view_narrow(&ones, 0, row * columns + column, min64(rows - row, columns - column),
		    columns + 1);
	map_start(&map, op);
	return unless_failed(result, map_store(map_real(&map, 1, dtype), &ones));
}

/*
 * Each row of the mask is the row above shifted right, so the mask is a strided view of one vector.
 */
static lt_tensor *triangle_mask(const char *op, struct device *device, int64_t rows,
				int64_t columns, int64_t diagonal, bool is_lower)
{
	const int64_t on_diagonal = rows + diagonal;
	const int64_t first = is_lower ? 0 : on_diagonal;
	const int64_t end = is_lower ? min64(on_diagonal + 1, rows + columns) : rows + columns;
	lt_tensor *mask =
		zero_filled(op, new_result(device, &LT_SHAPE(rows + columns), LT_BOOL, NULL));
	struct view kept;
	struct map map;

	if (!mask)
		return NULL;
	kept = *mask->view;
	view_narrow(&kept, 0, first, end - first, 1);
	map_start(&map, op);
	mask = unless_failed(mask, map_store(map_cast(map_real(&map, 1, LT_F32), LT_BOOL), &kept));
	if (mask)
		*mask->view = (struct view){
			mask->view->storage, rows, LT_BOOL, LT_SHAPE(rows, columns), { -1, 1 }
		};
	return mask;
}

/* The mask is dense along the same axis as the matrices are. */
static lt_tensor *mask_like(const char *op, const lt_tensor *x, int64_t diagonal, bool is_lower)
{
	const int down = x->view->shape.ndim - 2;
	const int64_t rows = x->view->shape.dims[down], columns = x->view->shape.dims[down + 1];
	lt_tensor *mask;

	diagonal = min64(max64(diagonal, -rows), columns);
	if (llabs(x->view->strides[down]) >= llabs(x->view->strides[down + 1]))
		return triangle_mask(op, device_of(x), rows, columns, diagonal, is_lower);
	mask = triangle_mask(op, device_of(x), columns, rows, -diagonal, !is_lower);
	if (mask)
		view_swap_axes(mask->view, 0, 1);
	return mask;
}

static lt_tensor *triangle(const char *op, const lt_tensor *x, int64_t diagonal, bool is_lower)
{
	const lt_shape *shape;
	lt_tensor *mask;
	lt_scope scope;

	if (INVALID_ARG(op, x))
		return NULL;
	shape = &x->view->shape;
	if (shape->ndim < 2)
		return fail_null(LT_ERR_SHAPE, op, "`x` %s is not [..., rows, columns]",
				 SHAPE_TEXT(shape));
	if (!shape_numel(shape))
		return lt_clone(x);
	scope = op_scope_open(op);
	mask = mask_like(op, x, diagonal, is_lower);
	return lt_scope_return(scope, lt_where(mask, x, lt_bool(false)));
}

lt_tensor *lt_tril(const lt_tensor *x, int64_t diagonal)
{
	return triangle("tril", x, diagonal, true);
}

lt_tensor *lt_triu(const lt_tensor *x, int64_t diagonal)
{
	return triangle("triu", x, diagonal, false);
}
