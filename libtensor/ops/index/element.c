/* SPDX-License-Identifier: MIT */
/* Reading and writing single elements. */
#include <libtensor/access.h>
#include <libtensor/index.h>

#include "ops/shape/slice.h"

/* Returns a view of one element, without history. */
static lt_tensor *element_at(const char *op, const lt_tensor *x, const lt_shape *position)
{
	struct region region;
	struct view view;

	if (position->ndim != x->view->shape.ndim)
		return fail_null_on("position x", LT_ERR_INDEX, op,
				    "%s is not a position in shape %s", SHAPE_TEXT(position),
				    SHAPE_TEXT(&x->view->shape));
	region_start(&region, &x->view->shape);
	for (int axis = 0; axis < position->ndim; axis++)
		if (WITH_ARG_NAMES("position",
				   region_select(op, &region, axis, position->dims[axis])))
			return NULL;
	view = view_of_region(x->view, &region);
	view.shape.ndim = 0;
	return tensor_new(&view);
}

lt_status lt_get_element(const lt_tensor *x, lt_shape position, lt_dtype dtype, void *value)
{
	const char *op = "get_element";
	lt_tensor *element;
	lt_status status;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, value) || check_dtype(op, dtype) ||
	    check_has_values(op, x->view))
		return failed();
	element = element_at(op, x, &position);
	status = lt_copy_out(element, dtype, value, &(size_t){ 1 });
	lt_release(element);
	return status ? rename_error(op) : LT_OK;
}

lt_status lt_set_element(lt_tensor *x, lt_shape position, lt_dtype dtype, const void *value)
{
	const char *op = "set_element";
	lt_tensor *element;
	lt_status status;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, value) || check_dtype(op, dtype) ||
	    check_writable(op, x->view))
		return failed();
	element = element_at(op, x, &position);
	status = lt_copy_in(element, dtype, value, 1);
	lt_release(element);
	return status ? rename_error(op) : LT_OK;
}
