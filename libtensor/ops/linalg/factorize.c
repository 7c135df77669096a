/* SPDX-License-Identifier: MIT */
/* The triangular factorizations: Cholesky's and QR. */
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/factorize.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "ops/linalg/solve.h"
#include "tape/record.h"

/* Returns the symmetric matrix whose lower triangle is that of `x`. */
static lt_tensor *mirrored(const lt_tensor *x)
{
	return lt_add(lt_tril(x, 0), transposed(lt_tril(x, -1)));
}

/* The gradient is symmetric, as every change to a symmetric matrix is. */
static void cholesky_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *upper = transposed(saved_tensor(node, 0));
	lt_tensor *x = lt_mul(mirrored(lt_matmul(upper, grad)), lt_float(0.5));

	x = solve_on_host("backward", "x", SOLVE_UPPER, upper, x);
	node->inputs[0].grad = solve_on_host("backward", "x", SOLVE_UPPER, upper, transposed(x));
}

static const struct gradient_rule cholesky_rule = { cholesky_backward };

lt_tensor *lt_cholesky(const lt_tensor *x, bool upper)
{
	struct lapack_job job = { "cholesky", "x", CHOLESKY };
	lt_tensor *a, *lower = NULL;
	lt_scope scope;

	if (check_square(job.op, "x", x))
		return NULL;
	job.stack = stack_shape(x);
	job.m = job.n = lt_dim(x, -1);
	scope = op_scope_open(job.op);
	a = host_copy(x->view->shape, upper ? x : transposed(x));
	if (!lapack_run(&job, &a, 1))
		lower = lt_tril(transposed(a), 0);
	lower = RECORD(lower, job.op, &cholesky_rule, INPUTS(x), SAVE({ lower }));
	return finish_on_host(scope, x, (lt_tensor *[]){ upper ? transposed(lower) : lower }, NULL,
			      0);
}

static void qr_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *q = saved_tensor(node, 0), *r = saved_tensor(node, 1);
	const lt_tensor *of_q = grad ?: lt_zeros_like(q, LT_NO_DTYPE, NULL);
	const lt_tensor *of_r = result_grad(node, 1) ?: lt_zeros_like(r, LT_NO_DTYPE, NULL);
	lt_tensor *x = lt_sub(lt_matmul(r, transposed(of_r)), lt_matmul(transposed(of_q), q));

	x = lt_add(of_q, lt_matmul(q, mirrored(x)));
	node->inputs[0].grad =
		transposed(solve_on_host("backward", "x", SOLVE_UPPER, r, transposed(x)));
}

static const struct gradient_rule qr_rule = { qr_backward };

lt_tensor *lt_qr(const lt_tensor *x, bool complete, lt_tensor **r)
{
	struct lapack_job job = { "qr", "x", QR };
	lt_tensor *operands[2], *results[2] = { 0 };
	lt_scope scope;

	pass_on(NULL, r);
	if (check_matrices(job.op, "x", x))
		return NULL;
	job.stack = stack_shape(x);
	job.m = lt_dim(x, -2);
	job.n = lt_dim(x, -1);
	job.k = complete ? job.m : min64(job.m, job.n);
	scope = op_scope_open(job.op);
	operands[0] = host_copy(stack_of(job.stack, job.n, job.m), transposed(x));
	operands[1] = host_room(stack_of(job.stack, job.k, job.m), x);
	if (!lapack_run(&job, operands, 2)) {
		results[0] = transposed(operands[1]);
		results[1] = lt_triu(lt_slice(transposed(operands[0]), -2, 0, job.k, 1), 0);
	}
	record_on_host(results, 2,
		       &(struct step){ job.op, job.k == job.n ? &qr_rule : NULL, INPUTS(x),
				       SAVE({ results[0] }, { results[1] }) });
	return finish_on_host(scope, x, results, &r, 1);
}
