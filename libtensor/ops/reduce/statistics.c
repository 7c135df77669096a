/* SPDX-License-Identifier: MIT */
/* Reductions that take two passes: variance, standard deviation and logsumexp. */
#include "ops/reduce/statistics.h"

#include <libtensor/reduce.h>
#include <math.h>

#include "ops/data/convert.h"
#include "ops/reduce/reduce.h"
#include "tape/record.h"

struct reg start_centred(struct map *map, const char *op, const lt_tensor *x,
			 const lt_tensor *centre)
{
	lt_dtype dtype = centre->view->dtype;

	map_start(map, op);
	return SUB(map_load(map, x->view, dtype), map_load(map, centre->view, dtype));
}

lt_tensor *divided_sum(struct reg value, const lt_tensor *x, axis_set axes, double divisor)
{
	lt_tensor *sum = map_fold(device_of(x), FOLD_SUM, value, &x->view->shape, axes);
	lt_dtype dtype = reg_dtype(value);
	struct map map;

	if (!sum)
		return NULL;
	map_start(&map, value.map->op);
	return map_into(sum, DIV(map_load(&map, sum->view, dtype), map_real(&map, divisor, dtype)));
}

/*
 * Averages the distances from the first element. A plain sum of equal elements may round, which
 * would give them a variance.
 */
lt_tensor *centre_of(const char *op, const lt_tensor *x, axis_set axes, lt_dtype dtype)
{
	double count = (double)folded_count(&x->view->shape, axes);
	struct view first = *x->view;
	struct reg distance;
	lt_tensor *mean;
	struct map map;

	map_start(&map, op);
	distance = map_load(&map, x->view, dtype);
	if (count == 0)
		return divided_sum(distance, x, axes, count);
	for (int axis = 0; axis < first.shape.ndim; axis++)
		if (axes >> axis & 1)
			view_narrow(&first, axis, 0, 1, 1);
	mean = divided_sum(SUB(distance, map_load(&map, &first, dtype)), x, axes, count);
	if (!mean)
		return NULL;
	map_start(&map, op);
	return map_into(mean,
			ADD(map_load(&map, mean->view, dtype), map_load(&map, &first, dtype)));
}

/*
 * Integers are measured in f64, because in f32 large ones would lose the differences between them.
 */
static lt_dtype working_dtype(lt_dtype dtype)
{
	return is_float(dtype) ? compute_dtype(dtype) : LT_F64;
}

/*
 * The node saves x, its mean and, for a standard deviation, the result. Where all the elements are
 * equal, the square root has a corner, and 0 is the slope midway between its sides.
 */
static void variance_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *x = saved_tensor(node, 0), *deviation = saved_tensor(node, 2);
	double divisor = *(double *)node->arguments;
	lt_dtype dtype = grad->view->dtype;
	struct reg slope, root;
	struct map map;

	slope = start_centred(&map, "backward", x, saved_tensor(node, 1));
	slope = DIV(MUL(map_load(&map, grad->view, dtype), slope),
		    map_real(&map, deviation ? divisor : divisor / 2, dtype));
	if (deviation) {
		root = map_load(&map, deviation->view, dtype);
		slope = WHERE(root, DIV(slope, root), root);
	}
	node->inputs[0].grad = map_into(new_result_like(device_of(grad), x->view, dtype), slope);
}

static const struct gradient_rule variance_rule = { variance_backward };

static lt_tensor *variance(const char *op, const lt_tensor *x, const lt_axes *axes,
			   double correction, bool keepdim, bool root)
{
	lt_tensor *mean = NULL, *result = NULL;
	double divisor;
	struct map map;
	lt_dtype dtype;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, axes, &set))
		return NULL;
	if (isnan(correction))
		return fail_null(LT_ERR_ARGUMENT, op, "`correction` is NaN");
	dtype = x->view->dtype;
	divisor = fmax((double)folded_count(&x->view->shape, set) - correction, 0);
	scope = op_scope_open(op);
	x = as_operand(op, x, dtype, device_of(x));
	if (x)
		mean = centre_of(op, x, set, working_dtype(dtype));
	if (mean)
		result = divided_sum(SQUARE(start_centred(&map, op, x, mean)), x, set, divisor);
	if (result && root) {
		map_start(&map, op);
		result = map_into(result, SQRT(map_load(&map, result->view, result->view->dtype)));
	}
	result = RECORD(result, op, &variance_rule, INPUTS(x),
			SAVE({ x }, { mean }, { root ? result : NULL }), ARGUMENTS(&divisor));
	return finish_fold(op, scope, result, float_dtype(dtype), keepdim ? 0 : set);
}

lt_tensor *lt_var(const lt_tensor *x, lt_axes axes, double correction, bool keepdim)
{
	return variance("var", x, &axes, correction, keepdim, false);
}

lt_tensor *lt_std(const lt_tensor *x, lt_axes axes, double correction, bool keepdim)
{
	return variance("std", x, &axes, correction, keepdim, true);
}

/*
 * Returns the largest element, to subtract before exp(). It gives 0 if there are no elements, or
 * for an infinity, which minus itself would be NaN.
 */
static lt_tensor *safe_shift(const char *op, const lt_tensor *x, axis_set axes, lt_dtype dtype)
{
	enum fold fold = folded_count(&x->view->shape, axes) ? FOLD_MAX : FOLD_SUM;
	struct reg largest;
	lt_tensor *shift;
	struct map map;

	map_start(&map, op);
	shift = map_fold(device_of(x), fold, map_load(&map, x->view, dtype), &x->view->shape, axes);
	if (!shift)
		return NULL;
	map_start(&map, op);
	largest = map_load(&map, shift->view, dtype);
	return map_into(shift, WHERE(EQ(ABS(largest), map_real(&map, INFINITY, dtype)),
				     map_real(&map, 0, dtype), largest));
}

static void logsumexp_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *x = saved_tensor(node, 0);
	lt_dtype dtype = grad->view->dtype;
	struct map map;
	struct reg share = EXP(start_centred(&map, "backward", x, saved_tensor(node, 1)));

	node->inputs[0].grad = map_into(new_result_like(device_of(grad), x->view, dtype),
					MUL(map_load(&map, grad->view, dtype), share));
}

static const struct gradient_rule logsumexp_rule = { logsumexp_backward };

lt_tensor *lt_logsumexp(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	const char *op = "logsumexp";
	lt_tensor *shift, *result = NULL;
	lt_dtype dtype, wide;
	struct map map;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, &axes, &set))
		return NULL;
	dtype = float_dtype(x->view->dtype);
	wide = compute_dtype(dtype);
	scope = op_scope_open(op);
	x = as_operand(op, x, x->view->dtype, device_of(x));
	shift = x ? safe_shift(op, x, set, wide) : NULL;
	if (shift)
		result = map_fold(device_of(x), FOLD_SUM, EXP(start_centred(&map, op, x, shift)),
				  &x->view->shape, set);
	if (result) {
		map_start(&map, op);
		result = map_into(result, ADD(LOG(map_load(&map, result->view, wide)),
					      map_load(&map, shift->view, wide)));
	}
	result = RECORD(result, op, &logsumexp_rule, INPUTS(x), SAVE({ x }, { result }));
	return finish_fold(op, scope, result, dtype, keepdim ? 0 : set);
}
