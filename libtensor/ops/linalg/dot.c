/* SPDX-License-Identifier: MIT */
/* Sums of products over chosen axes. */
#include <libtensor/linalg.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"
#include "tape/record.h"

static lt_status check_factors(const char *op, const lt_tensor *a, const lt_tensor *b,
			       lt_dtype *dtype, struct device **device)
{
	const lt_tensor *operands[] = { a, b };

	if (INVALID_ARG(op, a) || INVALID_ARG(op, b) ||
	    WITH_ARG_NAMES("a b", common_dtype(op, operands, 2, dtype)))
		return failed();
	if (*dtype == LT_BOOL)
		return fail_on("a b", LT_ERR_DTYPE, op, "not defined for bool");
	*device = common_device(op, operands, 2);
	return *device ? LT_OK : failed();
}

/*
 * Returns `x` as a matrix. The `summed` axes, which `set` also lists, become its rows or its
 * columns.
 */
static lt_tensor *as_matrix(const char *op, const lt_tensor *x, const lt_axes *summed, axis_set set,
			    bool in_rows)
{
	lt_shape matrix = LT_SHAPE(0, 0);
	lt_axes order;
	int at;

	if (!x)
		return NULL;
	order.count = x->view->shape.ndim;
	at = in_rows ? summed->count : 0;
	for (int axis = 0; axis < order.count; axis++)
		if (!(set >> axis & 1))
			order.axes[at++] = axis;
	for (int i = 0; i < summed->count; i++)
		order.axes[in_rows ? i : at + i] = listed_axis(summed, i, order.count);
	matrix.dims[!in_rows] = folded_count(&x->view->shape, set);
	matrix.dims[in_rows] = folded_count(&x->view->shape, ~set);
	return reshape(op, permute(op, x, &order), &matrix);
}

static lt_status tensordot_shape(const char *op, const lt_shape *const *shapes,
				 const lt_axes *const *axes, axis_set *sets, lt_shape *shape)
{
	bool fits = axes[0]->count == axes[1]->count;

	shape->ndim = 0;
	for (int side = 0; side < 2; side++) {
		lt_shape kept;

		TRY(WITH_ARG_NAMES(side ? "b_axes" : "a_axes", check_listed(op, axes[side])));
		TRY(WITH_ARG_NAMES(side ? "b_axes" : "a_axes",
				   resolve_axes(op, shapes[side]->ndim, axes[side], &sets[side])));
		kept = shape_without(shapes[side], sets[side]);
		TRY(WITH_ARG_NAMES("a b", check_rank(op, shape->ndim + kept.ndim)));
		for (int i = 0; i < kept.ndim; i++)
			shape->dims[shape->ndim++] = kept.dims[i];
	}
	for (int i = 0; fits && i < axes[0]->count; i++)
		fits = shapes[0]->dims[listed_axis(axes[0], i, shapes[0]->ndim)] ==
		       shapes[1]->dims[listed_axis(axes[1], i, shapes[1]->ndim)];
	if (!fits)
		return fail_on("a b a_axes b_axes", LT_ERR_SHAPE, op,
			       "cannot multiply %s by %s: the axes to sum over do not match",
			       SHAPE_TEXT(shapes[0]), SHAPE_TEXT(shapes[1]));
	return WITH_ARG_NAMES("a b", check_result_shape(op, shape));
}

lt_tensor *lt_tensordot(const lt_tensor *a, const lt_tensor *b, lt_axes a_axes, lt_axes b_axes)
{
	const char *op = "tensordot";
	struct device *device;
	axis_set sets[2];
	lt_shape shape;
	lt_dtype dtype;
	lt_scope scope;

	if (check_factors(op, a, b, &dtype, &device) ||
	    tensordot_shape(op, (const lt_shape *[]){ &a->view->shape, &b->view->shape },
			    (const lt_axes *[]){ &a_axes, &b_axes }, sets, &shape))
		return NULL;
	scope = op_scope_open(op);
	a = as_matrix(op, as_operand(op, a, dtype, device), &a_axes, sets[0], false);
	b = as_matrix(op, as_operand(op, b, dtype, device), &b_axes, sets[1], true);
	return lt_scope_return(scope, reshape(op, lt_matmul(a, b), &shape));
}

/*
 * Returns the extent along an axis of a broadcast of rank `ndim`, or -1 if the shape lacks that
 * axis.
 */
static int64_t extent_along(const lt_shape *shape, int axis, int ndim)
{
	return axis < ndim - shape->ndim ? -1 : shape->dims[axis - ndim + shape->ndim];
}

/* The product with the other factor is summed over the broadcast axes as it is made. */
static lt_tensor *factor_gradient(const lt_shape *own, const lt_tensor *other,
				  const lt_tensor *grad)
{
	lt_dtype dtype = grad->view->dtype;
	lt_shape shape;
	struct reg product;
	struct map map;

	if (broadcast_shapes("backward", own, &other->view->shape, &shape))
		return NULL;
	map_start(&map, "backward");
	product = MUL(map_load(&map, grad->view, dtype), map_load(&map, other->view, dtype));
	return reshape(
		"backward",
		map_fold(device_of(grad), FOLD_SUM, product, &shape, broadcast_axes(own, &shape)),
		own);
}

static void vecdot_backward(struct node *node, const lt_tensor *grad)
{
	for (int i = 0; i < 2; i++)
		if (wants_gradient(node, i))
			node->inputs[i].grad =
				factor_gradient(input_shape(node, i), saved_tensor(node, !i), grad);
}

static const struct gradient_rule vecdot_rule = { vecdot_backward };

lt_tensor *lt_vecdot(const lt_tensor *a, const lt_tensor *b, int axis)
{
	const char *op = "vecdot";
	lt_tensor *result = NULL;
	struct device *device;
	lt_dtype dtype, wide;
	struct map map;
	lt_shape shape;
	lt_scope scope;

	if (check_factors(op, a, b, &dtype, &device) ||
	    WITH_ARG_NAMES("a b", broadcast_shapes(op, &a->view->shape, &b->view->shape, &shape)) ||
	    resolve_axis(op, shape.ndim, &axis))
		return NULL;
	if (extent_along(&a->view->shape, axis, shape.ndim) !=
	    extent_along(&b->view->shape, axis, shape.ndim))
		return fail_null(LT_ERR_SHAPE, op, "`a` %s and `b` %s differ along axis %d",
				 SHAPE_TEXT(&a->view->shape), SHAPE_TEXT(&b->view->shape), axis);
	wide = compute_dtype(dtype);
	scope = op_scope_open(op);
	a = as_operand(op, a, dtype, device);
	b = as_operand(op, b, dtype, device);
	map_start(&map, op);
	if (a && b)
		result = map_fold(device, FOLD_SUM,
				  MUL(map_load(&map, a->view, wide), map_load(&map, b->view, wide)),
				  &shape, 1u << axis);
	result = RECORD(result, op, &vecdot_rule, INPUTS(a, b),
			SAVE({ a, FOR_INPUT(1) }, { b, FOR_INPUT(0) }));
	return finish_fold(op, scope, result, dtype, 1u << axis);
}
