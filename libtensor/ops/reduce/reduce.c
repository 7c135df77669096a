/* SPDX-License-Identifier: MIT */
/* Reductions along axes. */
#include "ops/reduce/reduce.h"

#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/shape/view.h"
#include "tape/record.h"

int64_t folded_count(const lt_shape *shape, axis_set axes)
{
	lt_shape folded = shape_without(shape, ~axes);

	return shape_numel(&folded);
}

static void sum_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = lt_expand(grad, *input_shape(node, 0));
}

/* An element's gradient is the product of the others, which is found without dividing by zero. */
static void product_backward(struct node *node, const lt_tensor *grad)
{
	const lt_axes *axes = node->arguments;
	lt_tensor *x = lt_cast(saved_tensor(node, 0), grad->view->dtype), *zero = lt_int(0);
	lt_tensor *is_zero = lt_eq(x, zero), *nonzero = lt_where(is_zero, lt_int(1), x);
	lt_tensor *other_zeros = lt_sub(lt_sum(is_zero, *axes, true), is_zero);
	lt_tensor *others = lt_div(lt_prod(nonzero, *axes, true), nonzero);

	node->inputs[0].grad = lt_mul(grad, lt_where(other_zeros, zero, others));
}

/* Elements that tie for the minimum or the maximum share the gradient evenly. */
static void extreme_backward(struct node *node, const lt_tensor *grad)
{
	const lt_axes *axes = node->arguments;
	lt_tensor *chosen = lt_eq(saved_tensor(node, 0), saved_tensor(node, 1));

	node->inputs[0].grad = lt_mul(lt_div(grad, lt_sum(chosen, *axes, true)), chosen);
}

static const struct gradient_rule sum_rule = { sum_backward }, product_rule = { product_backward },
				  extreme_rule = { extreme_backward };

/* Folds in `dtype`, a compute dtype, and keeps the axes. It leaves its temporaries in the scope. */
static lt_tensor *fold_in(const char *op, enum fold fold, const lt_tensor *x, const lt_axes *axes,
			  axis_set set, lt_dtype dtype)
{
	lt_tensor *result;
	struct map map;

	if (fold != FOLD_SUM && fold != FOLD_PRODUCT && !folded_count(&x->view->shape, set))
		return fail_null_on("x axes", LT_ERR_SHAPE, op, "%s has no elements along the axes",
				    SHAPE_TEXT(&x->view->shape));
	if (view_is_weak(x->view))
		x = lt_clone(x);
	if (!x)
		return NULL;
	map_start(&map, op);
	result = map_fold(device_of(x), fold, map_load(&map, x->view, dtype), &x->view->shape, set);
	if (fold == FOLD_SUM)
		return RECORD(result, op, &sum_rule, INPUTS(x));
	if (fold == FOLD_PRODUCT)
		return RECORD(result, op, &product_rule, INPUTS(x), SAVE({ x }), ARGUMENTS(axes));
	return RECORD(result, op, &extreme_rule, INPUTS(x), SAVE({ x }, { result }),
		      ARGUMENTS(axes));
}

lt_dtype fold_dtype(enum fold fold, lt_dtype dtype)
{
	if ((fold != FOLD_SUM && fold != FOLD_PRODUCT) || is_float(dtype))
		return dtype;
	return is_integer(dtype) && !dtypes[dtype].is_signed ? LT_U64 : LT_I64;
}

lt_tensor *finish_fold(const char *op, lt_scope scope, lt_tensor *result, lt_dtype dtype,
		       axis_set dropped)
{
	lt_shape shape;

	if (result && result->view->dtype != dtype)
		result = lt_cast(result, dtype);
	if (result && dropped) {
		shape = shape_without(&result->view->shape, dropped);
		/* A result that is not on the tape is ours alone, and needs no new view. */
		if (variable_of(result) || !view_reshape(result->view, &shape))
			result = reshape(op, result, &shape);
	}
	return lt_scope_return(scope, result);
}

static lt_tensor *reduce(const char *op, enum fold fold, const lt_tensor *x, const lt_axes *axes,
			 bool keepdim)
{
	lt_tensor *folded;
	lt_dtype dtype;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, axes, &set))
		return NULL;
	dtype = fold_dtype(fold, x->view->dtype);
	scope = op_scope_open(op);
	folded = fold_in(op, fold, x, axes, set, compute_dtype(dtype));
	return finish_fold(op, scope, folded,
			   fold == FOLD_ARGMIN || fold == FOLD_ARGMAX ? LT_I64 : dtype,
			   keepdim ? 0 : set);
}

lt_tensor *lt_sum(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return reduce("sum", FOLD_SUM, x, &axes, keepdim);
}

lt_tensor *lt_prod(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return reduce("prod", FOLD_PRODUCT, x, &axes, keepdim);
}

lt_tensor *lt_min(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return reduce("min", FOLD_MIN, x, &axes, keepdim);
}

lt_tensor *lt_max(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return reduce("max", FOLD_MAX, x, &axes, keepdim);
}

lt_tensor *lt_argmin(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return reduce("argmin", FOLD_ARGMIN, x, &axes, keepdim);
}

lt_tensor *lt_argmax(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return reduce("argmax", FOLD_ARGMAX, x, &axes, keepdim);
}

lt_tensor *lt_mean(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	const char *op = "mean";
	lt_tensor *mean;
	lt_dtype dtype;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, &axes, &set))
		return NULL;
	dtype = float_dtype(x->view->dtype);
	scope = op_scope_open(op);
	mean = lt_div(fold_in(op, FOLD_SUM, x, &axes, set, compute_dtype(dtype)),
		      lt_int(folded_count(&x->view->shape, set)));
	return finish_fold(op, scope, mean, dtype, keepdim ? 0 : set);
}

/* Folds 1 for each element that is not zero, and 0 for the others. */
static lt_tensor *fold_truth(const char *op, enum fold fold, const lt_tensor *x,
			     const lt_axes *axes, bool keepdim, lt_dtype dtype)
{
	lt_tensor *folded = NULL;
	struct map map;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, axes, &set))
		return NULL;
	if (!folded_count(&x->view->shape, set))
		fold = fold == FOLD_MIN ? FOLD_PRODUCT : FOLD_SUM;
	scope = op_scope_open(op);
	if (view_is_weak(x->view))
		x = lt_clone(x);
	map_start(&map, op);
	if (x)
		folded = map_fold(device_of(x), fold,
				  map_cast(map_load(&map, x->view, LT_BOOL), compute_dtype(dtype)),
				  &x->view->shape, set);
	return finish_fold(op, scope, folded, dtype, keepdim ? 0 : set);
}

lt_tensor *lt_all(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_truth("all", FOLD_MIN, x, &axes, keepdim, LT_BOOL);
}

lt_tensor *lt_any(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_truth("any", FOLD_MAX, x, &axes, keepdim, LT_BOOL);
}

lt_tensor *lt_count_nonzero(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_truth("count_nonzero", FOLD_SUM, x, &axes, keepdim, LT_I64);
}
