/* SPDX-License-Identifier: MIT */
/* Scaling vectors to a norm of 1. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/linalg.h>
#include <libtensor/norm.h>

#include "core/tensor.h"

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
	norm = lt_clamp_min(lt_vector_norm(wide, order, axes, true), lt_float(epsilon));
	return lt_scope_return(scope, lt_cast(lt_div(wide, norm), x->view->dtype));
}
