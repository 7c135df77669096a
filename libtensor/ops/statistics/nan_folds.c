/* SPDX-License-Identifier: MIT */
/* The folds that ignore NaN. Each puts a neutral value in its place, and calls the plain fold. */
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/statistics.h>
#include <math.h>

#include "core/util.h"
#include "ops/reduce/reduce.h"

/* A fold gets floats of f32 or f64, or integers, and keeps the folded axes. */
struct elements {
	const lt_tensor *x, *is_nan;
	lt_axes axes;
	double correction;
};

typedef lt_tensor *nan_fold(const struct elements *elements);

static lt_tensor *filled(const struct elements *elements, const lt_tensor *x, double neutral)
{
	if (!x || !is_float(x->view->dtype))
		return lt_detach(x);
	return lt_where(elements->is_nan, lt_float(neutral), x);
}

static lt_tensor *count(const struct elements *elements)
{
	return lt_count_nonzero(lt_logical_not(elements->is_nan), elements->axes, true);
}

static lt_tensor *sum(const struct elements *elements)
{
	return lt_sum(filled(elements, elements->x, 0), elements->axes, true);
}

static lt_tensor *product(const struct elements *elements)
{
	return lt_prod(filled(elements, elements->x, 1), elements->axes, true);
}

static lt_tensor *mean(const struct elements *elements)
{
	if (!is_float(elements->x->view->dtype))
		return lt_mean(elements->x, elements->axes, true);
	return lt_div(sum(elements), count(elements));
}

/* With each NaN replaced by the mean, the plain variance has the right sum of squares. */
static lt_tensor *spread(const struct elements *elements, bool is_root)
{
	lt_tensor *(*plain)(const lt_tensor *, lt_axes, double, bool) = is_root ? lt_std : lt_var;
	lt_tensor *result, *divisor, *share;

	if (!is_float(elements->x->view->dtype))
		return plain(elements->x, elements->axes, elements->correction, true);
	result = plain(lt_where(elements->is_nan, lt_detach(mean(elements)), elements->x),
		       elements->axes, 0, true);
	if (!result)
		return NULL;
	divisor = lt_sub(lt_cast(count(elements), result->view->dtype),
			 lt_float(elements->correction));
	share = lt_div(lt_int(lt_numel(elements->x) / max64(lt_numel(result), 1)),
		       lt_relu(divisor));
	return lt_mul(result, is_root ? lt_sqrt(share) : share);
}

static lt_tensor *variance(const struct elements *elements)
{
	return spread(elements, false);
}

static lt_tensor *deviation(const struct elements *elements)
{
	return spread(elements, true);
}

static lt_tensor *extreme(const struct elements *elements, bool is_max)
{
	lt_tensor *x = filled(elements, elements->x, is_max ? -INFINITY : INFINITY);

	x = (is_max ? lt_max : lt_min)(x, elements->axes, true);
	if (!is_float(elements->x->view->dtype))
		return x;
	return lt_where(lt_all(elements->is_nan, elements->axes, true), lt_float(NAN), x);
}

static lt_tensor *minimum(const struct elements *elements)
{
	return extreme(elements, false);
}

static lt_tensor *maximum(const struct elements *elements)
{
	return extreme(elements, true);
}

/*
 * The position comes from a comparison, because a NaN that stands for an infinity could win a tie.
 */
static lt_tensor *position_of_minimum(const struct elements *elements)
{
	return lt_argmax(lt_eq(elements->x, minimum(elements)), elements->axes, true);
}

static lt_tensor *position_of_maximum(const struct elements *elements)
{
	return lt_argmax(lt_eq(elements->x, maximum(elements)), elements->axes, true);
}

static lt_tensor *fold_without_nan(const char *op, nan_fold *fold, const lt_tensor *x, lt_axes axes,
				   double correction, bool keepdim)
{
	struct elements elements = { .axes = axes, .correction = correction };
	lt_tensor *result = NULL;
	lt_dtype dtype;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, &axes, &set))
		return NULL;
	if (isnan(correction))
		return fail_null(LT_ERR_ARGUMENT, op, "`correction` is NaN");
	dtype = x->view->dtype;
	scope = op_scope_open(op);
	elements.x = lt_cast(x, is_float(dtype) ? compute_dtype(dtype) : dtype);
	elements.is_nan = lt_isnan(elements.x);
	if (elements.is_nan)
		result = fold(&elements);
	if (result && !(is_float(dtype) && is_float(result->view->dtype)))
		dtype = result->view->dtype;
	return finish_fold(op, scope, result, dtype, keepdim ? 0 : set);
}

lt_tensor *lt_nansum(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nansum", sum, x, axes, 0, keepdim);
}

lt_tensor *lt_nanprod(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nanprod", product, x, axes, 0, keepdim);
}

lt_tensor *lt_nanmean(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nanmean", mean, x, axes, 0, keepdim);
}

lt_tensor *lt_nanvar(const lt_tensor *x, lt_axes axes, double correction, bool keepdim)
{
	return fold_without_nan("nanvar", variance, x, axes, correction, keepdim);
}

lt_tensor *lt_nanstd(const lt_tensor *x, lt_axes axes, double correction, bool keepdim)
{
	return fold_without_nan("nanstd", deviation, x, axes, correction, keepdim);
}

lt_tensor *lt_nanmin(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nanmin", minimum, x, axes, 0, keepdim);
}

lt_tensor *lt_nanmax(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nanmax", maximum, x, axes, 0, keepdim);
}

lt_tensor *lt_nanargmin(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nanargmin", position_of_minimum, x, axes, 0, keepdim);
}

lt_tensor *lt_nanargmax(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return fold_without_nan("nanargmax", position_of_maximum, x, axes, 0, keepdim);
}
