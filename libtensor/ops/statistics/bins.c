/* SPDX-License-Identifier: MIT */
/* Finding each element's place among given values: counts, histograms and membership. */
#include <inttypes.h>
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

#include "core/util.h"
#include "lower/map.h"
#include "ops/elementwise/promotion.h"
#include "ops/reduce/reduce.h"

static lt_tensor *flat(const lt_tensor *x)
{
	return x ? lt_reshape(x, LT_SHAPE(lt_numel(x))) : NULL;
}

static lt_status check_weights(const char *op, const lt_tensor *x, const lt_tensor *weights)
{
	if (INVALID_ARG(op, x) || INVALID_OPTIONAL(op, weights))
		return failed();
	if (weights != LT_NONE && !shape_equal(&x->view->shape, &weights->view->shape))
		return fail(LT_ERR_SHAPE, op, "`weights` %s must have the shape of `x` %s",
			    SHAPE_TEXT(&weights->view->shape), SHAPE_TEXT(&x->view->shape));
	return LT_OK;
}

/* Floats are added one by one, so in f32 a full bin would stop growing. */
static lt_tensor *totals(const lt_tensor *bins, int64_t count, const lt_tensor *weights)
{
	lt_dtype dtype = weights == LT_NONE ? LT_I64 : weights->view->dtype, wide;
	struct device *device;
	lt_tensor *sums;

	if (!bins)
		return NULL;
	device = device_of(bins);
	wide = is_float(dtype) ? widest_float(device, dtype) : fold_dtype(FOLD_SUM, dtype);
	sums = lt_zeros(LT_SHAPE(count), wide, LT_PLACE(.device = device->name));
	sums = lt_scatter_add(sums, 0, bins,
			      weights == LT_NONE ? lt_int(1) : lt_cast(flat(weights), wide));
	return lt_cast(sums, is_float(dtype) ? dtype : wide);
}

static lt_tensor *count_values(const char *op, const lt_tensor *x, const lt_tensor *weights,
			       int64_t min_length)
{
	int64_t least = 0, most = -1;

	if (!x || (lt_numel(x) && (lt_item(lt_min(x, LT_ALL_AXES, false), LT_I64, &least) ||
				   lt_item(lt_max(x, LT_ALL_AXES, false), LT_I64, &most))))
		return NULL;
	if (least < 0 || most == INT64_MAX)
		return fail_null(LT_ERR_ARGUMENT, op, "`x` holds %" PRId64 ", which is no bin",
				 least < 0 ? least : most);
	return totals(x, max64(most + 1, min_length), weights);
}

lt_tensor *lt_bincount(const lt_tensor *x, const lt_tensor *weights, int64_t min_length)
{
	const char *op = "bincount";
	lt_scope scope;

	if (check_weights(op, x, weights))
		return NULL;
	if (x->view->shape.ndim != 1)
		return fail_null(LT_ERR_SHAPE, op, "`x` %s is not a vector",
				 SHAPE_TEXT(&x->view->shape));
	if (is_float(x->view->dtype))
		return fail_null(LT_ERR_DTYPE, op, "`x` is %s, and must hold integers",
				 lt_dtype_name(x->view->dtype));
	if (WITH_ARG_NAMES("min_length", check_shape(op, &LT_SHAPE(min_length))))
		return NULL;
	scope = op_scope_open(op);
	return lt_scope_return(scope, count_values(op, lt_cast(x, LT_I64), weights, min_length));
}

/* The elements below the first edge, and those above the last, get bins that are then dropped. */
static lt_tensor *count_between(const char *op, const lt_tensor *x, const lt_tensor *edges,
				const lt_tensor *weights)
{
	int64_t count = lt_numel(edges);
	lt_tensor *rises = lt_le(lt_slice(edges, 0, 0, -1, 1), lt_slice(edges, 0, 1, count, 1));
	bool is_ascending = false;
	lt_tensor *bins;

	if (lt_item(lt_all(rises, LT_ALL_AXES, false), LT_BOOL, &is_ascending))
		return NULL;
	if (!is_ascending)
		return fail_null(LT_ERR_ARGUMENT, op, "`edges` do not ascend");
	bins = lt_where(lt_eq(x, lt_slice(edges, 0, -1, count, 1)), lt_int(count - 1),
			lt_searchsorted(edges, x, true, LT_NONE));
	return lt_slice(totals(bins, count + 1, weights), 0, 1, count, 1);
}

lt_tensor *lt_histogram(const lt_tensor *x, const lt_tensor *edges, const lt_tensor *weights)
{
	const char *op = "histogram";
	lt_dtype dtype;
	lt_scope scope;

	if (check_weights(op, x, weights) || INVALID_ARG(op, edges) ||
	    WITH_ARG_NAMES("x edges",
			   common_dtype(op, (const lt_tensor *[]){ x, edges }, 2, &dtype)))
		return NULL;
	if (edges->view->shape.ndim != 1 || lt_numel(edges) < 2)
		return fail_null(LT_ERR_SHAPE, op, "`edges` %s is not a vector of two or more",
				 SHAPE_TEXT(&edges->view->shape));
	scope = op_scope_open(op);
	return lt_scope_return(scope, count_between(op, flat(x), edges, weights));
}

lt_tensor *lt_isin(const lt_tensor *x, const lt_tensor *values)
{
	const char *op = "isin";
	lt_tensor *sorted, *places;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, values) ||
	    WITH_ARG_NAMES("x values",
			   common_dtype(op, (const lt_tensor *[]){ x, values }, 2, &dtype)))
		return NULL;
	scope = op_scope_open(op);
	if (!lt_numel(values))
		return lt_scope_return(scope, lt_zeros_like(x, LT_BOOL, NULL));
	if (view_is_weak(values->view))
		return lt_scope_return(scope, lt_eq(x, values));
	sorted = lt_sort(flat(lt_detach(values)), 0, false, NULL);
	places = lt_clamp_max(lt_searchsorted(sorted, x, false, LT_NONE),
			      lt_int(lt_numel(values) - 1));
	return lt_scope_return(scope, lt_eq(lt_take(sorted, 0, places), x));
}
