/* SPDX-License-Identifier: MIT */
/*
 * Ops on matrices and vectors that need no factorization: diagonals, and outer and cross products.
 */
#include "ops/linalg/matrices.h"

#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/join.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "lower/map.h"
#include "tape/record.h"

lt_status check_matrices(const char *op, const char *name, const lt_tensor *x)
{
	if (invalid_arg(op, name, x))
		return failed();
	if (x->view->shape.ndim < 2)
		return fail(LT_ERR_SHAPE, op, "`%s` %s is not [..., rows, columns]", name,
			    SHAPE_TEXT(&x->view->shape));
	return LT_OK;
}

lt_status check_square(const char *op, const char *name, const lt_tensor *x)
{
	TRY(check_matrices(op, name, x));
	if (lt_dim(x, -2) != lt_dim(x, -1))
		return fail(LT_ERR_SHAPE, op, "`%s` %s is not square", name,
			    SHAPE_TEXT(&x->view->shape));
	return LT_OK;
}

lt_tensor *identities(lt_shape stack, int64_t size, const lt_tensor *like)
{
	lt_tensor *one = like ? lt_eye(size, size, 0, like->view->dtype,
				       LT_PLACE(.device = device_of(like)->name)) :
				NULL;

	return lt_clone(lt_expand(one, stack_of(stack, size, size)));
}

static void take_diagonal(struct view *view, int64_t offset)
{
	int down = view->shape.ndim - 2, across = down + 1;
	int64_t rows = view->shape.dims[down], columns = view->shape.dims[across];
	int64_t row = -max64(min64(offset, 0), -rows), column = min64(max64(offset, 0), columns);
	int64_t length = min64(rows - row, columns - column);

	view_narrow(view, down, row, length, 1);
	view_narrow(view, across, column, length, 1);
	view->strides[down] += view->strides[across];
	view->shape.ndim--;
}

static bool diagonal_view(const struct node *node, struct view *view)
{
	take_diagonal(view, *(const int64_t *)node->arguments);
	return true;
}

static void diagonal_backward(struct node *node, const lt_tensor *grad)
{
	lt_tensor *whole = zero_filled("backward", new_result(device_of(grad), input_shape(node, 0),
							      grad->view->dtype, NULL));
	struct view diagonal;

	if (!whole)
		return;
	diagonal = *whole->view;
	diagonal_view(node, &diagonal);
	if (!map_copy("backward", &diagonal, grad->view))
		node->inputs[0].grad = whole;
}

static const struct gradient_rule diagonal_rule = { diagonal_backward, .only_moves = true,
						    .take_view = diagonal_view };

lt_tensor *lt_diagonal(const lt_tensor *x, int64_t offset)
{
	const char *op = "diagonal";
	struct view view;

	if (check_matrices(op, "x", x))
		return NULL;
	view = *x->view;
	take_diagonal(&view, offset);
	return RECORD(tensor_new(&view), op, &diagonal_rule, INPUTS(x), ARGUMENTS(&offset));
}

lt_tensor *lt_trace(const lt_tensor *x, int64_t offset)
{
	lt_scope scope = op_scope_open("trace");

	return lt_scope_return(scope, lt_sum(lt_diagonal(x, offset), LT_AXES(-1), false));
}

lt_tensor *lt_diag_embed(const lt_tensor *x)
{
	const char *op = "diag_embed";
	lt_tensor *mask;
	lt_scope scope;

	if (INVALID_ARG(op, x) || WITH_ARG_NAMES("x", check_rank(op, x->view->shape.ndim + 1)))
		return NULL;
	if (!x->view->shape.ndim)
		return fail_null(LT_ERR_SHAPE, op, "`x` has no axis");
	scope = op_scope_open(op);
	mask = lt_eye(lt_dim(x, -1), lt_dim(x, -1), 0, LT_BOOL,
		      LT_PLACE(.device = device_of(x)->name));
	return lt_scope_return(scope, lt_where(mask, as_row(x), lt_bool(false)));
}

lt_tensor *lt_outer(const lt_tensor *a, const lt_tensor *b)
{
	const char *op = "outer";
	lt_scope scope;

	if (INVALID_ARG(op, a) || INVALID_ARG(op, b))
		return NULL;
	if (a->view->shape.ndim != 1 || b->view->shape.ndim != 1)
		return fail_null(LT_ERR_SHAPE, op, "`a` %s and `b` %s must be vectors",
				 SHAPE_TEXT(&a->view->shape), SHAPE_TEXT(&b->view->shape));
	scope = op_scope_open(op);
	return lt_scope_return(scope, lt_mul(as_column(a), b));
}

static lt_tensor *rotated(const lt_tensor *x, int axis)
{
	return lt_roll(x, LT_AXES(axis), &(int64_t){ -1 });
}

static bool has_three(const lt_tensor *x, int axis_from_end)
{
	return -axis_from_end <= x->view->shape.ndim && lt_dim(x, axis_from_end) == 3;
}

lt_tensor *lt_cross(const lt_tensor *a, const lt_tensor *b, int axis)
{
	const char *op = "cross";
	lt_tensor *result;
	lt_shape shape;
	lt_scope scope;

	if (INVALID_ARG(op, a) || INVALID_ARG(op, b) ||
	    WITH_ARG_NAMES("a b", broadcast_shapes(op, &a->view->shape, &b->view->shape, &shape)) ||
	    resolve_axis(op, shape.ndim, &axis))
		return NULL;
	axis -= shape.ndim;
	if (!has_three(a, axis) || !has_three(b, axis))
		return fail_null(LT_ERR_SHAPE, op,
				 "`a` %s and `b` %s must have 3 elements along `axis`",
				 SHAPE_TEXT(&a->view->shape), SHAPE_TEXT(&b->view->shape));
	scope = op_scope_open(op);
	result = lt_sub(lt_mul(a, rotated(b, axis)), lt_mul(rotated(a, axis), b));
	return lt_scope_return(scope, rotated(result, axis));
}
