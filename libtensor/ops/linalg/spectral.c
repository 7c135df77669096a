/* SPDX-License-Identifier: MIT */
/* Eigenvalues and singular values, and the pseudo-inverse and the rank that follow from them. */
#include <float.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/factorize.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "ops/linalg/lapack.h"
#include "tape/record.h"

/* Divides element (i, j) by values[j] - values[i], and gives zeros on the diagonal. */
static lt_tensor *over_gaps(const lt_tensor *x, const lt_tensor *values)
{
	x = lt_div(x, lt_sub(as_row(values), as_column(values)));
	return lt_add(lt_tril(x, -1), lt_triu(x, 1));
}

/* Returns a^T @ b minus its own transpose. */
static lt_tensor *skew_product(const lt_tensor *a, const lt_tensor *b)
{
	lt_tensor *product = lt_matmul(transposed(a), b);

	return lt_sub(product, transposed(product));
}

static void eigh_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *values = saved_tensor(node, 0), *vectors = saved_tensor(node, 1);
	lt_tensor *inner = lt_diag_embed(grad ?: lt_zeros_like(values, LT_NO_DTYPE, NULL));

	if (result_grad(node, 1))
		inner = lt_add(inner, over_gaps(skew_product(vectors, result_grad(node, 1)),
						lt_add(values, values)));
	node->inputs[0].grad = lt_matmul(lt_matmul(vectors, inner), transposed(vectors));
}

static const struct gradient_rule eigh_rule = { eigh_backward };

lt_tensor *lt_eigh(const lt_tensor *x, lt_tensor **vectors)
{
	struct lapack_job job = { "eigh", "x", EIGH };
	lt_tensor *operands[2], *results[2] = { 0 };
	lt_scope scope;

	pass_on(NULL, vectors);
	if (check_square(job.op, "x", x))
		return NULL;
	job.stack = stack_shape(x);
	job.m = job.n = lt_dim(x, -1);
	job.k = vectors || tape_follows(&x, 1) ? job.m : 0;
	scope = op_scope_open(job.op);
	operands[0] = host_copy(x->view->shape, transposed(lt_tril(lt_detach(x), 0)));
	operands[1] = host_room(with_axis(job.stack, job.m), x);
	if (!lapack_run(&job, operands, 2)) {
		results[0] = operands[1];
		results[1] = transposed(operands[0]);
	}
	record_on_host(results, 2,
		       &(struct step){ job.op, &eigh_rule, INPUTS(x),
				       SAVE({ results[0] }, { results[1] }) });
	return finish_on_host(scope, x, results, &vectors, 1);
}

/* Vectors past the number of values are an arbitrary basis, and take no part in the gradient. */
static lt_tensor *leading(const lt_tensor *vectors, const lt_tensor *values)
{
	return lt_slice(vectors, -1, 0, lt_dim(values, -1), 1);
}

/* Returns the gradient of u @ diag(s) @ v^T that comes from that of `u`. */
static lt_tensor *through_vectors(const lt_tensor *u, const lt_tensor *s, const lt_tensor *v,
				  const lt_tensor *grad)
{
	lt_tensor *x, *of_u = leading(grad, s);

	x = lt_matmul(u, lt_mul(over_gaps(skew_product(u, of_u), lt_square(s)), as_row(s)));
	/* If `u` is tall, it can also turn out of the space that its columns span. */
	if (u && lt_dim(u, -2) > lt_dim(u, -1))
		x = lt_add(x, lt_div(lt_sub(of_u, lt_matmul(u, lt_matmul(transposed(u), of_u))),
				     as_row(s)));
	return lt_matmul(x, transposed(v));
}

static void svd_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *s = saved_tensor(node, 0), *u = leading(saved_tensor(node, 1), s);
	const lt_tensor *v = leading(transposed(saved_tensor(node, 2)), s);
	const lt_tensor *of_u = result_grad(node, 1), *of_vh = result_grad(node, 2);
	lt_tensor *x = grad ? lt_matmul(lt_mul(u, as_row(grad)), transposed(v)) : lt_int(0);

	if (of_u)
		x = lt_add(x, through_vectors(u, s, v, of_u));
	if (of_vh)
		x = lt_add(x, transposed(through_vectors(v, s, u, transposed(of_vh))));
	node->inputs[0].grad = x;
}

static const struct gradient_rule svd_rule = { svd_backward };

/*
 * LAPACK takes a row-major matrix for its transpose, whose factors are ours, transposed and in the
 * other order. So nothing has to be transposed in memory.
 */
lt_tensor *lt_svd(const lt_tensor *x, bool full_matrices, lt_tensor **u, lt_tensor **vh)
{
	struct lapack_job job = { "svd", "x", full_matrices && (u || vh) ? FULL_SVD : SVD };
	bool is_full = job.routine == FULL_SVD;
	lt_tensor *operands[4], *results[3] = { 0 };
	lt_scope scope;

	pass_on(NULL, u);
	pass_on(NULL, vh);
	if (check_matrices(job.op, "x", x))
		return NULL;
	job.stack = stack_shape(x);
	job.m = lt_dim(x, -1);
	job.n = lt_dim(x, -2);
	job.k = u || vh || tape_follows(&x, 1) ? min64(job.m, job.n) : 0;
	scope = op_scope_open(job.op);
	operands[0] = host_copy(x->view->shape, x);
	operands[1] = host_room(with_axis(job.stack, min64(job.m, job.n)), x);
	operands[2] = host_room(stack_of(job.stack, is_full ? job.m : job.k, job.m), x);
	operands[3] = host_room(stack_of(job.stack, job.n, is_full ? job.n : job.k), x);
	if (!lapack_run(&job, operands, 4)) {
		/* LAPACK leaves the vectors of an empty matrix unwritten. */
		bool is_unwritten = is_full && !job.k;

		results[0] = operands[1];
		results[1] = is_unwritten ? identities(job.stack, job.n, results[0]) : operands[3];
		results[2] = is_unwritten ? identities(job.stack, job.m, results[0]) : operands[2];
	}
	record_on_host(results, 3,
		       &(struct step){ job.op, &svd_rule, INPUTS(x),
				       SAVE({ results[0] }, { results[1] }, { results[2] }) });
	return finish_on_host(scope, x, results, (lt_tensor * *[]){ u, vh }, 2);
}

static lt_status check_tolerance(const char *op, const lt_tensor *x, const lt_tensor *rtol)
{
	lt_shape stack;

	if (check_matrices(op, "x", x) || INVALID_OPTIONAL(op, rtol))
		return failed();
	if (rtol == LT_NONE)
		return LT_OK;
	stack = stack_shape(x);
	return WITH_ARG_NAMES("rtol x", check_broadcasts_to(op, &rtol->view->shape, &stack));
}

/* Returns where the singular values `s` of `x` count as 0. */
static lt_tensor *is_negligible(const lt_tensor *s, const lt_tensor *x, const lt_tensor *rtol)
{
	double epsilon = x->view->dtype == LT_F64 ? DBL_EPSILON : FLT_EPSILON;

	if (rtol == LT_NONE)
		rtol = lt_float(epsilon * (double)max64(lt_dim(x, -2), lt_dim(x, -1)));
	if (rtol && rtol->view->shape.ndim)
		rtol = as_column(rtol);
	return lt_le(s, lt_mul(lt_slice(s, -1, 0, 1, 1), rtol));
}

static lt_tensor *widened(const lt_tensor *x)
{
	return lt_cast(lt_detach(x), compute_dtype(float_dtype(x->view->dtype)));
}

lt_tensor *lt_matrix_rank(const lt_tensor *x, const lt_tensor *rtol)
{
	const char *op = "matrix_rank";
	lt_tensor *counts;
	lt_scope scope;

	if (check_tolerance(op, x, rtol))
		return NULL;
	scope = op_scope_open(op);
	counts = lt_logical_not(is_negligible(lt_svd(widened(x), false, NULL, NULL), x, rtol));
	return lt_scope_return(scope, lt_count_nonzero(counts, LT_AXES(-1), false));
}

/* Unlike a gradient through the singular vectors, this one is finite where the values repeat. */
static void pinv_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *p = saved_tensor(node, 1), *pt = transposed(p), *gt = transposed(grad);
	const lt_tensor *a = lt_cast(saved_tensor(node, 0), p->view->dtype);
	lt_tensor *tall = lt_matmul(gt, lt_matmul(p, pt)), *wide = lt_matmul(pt, lt_matmul(p, gt));

	tall = lt_sub(tall, lt_matmul(a, lt_matmul(p, tall)));
	wide = lt_sub(wide, lt_matmul(wide, lt_matmul(p, a)));
	node->inputs[0].grad = lt_sub(lt_add(tall, wide), lt_matmul(pt, lt_matmul(grad, pt)));
}

static const struct gradient_rule pinv_rule = { pinv_backward };

lt_tensor *lt_pinv(const lt_tensor *x, const lt_tensor *rtol)
{
	const char *op = "pinv";
	lt_tensor *s, *u, *vh, *inverse;
	lt_scope scope;

	if (check_tolerance(op, x, rtol))
		return NULL;
	scope = op_scope_open(op);
	s = lt_svd(widened(x), false, &u, &vh);
	s = lt_where(is_negligible(s, x, rtol), lt_int(0), lt_reciprocal(s));
	inverse = lt_matmul(lt_mul(transposed(vh), as_row(s)), transposed(u));
	inverse = RECORD(inverse, op, &pinv_rule, INPUTS(x), SAVE({ x }, { inverse }));
	return lt_scope_return(scope, lt_cast(inverse, float_dtype(x->view->dtype)));
}
