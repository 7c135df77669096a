/* SPDX-License-Identifier: MIT */
/* Ops that return another view of the same storage. */
#include "ops/shape/view.h"

#include <libtensor/convert.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "ops/data/convert.h"
#include "tape/record.h"

static void reshape_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = reshape("backward", grad, input_shape(node, 0));
}

static bool reshape_view(const struct node *node, struct view *view)
{
	return view_reshape(view, &node->results[0].shape);
}

static const struct gradient_rule reshape_rule = { reshape_backward, .only_moves = true,
						   .take_view = reshape_view };

lt_tensor *reshape(const char *op, const lt_tensor *x, const lt_shape *shape)
{
	lt_tensor *copy, *result;
	struct view view;

	if (!x)
		return NULL;
	view = *x->view;
	if (view_reshape(&view, shape))
		return RECORD(tensor_new(&view), op, &reshape_rule, INPUTS(x));
	copy = lt_clone(x);
	result = reshape(op, copy, shape);
	lt_release(copy);
	return result;
}

/* Works out an extent of -1, and checks that the element count stays. */
static lt_status complete_shape(const char *op, const lt_shape *from, lt_shape *shape)
{
	int64_t count = shape_numel(from), *unknown = NULL;
	lt_shape given = *shape;

	for (int i = 0; i < shape->ndim && i < LT_MAX_RANK; i++) {
		if (shape->dims[i] != -1)
			continue;
		if (unknown)
			return fail_on("shape", LT_ERR_SHAPE, op,
				       "in %s, only one extent may be -1", SHAPE_TEXT(&given));
		unknown = &shape->dims[i];
		*unknown = 1;
	}
	TRY(check_shape(op, shape));
	if (unknown && !shape_numel(shape))
		return fail_on("shape", LT_ERR_SHAPE, op, "in %s, -1 could be any extent",
			       SHAPE_TEXT(&given));
	if (unknown)
		*unknown = count / shape_numel(shape);
	if (shape_numel(shape) != count)
		return fail_on("x shape", LT_ERR_SHAPE, op,
			       "cannot reshape %s to %s: the element counts differ",
			       SHAPE_TEXT(from), SHAPE_TEXT(&given));
	return LT_OK;
}

lt_tensor *lt_reshape(const lt_tensor *x, lt_shape shape)
{
	if (INVALID_ARG("reshape", x) || complete_shape("reshape", &x->view->shape, &shape))
		return NULL;
	return reshape("reshape", x, &shape);
}

lt_tensor *lt_view(const lt_tensor *x, lt_shape shape)
{
	struct view view;

	if (INVALID_ARG("view", x) || complete_shape("view", &x->view->shape, &shape))
		return NULL;
	view = *x->view;
	if (!view_reshape(&view, &shape))
		return fail_null(
			LT_ERR_SHAPE, "view",
			"cannot view %s as %s: the strides need a copy (`lt_reshape()` makes one)",
			SHAPE_TEXT(&view.shape), SHAPE_TEXT(&shape));
	return reshape("view", x, &shape);
}

lt_tensor *flattened(const char *op, const lt_tensor *x)
{
	return x ? reshape(op, x, &LT_SHAPE(view_numel(x->view))) : NULL;
}

lt_shape shape_without(const lt_shape *shape, axis_set axes)
{
	lt_shape result = { 0 };

	for (int axis = 0; axis < shape->ndim; axis++)
		if (!(axes >> axis & 1))
			result.dims[result.ndim++] = shape->dims[axis];
	return result;
}

axis_set broadcast_axes(const lt_shape *from, const lt_shape *to)
{
	int added = to->ndim - from->ndim;
	axis_set axes = 0;

	for (int axis = 0; axis < to->ndim; axis++)
		if (axis < added || from->dims[axis - added] == 1)
			axes |= 1u << axis;
	return axes;
}

lt_tensor *lt_flatten(const lt_tensor *x, int first, int last)
{
	const char *op = "flatten";
	lt_shape shape;

	if (INVALID_ARG(op, x))
		return NULL;
	shape = x->view->shape.ndim ? x->view->shape : LT_SHAPE(1);
	if (WITH_ARG_NAMES("first", resolve_axis(op, shape.ndim, &first)) ||
	    WITH_ARG_NAMES("last", resolve_axis(op, shape.ndim, &last)))
		return NULL;
	if (first > last)
		return fail_null(LT_ERR_ARGUMENT, op, "`first` (%d) comes after `last` (%d)", first,
				 last);
	for (int axis = first; axis < last; axis++)
		shape.dims[last] *= shape.dims[axis];
	shape = shape_without(&shape, (1u << last) - (1u << first));
	return reshape(op, x, &shape);
}

lt_tensor *lt_squeeze(const lt_tensor *x, lt_axes axes)
{
	const char *op = "squeeze";
	lt_shape shape;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, &axes, &set))
		return NULL;
	shape = x->view->shape;
	for (int axis = 0; axis < shape.ndim; axis++) {
		if (!(set >> axis & 1) || shape.dims[axis] == 1)
			continue;
		if (axes.count >= 0)
			return fail_null_on("x axes", LT_ERR_SHAPE, op,
					    "axis %d of %s does not have extent 1", axis,
					    SHAPE_TEXT(&shape));
		set &= ~(1u << axis);
	}
	shape = shape_without(&shape, set);
	return reshape(op, x, &shape);
}

lt_tensor *lt_unsqueeze(const lt_tensor *x, lt_axes axes)
{
	const char *op = "unsqueeze";
	lt_shape shape = { 0 };
	axis_set set;

	if (INVALID_ARG(op, x))
		return NULL;
	if (axes.count < 0)
		return fail_null(LT_ERR_ARGUMENT, op, "`axes` must list the new axes");
	if (WITH_ARG_NAMES("x axes", check_rank(op, x->view->shape.ndim +
							    min64(axes.count, LT_MAX_RANK + 1))))
		return NULL;
	shape.ndim = x->view->shape.ndim + axes.count;
	if (resolve_axes(op, shape.ndim, &axes, &set))
		return NULL;
	for (int axis = 0, old = 0; axis < shape.ndim; axis++)
		shape.dims[axis] = set >> axis & 1 ? 1 : x->view->shape.dims[old++];
	return reshape(op, x, &shape);
}

static void permute_backward(struct node *node, const lt_tensor *grad)
{
	lt_axes back = inverse_order(node->arguments);

	node->inputs[0].grad = permute("backward", grad, &back);
}

static bool permute_view(const struct node *node, struct view *view)
{
	const lt_axes *order = node->arguments;

	view_permute(view, order->axes);
	return true;
}

static const struct gradient_rule permute_rule = { permute_backward, .only_moves = true,
						   .take_view = permute_view };

lt_tensor *permute(const char *op, const lt_tensor *x, const lt_axes *order)
{
	struct view view;

	if (!x)
		return NULL;
	view = *x->view;
	view_permute(&view, order->axes);
	return RECORD(tensor_new(&view), op, &permute_rule, INPUTS(x), ARGUMENTS(order));
}

lt_tensor *lt_permute(const lt_tensor *x, lt_axes order)
{
	const char *op = "permute";
	axis_set set;

	if (INVALID_ARG(op, x) ||
	    WITH_ARG_NAMES("order", resolve_axes(op, x->view->shape.ndim, &order, &set)))
		return NULL;
	if (order.count != x->view->shape.ndim)
		return fail_null(LT_ERR_SHAPE, op, "`order` must list each axis of `x` %s",
				 SHAPE_TEXT(&x->view->shape));
	for (int i = 0; i < order.count; i++)
		order.axes[i] = listed_axis(&order, i, order.count);
	return permute(op, x, &order);
}

lt_tensor *lt_transpose(const lt_tensor *x, int a, int b)
{
	const char *op = "transpose";
	lt_axes order = { 0 };

	if (INVALID_ARG(op, x))
		return NULL;
	order.count = x->view->shape.ndim;
	if (WITH_ARG_NAMES("a", resolve_axis(op, order.count, &a)) ||
	    WITH_ARG_NAMES("b", resolve_axis(op, order.count, &b)))
		return NULL;
	for (int axis = 0; axis < order.count; axis++)
		order.axes[axis] = axis;
	order.axes[a] = b;
	order.axes[b] = a;
	return permute(op, x, &order);
}

lt_tensor *lt_t(const lt_tensor *x)
{
	const char *op = "t";

	if (INVALID_ARG(op, x))
		return NULL;
	if (x->view->shape.ndim > 2)
		return fail_null(LT_ERR_SHAPE, op,
				 "`x` %s has more than two axes (use `lt_transpose()`)",
				 SHAPE_TEXT(&x->view->shape));
	return x->view->shape.ndim == 2 ? permute(op, x, &LT_AXES(1, 0)) :
					  reshape(op, x, &x->view->shape);
}

lt_tensor *lt_moveaxis(const lt_tensor *x, lt_axes from, lt_axes to)
{
	const char *op = "moveaxis";
	axis_set moved, taken;
	lt_axes order = { 0 };

	if (INVALID_ARG(op, x))
		return NULL;
	order.count = x->view->shape.ndim;
	if (WITH_ARG_NAMES("from", resolve_axes(op, order.count, &from, &moved)) ||
	    WITH_ARG_NAMES("to", resolve_axes(op, order.count, &to, &taken)))
		return NULL;
	if (from.count < 0 || from.count != to.count)
		return fail_null(LT_ERR_ARGUMENT, op, "`from` and `to` must list as many axes");
	for (int i = 0; i < from.count; i++)
		order.axes[listed_axis(&to, i, order.count)] = listed_axis(&from, i, order.count);
	for (int axis = 0; axis < order.count; axis++) {
		if (!(moved >> axis & 1)) {
			int place = __builtin_ctz(~taken);

			order.axes[place] = axis;
			taken |= 1u << place;
		}
	}
	return permute(op, x, &order);
}

lt_tensor *lt_expand(const lt_tensor *x, lt_shape shape)
{
	const char *op = "expand";
	struct view view;

	if (INVALID_ARG(op, x))
		return NULL;
	view = *x->view;
	for (int place = 1;
	     place <= view.shape.ndim && place <= shape.ndim && shape.ndim <= LT_MAX_RANK; place++)
		if (shape.dims[shape.ndim - place] == -1)
			shape.dims[shape.ndim - place] = view.shape.dims[view.shape.ndim - place];
	if (check_shape(op, &shape) ||
	    WITH_ARG_NAMES("x shape", check_broadcasts_to(op, &view.shape, &shape)))
		return NULL;
	view_broadcast(&view, &shape);
	return record_identity(op, tensor_new(&view), x);
}
