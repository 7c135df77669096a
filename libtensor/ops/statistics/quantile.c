/* SPDX-License-Identifier: MIT */
/* Quantiles and medians, which are picked from the sorted elements. */

#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/index.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/statistics.h>
#include <libtensor/view.h>

#include "lower/map.h"
#include "ops/reduce/reduce.h"

struct request {
	const char *op;
	bool ignores_nan;
	lt_axes axes;
	lt_quantile_method method;
	bool keepdim;
};

/* Returns `x` as a matrix, each of whose rows has the elements of one fold. */
static lt_tensor *as_lines(const lt_tensor *x, axis_set folded)
{
	const lt_shape *shape = &x->view->shape;
	lt_axes order = { 0 };

	for (axis_set is_folded = 0; is_folded < 2; is_folded++)
		for (int axis = 0; axis < shape->ndim; axis++)
			if ((folded >> axis & 1) == is_folded)
				order.axes[order.count++] = axis;
	return lt_reshape(lt_permute(x, order),
			  LT_SHAPE(folded_count(shape, ~folded), folded_count(shape, folded)));
}

static lt_tensor *element_at(const lt_tensor *sorted, const lt_tensor *places)
{
	return lt_take_along_axis(sorted, 1, lt_cast(places, LT_I64));
}

/* Equal neighbours are not blended, since that could round, or multiply an infinity by 0. */
static lt_tensor *interpolated(const lt_tensor *sorted, const lt_tensor *places,
			       lt_quantile_method method)
{
	lt_tensor *low, *high, *weight;

	if (method == LT_QUANTILE_NEAREST)
		return element_at(sorted, lt_round(places));
	low = element_at(sorted, lt_floor(places));
	high = element_at(sorted, lt_ceil(places));
	if (method == LT_QUANTILE_LOWER || method == LT_QUANTILE_HIGHER || !places)
		return method == LT_QUANTILE_LOWER ? low : high;
	weight = method == LT_QUANTILE_MIDPOINT ? lt_full_like(lt_float(0.5), places, 0, NULL) :
						  lt_sub(places, lt_floor(places));
	return lt_where(lt_eq(low, high), low,
			lt_add(lt_mul(low, lt_sub(lt_int(1), weight)), lt_mul(high, weight)));
}

/* Returns [lines, quantiles]. A sort puts each NaN at the end of its line. */
static lt_tensor *of_lines(const struct request *request, const lt_tensor *lines,
			   const lt_tensor *q)
{
	lt_tensor *sorted = lt_sort(lines, 1, false, NULL), *last, *result;
	struct device *device;

	if (!sorted)
		return NULL;
	device = device_of(sorted);
	last = request->ignores_nan ?
		       lt_relu(lt_sub(lt_count_nonzero(lt_eq(sorted, sorted), LT_AXES(1), true),
				      lt_int(1))) :
		       lt_int(lt_dim(sorted, 1) - 1);
	q = lt_cast(lt_reshape(lt_detach(q), LT_SHAPE(1, lt_numel(q))),
		    widest_float(device, LT_F32));
	result = interpolated(sorted, lt_mul(lt_to_device(q, device->name), last), request->method);
	if (request->ignores_nan)
		return result;
	last = lt_slice(sorted, 1, -1, INT64_MAX, 1);
	return lt_where(lt_isnan(last), last, result);
}

static lt_tensor *quantiles(const struct request *request, const lt_tensor *x, const lt_tensor *q)
{
	const char *op = request->op;
	lt_tensor *result;
	lt_scope scope;
	lt_shape shape;
	axis_set set;

	if (INVALID_ARG(op, x) || !q || resolve_axes(op, x->view->shape.ndim, &request->axes, &set))
		return NULL;
	if (!folded_count(&x->view->shape, set))
		return fail_null(LT_ERR_SHAPE, op, "`x` %s has no elements along `axes`",
				 SHAPE_TEXT(&x->view->shape));
	shape = q->view->shape;
	for (int axis = 0; axis < x->view->shape.ndim; axis++) {
		if (set >> axis & 1 && !request->keepdim)
			continue;
		if (WITH_ARG_NAMES("x q", check_rank(op, shape.ndim + 1)))
			return NULL;
		shape.dims[shape.ndim++] = set >> axis & 1 ? 1 : x->view->shape.dims[axis];
	}
	scope = op_scope_open(op);
	result = lt_cast(of_lines(request, as_lines(x, set), q), float_dtype(x->view->dtype));
	return lt_scope_return(scope, lt_reshape(lt_t(result), shape));
}

static lt_tensor *quantile(struct request request, const lt_tensor *x, const lt_tensor *q)
{
	bool are_fractions = false;
	lt_status status;
	lt_scope scope;

	if (INVALID_ARG(request.op, x) || INVALID_ARG(request.op, q))
		return NULL;
	if ((unsigned)request.method > LT_QUANTILE_MIDPOINT)
		return fail_null(LT_ERR_ARGUMENT, request.op,
				 "`method` is %d, which is no lt_quantile_method", request.method);
	scope = op_scope_open(request.op);
	status = lt_item(lt_all(lt_eq(q, lt_clamp(q, lt_int(0), lt_int(1))), LT_ALL_AXES, false),
			 LT_BOOL, &are_fractions);
	lt_scope_close(scope);
	if (status)
		return NULL;
	if (!are_fractions)
		return fail_null(LT_ERR_ARGUMENT, request.op, "`q` must be from 0 to 1");
	return quantiles(&request, x, q);
}

lt_tensor *lt_quantile(const lt_tensor *x, const lt_tensor *q, lt_axes axes,
		       lt_quantile_method method, bool keepdim)
{
	return quantile((struct request){ "quantile", false, axes, method, keepdim }, x, q);
}

lt_tensor *lt_nanquantile(const lt_tensor *x, const lt_tensor *q, lt_axes axes,
			  lt_quantile_method method, bool keepdim)
{
	return quantile((struct request){ "nanquantile", true, axes, method, keepdim }, x, q);
}

static lt_tensor *median(struct request request, const lt_tensor *x)
{
	lt_scope scope;

	if (INVALID_ARG(request.op, x))
		return NULL;
	scope = op_scope_open(request.op);
	return lt_scope_return(scope, quantiles(&request, x,
						lt_full(lt_float(0.5), LT_SHAPE_0D, LT_F32,
							LT_PLACE(.device = device_of(x)->name))));
}

lt_tensor *lt_median(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return median((struct request){ "median", false, axes, LT_QUANTILE_LINEAR, keepdim }, x);
}

lt_tensor *lt_nanmedian(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return median((struct request){ "nanmedian", true, axes, LT_QUANTILE_LINEAR, keepdim }, x);
}
