/* SPDX-License-Identifier: MIT */
/* What follows from Gaussian elimination: solutions, inverses and determinants. */
#include "ops/linalg/solve.h"

#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/factorize.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/view.h>

#include "ops/elementwise/promotion.h"
#include "tape/record.h"

lt_tensor *solve_on_host(const char *op, const char *name, enum routine routine, const lt_tensor *a,
			 const lt_tensor *b)
{
	struct lapack_job job = { op, name, routine };
	lt_tensor *operands[2];

	if (!a || !b)
		return NULL;
	job.stack = stack_shape(b);
	job.m = job.n = lt_dim(b, -2);
	job.k = lt_dim(b, -1);
	operands[0] = host_copy(stack_of(job.stack, job.m, job.m), transposed(a));
	operands[1] = host_copy(stack_of(job.stack, job.k, job.m), transposed(b));
	return lapack_run(&job, operands, 2) ? NULL : transposed(operands[1]);
}

static void solve_backward(struct node *node, const lt_tensor *grad)
{
	static const enum routine of_transpose[] = {
		[SOLVE] = SOLVE, [SOLVE_UPPER] = SOLVE_LOWER, [SOLVE_LOWER] = SOLVE_UPPER
	};
	enum routine routine = *(enum routine *)node->arguments;
	lt_tensor *of_b = solve_on_host("backward", "a", of_transpose[routine],
					transposed(saved_tensor(node, 0)), grad);

	if (wants_gradient(node, 0)) {
		lt_tensor *of_a = lt_neg(lt_matmul(of_b, transposed(saved_tensor(node, 1))));

		if (routine != SOLVE)
			of_a = (routine == SOLVE_UPPER ? lt_triu : lt_tril)(of_a, 0);
		node->inputs[0].grad = of_a;
	}
	if (wants_gradient(node, 1))
		node->inputs[1].grad = of_b;
}

static const struct gradient_rule solve_rule = { solve_backward };

static lt_tensor *solved(const char *op, const char *name, enum routine routine, const lt_tensor *a,
			 const lt_tensor *b)
{
	lt_tensor *x = solve_on_host(op, name, routine, a, b);

	return RECORD(x, op, &solve_rule, INPUTS(a, b), SAVE({ a }, { x, FOR_INPUT(0) }),
		      ARGUMENTS(&routine));
}

static lt_status find_stack(const char *op, const lt_tensor *a, const lt_tensor *b, lt_shape *stack)
{
	int ndim = b->view->shape.ndim;
	lt_shape of_b;

	*stack = stack_shape(a);
	if (!ndim || lt_dim(b, ndim > 1 ? -2 : -1) != lt_dim(a, -1))
		return fail(LT_ERR_SHAPE, op, "`b` %s lacks a row for each of `a` %s",
			    SHAPE_TEXT(&b->view->shape), SHAPE_TEXT(&a->view->shape));
	if (ndim == 1)
		return LT_OK;
	of_b = stack_shape(b);
	return WITH_ARG_NAMES("a b", broadcast_shapes(op, stack, &of_b, stack));
}

static lt_tensor *solve(const char *op, enum routine routine, const lt_tensor *a,
			const lt_tensor *b)
{
	const lt_tensor *operands[] = { a, b };
	struct device *device;
	bool is_vector;
	lt_shape stack;
	lt_dtype dtype;
	lt_scope scope;
	lt_tensor *x;

	if (check_square(op, "a", a) || INVALID_ARG(op, b) || find_stack(op, a, b, &stack) ||
	    WITH_ARG_NAMES("a b", common_dtype(op, operands, 2, &dtype)))
		return NULL;
	device = common_device(op, operands, 2);
	if (!device)
		return NULL;
	is_vector = b->view->shape.ndim == 1;
	stack = stack_of(stack, lt_dim(a, -1), is_vector ? 1 : lt_dim(b, -1));
	scope = op_scope_open(op);
	x = solved(op, "a", routine, a, lt_expand(is_vector ? as_column(b) : b, stack));
	return lt_scope_return(scope,
			       from_host(is_vector ? lt_select(x, -1, 0) : x, dtype, device));
}

lt_tensor *lt_solve(const lt_tensor *a, const lt_tensor *b)
{
	return solve("solve", SOLVE, a, b);
}

lt_tensor *lt_solve_triangular(const lt_tensor *a, const lt_tensor *b, bool upper)
{
	return solve("solve_triangular", upper ? SOLVE_UPPER : SOLVE_LOWER, a, b);
}

static lt_tensor *inverse_on_host(const char *op, const lt_tensor *x)
{
	return solved(op, "x", SOLVE, x, identities(stack_shape(x), lt_dim(x, -1), x));
}

lt_tensor *lt_inv(const lt_tensor *x)
{
	const char *op = "inv";
	lt_scope scope;

	if (check_square(op, "x", x))
		return NULL;
	scope = op_scope_open(op);
	return lt_scope_return(scope,
			       from_host(inverse_on_host(op, x), x->view->dtype, device_of(x)));
}

static lt_tensor *power_by_squaring(const lt_tensor *x, uint64_t exponent)
{
	lt_tensor *half;

	if (exponent == 1)
		return lt_clone(x);
	half = power_by_squaring(x, exponent / 2);
	half = lt_matmul(half, half);
	return exponent % 2 ? lt_matmul(half, x) : half;
}

lt_tensor *lt_matrix_power(const lt_tensor *x, int64_t exponent)
{
	const char *op = "matrix_power";
	lt_scope scope;

	if (check_square(op, "x", x))
		return NULL;
	scope = op_scope_open(op);
	if (!exponent)
		return lt_scope_return(scope, identities(stack_shape(x), lt_dim(x, -1), x));
	return lt_scope_return(scope, exponent > 0 ?
					      power_by_squaring(x, exponent) :
					      power_by_squaring(lt_inv(x), -(uint64_t)exponent));
}

/* The node saves x and, unless the result is a logarithm, the determinant. */
static void determinant_backward(struct node *node, const lt_tensor *grad)
{
	if (saved_tensor(node, 1))
		grad = lt_mul(grad, saved_tensor(node, 1));
	node->inputs[0].grad =
		lt_mul(lt_unsqueeze(grad, LT_AXES(-2, -1)),
		       transposed(inverse_on_host("backward", saved_tensor(node, 0))));
}

static const struct gradient_rule determinant_rule = { determinant_backward };

static lt_tensor *determinant(const char *op, const lt_tensor *x, bool is_log, lt_tensor **sign)
{
	struct lapack_job job = { op, "x", DETERMINANT };
	lt_tensor *operands[2], *results[2] = { 0 };
	lt_scope scope;

	pass_on(NULL, sign);
	if (check_square(op, "x", x))
		return NULL;
	job.stack = stack_shape(x);
	job.m = job.n = lt_dim(x, -1);
	scope = op_scope_open(op);
	operands[0] = host_copy(x->view->shape, x);
	operands[1] = host_room(with_axis(job.stack, 3), x);
	if (!lapack_run(&job, operands, 2)) {
		results[0] = lt_clone(lt_select(operands[1], -1, is_log));
		results[0] = RECORD(results[0], op, &determinant_rule, INPUTS(x),
				    SAVE({ x }, { is_log ? NULL : results[0] }));
		results[1] = lt_clone(lt_select(operands[1], -1, 2));
	}
	return finish_on_host(scope, x, results, &sign, 1);
}

lt_tensor *lt_det(const lt_tensor *x)
{
	return determinant("det", x, false, NULL);
}

lt_tensor *lt_slogdet(const lt_tensor *x, lt_tensor **sign)
{
	return determinant("slogdet", x, true, sign);
}
