/* SPDX-License-Identifier: MIT */
/* Padding a tensor. */
#include <inttypes.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/join.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "lower/copy.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/shape/join.h"
#include "ops/shape/slice.h"

static const char op[] = "pad";

struct margins {
	struct region kept;  /* the part of x that is not cut off */
	struct region inner; /* where that part lies in the result */
	lt_shape shape;
};

static lt_status add_margins(struct margins *margins, lt_pad_mode mode, int axis, int64_t before,
			     int64_t after)
{
	int64_t extent = margins->shape.dims[axis], kept, widest = max64(before, after);

	if (before < -extent || after < -extent - min64(before, 0))
		return fail(LT_ERR_SHAPE, op,
			    "negative padding would cut more off axis %d than its %" PRId64
			    " elements",
			    axis, extent);
	kept = extent + min64(before, 0) + min64(after, 0);
	if (widest > 0 && mode != LT_PAD_CONSTANT &&
	    (mode == LT_PAD_REPLICATE ? !kept : widest > kept - (mode == LT_PAD_REFLECT)))
		return fail(LT_ERR_SHAPE, op,
			    "the %" PRId64 " elements of axis %d are too few to add %" PRId64
			    " in this mode",
			    kept, axis, widest);
	region_narrow(&margins->kept, axis, max64(-before, 0), kept, 1);
	region_narrow(&margins->inner, axis, max64(before, 0), kept, 1);
	margins->shape.dims[axis] = saturating_add(saturating_add(extent, before), after);
	return check_result_shape(op, &margins->shape);
}

/* This function and the next two leave their temporaries in the scope. */
static lt_tensor *pad_constant(const lt_tensor *x, const struct margins *margins,
			       const lt_tensor *value)
{
	struct device *device;
	lt_tensor *result;

	if (!x || !value || check_weak_range(op, value->view, x->view->dtype))
		return NULL;
	device = common_device(op, (const lt_tensor *[]){ x, value }, 2);
	result = copy_into(op, new_result(device, &margins->shape, x->view->dtype, NULL),
			   value->view);
	result = record_identity(op, result, value);
	return write_region(op, result, &margins->inner, x, false) ? NULL : result;
}

static lt_tensor *margin(const lt_tensor *x, lt_pad_mode mode, int axis, int64_t width, bool after)
{
	lt_shape shape = x->view->shape;
	int64_t extent = shape.dims[axis];

	if (mode == LT_PAD_REFLECT)
		return narrow(op, x, axis, after ? extent - 2 : width, width, -1);
	if (mode == LT_PAD_CIRCULAR)
		return narrow(op, x, axis, after ? 0 : extent - width, width, 1);
	shape.dims[axis] = width;
	return lt_expand(narrow(op, x, axis, after ? extent - 1 : 0, 1, 1), shape);
}

static lt_tensor *pad_from_itself(const lt_tensor *x, const struct margins *margins,
				  lt_pad_mode mode)
{
	if (shape_equal(&margins->shape, &margins->inner.shape))
		return lt_clone(x);
	for (int axis = margins->shape.ndim - 1; x && axis >= 0; axis--) {
		int64_t before = margins->inner.starts[axis];
		int64_t after = margins->shape.dims[axis] - x->view->shape.dims[axis] - before;

		if (before || after)
			x = cat(op,
				(const lt_tensor *[]){ margin(x, mode, axis, before, false), x,
						       margin(x, mode, axis, after, true) },
				3, axis);
	}
	return (lt_tensor *)x;
}

static lt_status check_mode(lt_pad_mode mode, const lt_tensor *value)
{
	if ((unsigned)mode > LT_PAD_CIRCULAR)
		return fail(LT_ERR_ARGUMENT, op, "there is no `mode` %d", (int)mode);
	if (value == LT_NONE)
		return LT_OK;
	if (mode != LT_PAD_CONSTANT)
		return fail(LT_ERR_ARGUMENT, op, "only the constant mode takes a `value`");
	if (value->view->shape.ndim)
		return fail(LT_ERR_SHAPE, op, "`value` is %s, not 0-d",
			    SHAPE_TEXT(&value->view->shape));
	return LT_OK;
}

lt_tensor *lt_pad(const lt_tensor *x, lt_axes axes, const int64_t *before, const int64_t *after,
		  lt_pad_mode mode, const lt_tensor *value)
{
	struct margins margins;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || INVALID_OPTIONAL(op, value) || check_mode(mode, value) ||
	    check_listed(op, &axes) || resolve_axes(op, x->view->shape.ndim, &axes, &set) ||
	    (axes.count && (INVALID_ARG(op, before) || INVALID_ARG(op, after))))
		return NULL;
	margins.shape = x->view->shape;
	region_start(&margins.kept, &margins.shape);
	margins.inner = margins.kept;
	for (int i = 0; i < axes.count; i++)
		if (WITH_ARG_NAMES("before after",
				   add_margins(&margins, mode,
					       listed_axis(&axes, i, margins.shape.ndim), before[i],
					       after[i])))
			return NULL;
	scope = op_scope_open(op);
	x = crop(op, x, &margins.kept);
	if (mode != LT_PAD_CONSTANT)
		return lt_scope_return(scope, pad_from_itself(x, &margins, mode));
	return lt_scope_return(scope,
			       pad_constant(x, &margins, value == LT_NONE ? lt_int(0) : value));
}
