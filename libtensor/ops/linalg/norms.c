/* SPDX-License-Identifier: MIT */
/* The norms of vectors and of matrices. */
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/factorize.h>
#include <libtensor/linalg.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>
#include <math.h>

#include "ops/linalg/matrices.h"
#include "ops/reduce/reduce.h"

/* The root has an infinite slope at 0. The norm has a corner there, and gets a gradient of 0. */
static lt_tensor *root_of(const lt_tensor *sum, double order)
{
	lt_tensor *has_corner = NULL, *root;

	if (order > 0 && sum && lt_requires_grad(sum)) {
		has_corner = lt_eq(sum, lt_int(0));
		sum = lt_where(has_corner, lt_int(1), sum);
	}
	root = order == 2 ? lt_sqrt(sum) : lt_pow(sum, lt_float(1 / order));
	return has_corner ? lt_where(has_corner, lt_int(0), root) : root;
}

static lt_tensor *sum_of_squares(const lt_tensor *x, lt_axes axes)
{
	if (axes.count != 1)
		return lt_sum(lt_square(x), axes, true);
	return lt_unsqueeze(lt_vecdot(x, x, axes.axes[0]), axes);
}

/* The result keeps the folded axes. */
static lt_tensor *norm_along(const lt_tensor *x, double order, lt_axes axes, bool is_empty)
{
	if (order == 0)
		return lt_count_nonzero(x, axes, true);
	if (order == 2)
		return root_of(sum_of_squares(x, axes), order);
	x = lt_abs(x);
	if (isinf(order))
		return (order < 0 ? lt_min : is_empty ? lt_sum : lt_max)(x, axes, true);
	if (order == 1)
		return lt_sum(x, axes, true);
	return root_of(lt_sum(lt_pow(x, lt_float(order)), axes, true), order);
}

lt_tensor *lt_vector_norm(const lt_tensor *x, double order, lt_axes axes, bool keepdim)
{
	const char *op = "vector_norm";
	lt_tensor *norm;
	lt_dtype dtype;
	lt_scope scope;
	axis_set set;

	if (INVALID_ARG(op, x) || resolve_axes(op, x->view->shape.ndim, &axes, &set))
		return NULL;
	if (isnan(order))
		return fail_null(LT_ERR_ARGUMENT, op, "`order` is NaN");
	dtype = float_dtype(x->view->dtype);
	scope = op_scope_open(op);
	norm = norm_along(lt_cast(x, compute_dtype(dtype)), order, axes,
			  !folded_count(&x->view->shape, set));
	return finish_fold(op, scope, norm, dtype, keepdim ? 0 : set);
}

lt_tensor *lt_matrix_norm(const lt_tensor *x, double order, bool keepdim)
{
	const char *op = "matrix_norm";
	double size = fabs(order);
	lt_tensor *norm;
	lt_scope scope;

	if (check_matrices(op, "x", x))
		return NULL;
	if (size != 1 && size != 2 && size != INFINITY)
		return fail_null(
			LT_ERR_ARGUMENT, op,
			"`order` is %g, and must be 1, 2 or infinity, or minus one of those",
			order);
	scope = op_scope_open(op);
	norm = size == 2 ? lt_svd(x, false, NULL, NULL) :
			   lt_vector_norm(x, 1, LT_AXES(size == 1 ? -2 : -1), false);
	norm = lt_vector_norm(norm, copysign(INFINITY, order), LT_AXES(-1), keepdim);
	return lt_scope_return(scope, keepdim ? as_column(norm) : norm);
}
