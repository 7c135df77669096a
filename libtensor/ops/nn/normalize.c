/* SPDX-License-Identifier: MIT */
/* Scaling vectors to a norm of 1. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/norm.h>
#include <libtensor/reduce.h>
#include <math.h>

#include "core/tensor.h"

static lt_tensor *norm_of(const lt_tensor *x, lt_axes axes, double order)
{
	lt_tensor *sum, *is_zero;

	if (order == 1 || order == INFINITY)
		return (order == 1 ? lt_sum : lt_max)(lt_abs(x), axes, true);
	sum = lt_sum(order == 2 ? lt_square(x) : lt_pow(lt_abs(x), lt_float(order)), axes, true);
	/* A root's slope at 0 is infinite, and would make the gradient of a zero vector NaN. */
	is_zero = lt_eq(sum, lt_int(0));
	sum = lt_masked_fill(sum, is_zero, lt_int(1));
	return lt_masked_fill(order == 2 ? lt_sqrt(sum) : lt_pow(sum, lt_float(1 / order)), is_zero,
			      lt_int(0));
}

lt_tensor *lt_normalize(const lt_tensor *x, lt_axes axes, double order, double epsilon)
{
	const char *op = "normalize";
	lt_tensor *wide, *norm;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) ||
	    WITH_ARG_NAMES("axes", resolve_axes(op, x->view->shape.ndim, &axes, &set)))
		return NULL;
	if (!is_float(x->view->dtype))
		return fail_null(LT_ERR_DTYPE, op, "`x` is %s, not a float",
				 dtypes[x->view->dtype].name);
	if (!(order > 0))
		return fail_null(LT_ERR_ARGUMENT, op, "`order` is %g, not above 0", order);
	if (!(epsilon >= 0))
		return fail_null(LT_ERR_ARGUMENT, op, "`epsilon` is %g, not at least 0", epsilon);
	scope = op_scope_open(op);
	wide = lt_cast(x, compute_dtype(x->view->dtype));
	norm = lt_clamp_min(norm_of(wide, axes, order), lt_float(epsilon));
	return lt_scope_return(scope, lt_cast(lt_div(wide, norm), x->view->dtype));
}
