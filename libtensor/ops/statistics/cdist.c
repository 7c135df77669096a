/* SPDX-License-Identifier: MIT */
/* The distances between two sets of points. */
#include <float.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/statistics.h>
#include <libtensor/view.h>
#include <math.h>

#include "core/util.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/linalg/matrices.h"
#include "tape/record.h"

/* A piece of the f64 product has about this many elements, so that it stays in the caches. */
#define PIECE (1 << 18)

/* Starts a map over [..., m, n, d] with the differences. The views last as long as the scope. */
static bool start_differences(struct map *map, const char *op, const lt_tensor *a,
			      const lt_tensor *b, struct reg *difference, lt_shape *shape)
{
	a = lt_unsqueeze(a, LT_AXES(-2));
	b = lt_unsqueeze(b, LT_AXES(-3));
	if (!a || !b || broadcast_shapes(op, &a->view->shape, &b->view->shape, shape))
		return false;
	map_start(map, op);
	*difference =
		SUB(map_load(map, a->view, a->view->dtype), map_load(map, b->view, a->view->dtype));
	return true;
}

static lt_tensor *by_differences(const char *op, const lt_tensor *a, const lt_tensor *b, double p)
{
	lt_dtype dtype = a->view->dtype;
	enum fold fold = isinf(p) && lt_dim(a, -1) ? FOLD_MAX : FOLD_SUM;
	struct reg term;
	lt_tensor *sums;
	lt_shape shape;
	struct map map;

	if (!start_differences(&map, op, a, b, &term, &shape))
		return NULL;
	if (p == 0)
		term = ABS(SIGN(term));
	else if (p == 2)
		term = SQUARE(term);
	else
		term = p == 1 || isinf(p) ? ABS(term) : POW(ABS(term), map_real(&map, p, dtype));
	sums = lt_select(map_fold(device_of(a), fold, term, &shape, 1u << (shape.ndim - 1)), -1, 0);
	if (p == 0 || p == 1 || isinf(p))
		return sums;
	return p == 2 ? lt_sqrt(sums) : lt_pow(sums, lt_float(1 / p));
}

/*
 * Writes |a|^2 + |b|^2 - 2 a.b under a root. That sum cancels for points that are near each other,
 * so it is taken in f64, where its error is below the rounding of f32 points. A sum that is within
 * that error is 0.
 */
static lt_status write_by_product(const char *op, const lt_tensor *out, const lt_tensor *a,
				  const lt_tensor *b)
{
	double error = DBL_EPSILON * (double)lt_dim(a, -1);
	lt_tensor *a2 = as_column(lt_vecdot(a, a, -1)), *b2 = as_row(lt_vecdot(b, b, -1));
	lt_tensor *product = lt_matmul(a, transposed(b));
	struct reg squares, dot, sum;
	struct map map;

	if (!out || !a2 || !b2 || !product)
		return failed();
	map_start(&map, op);
	squares = ADD(map_load(&map, a2->view, LT_F64), map_load(&map, b2->view, LT_F64));
	dot = map_load(&map, product->view, LT_F64);
	sum = SUB(squares, ADD(dot, dot));
	sum = WHERE(LT(sum, MUL(squares, map_real(&map, error, LT_F64))), map_real(&map, 0, LT_F64),
		    sum);
	return map_store(map_cast(SQRT(sum), LT_F32), out->view);
}

static lt_tensor *rows_in_f64(const lt_tensor *x, int64_t first, int64_t count)
{
	return lt_cast(lt_slice(x, -2, first, first + count, 1), LT_F64);
}

static lt_tensor *by_products(const char *op, const lt_tensor *a, const lt_tensor *b,
			      lt_shape stack)
{
	int64_t m = lt_dim(a, -2), n = lt_dim(b, -2), side = (int64_t)sqrt(PIECE);
	int64_t rows = max64(side, PIECE / max64(max64(n, lt_dim(a, -1)), 1));
	int64_t columns = max64(side, PIECE / max64(max64(m, lt_dim(a, -1)), 1));
	lt_shape shape = stack_of(stack, m, n);
	lt_tensor *out = check_result_shape(op, &shape) ?
				 NULL :
				 new_result(device_of(a), &shape, LT_F32, NULL);

	for (int64_t i = 0; out && i < m; i += rows) {
		for (int64_t j = 0; out && j < n; j += columns) {
			lt_scope scope = op_scope_open(op);
			lt_tensor *piece =
				lt_slice(lt_slice(out, -2, i, i + rows, 1), -1, j, j + columns, 1);

			if (write_by_product(op, piece, rows_in_f64(a, i, rows),
					     rows_in_f64(b, j, columns)))
				out = NULL;
			lt_scope_close(scope);
		}
	}
	return out;
}

/* The node saves both sets of points, and the distances. */
static void cdist_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *distances = as_column(saved_tensor(node, 2)), *scales = as_column(grad);
	double p = *(double *)node->arguments;
	lt_dtype dtype = grad->view->dtype;

	for (int i = 0; i < 2 && distances && scales; i++) {
		struct reg difference, distance, slope, zero;
		lt_shape shape;
		struct map map;

		if (!wants_gradient(node, i) ||
		    !start_differences(&map, "backward", saved_tensor(node, 0),
				       saved_tensor(node, 1), &difference, &shape))
			continue;
		zero = map_real(&map, 0, dtype);
		distance = map_load(&map, distances->view, dtype);
		slope = DIV(difference, distance);
		if (p != 2)
			slope = MUL(SIGN(difference),
				    POW(ABS(slope), map_real(&map, p - 1, dtype)));
		slope = WHERE(EQ(MUL(SIGN(difference), distance), zero), zero, slope);
		slope = MUL(p == 0 ? zero : slope, map_load(&map, scales->view, dtype));
		node->inputs[i].grad =
			lt_select(map_fold(device_of(grad), FOLD_SUM, i ? NEG(slope) : slope,
					   &shape, 1u << (shape.ndim - 2 - i)),
				  -2 - i, 0);
	}
}

static const struct gradient_rule cdist_rule = { cdist_backward };

static lt_status check_points(const char *op, const lt_tensor *a, const lt_tensor *b, double p,
			      lt_shape *stack)
{
	lt_shape of_b;

	TRY(check_matrices(op, "a", a));
	TRY(check_matrices(op, "b", b));
	if (!(p >= 0))
		return fail(LT_ERR_ARGUMENT, op, "`p` is %g, and must be 0 or more", p);
	if (lt_dim(a, -1) != lt_dim(b, -1))
		return fail(LT_ERR_SHAPE, op, "the rows of `a` %s and `b` %s differ in length",
			    SHAPE_TEXT(&a->view->shape), SHAPE_TEXT(&b->view->shape));
	*stack = stack_shape(a);
	of_b = stack_shape(b);
	TRY(WITH_ARG_NAMES("a b", broadcast_shapes(op, stack, &of_b, stack)));
	return WITH_ARG_NAMES("a b", check_rank(op, stack->ndim + 3));
}

lt_tensor *lt_cdist(const lt_tensor *a, const lt_tensor *b, double p)
{
	const lt_tensor *operands[] = { a, b };
	const char *op = "cdist";
	struct device *device;
	lt_dtype dtype, wide;
	lt_tensor *result = NULL, *x, *y;
	lt_shape stack;
	lt_scope scope;

	if (check_points(op, a, b, p, &stack) ||
	    WITH_ARG_NAMES("a b", common_dtype(op, operands, 2, &dtype)))
		return NULL;
	device = common_device(op, operands, 2);
	if (!device)
		return NULL;
	dtype = float_dtype(dtype);
	wide = compute_dtype(dtype);
	scope = op_scope_open(op);
	a = as_operand(op, a, wide, device);
	b = as_operand(op, b, wide, device);
	x = lt_detach(a);
	y = lt_detach(b);
	if (x && y)
		result = p == 2 && wide == LT_F32 && computes_f64(device) ?
				 by_products(op, x, y, stack) :
				 by_differences(op, x, y, p);
	result = RECORD(result, op, &cdist_rule, INPUTS(a, b), SAVE({ a }, { b }, { result }),
			ARGUMENTS(&p));
	return lt_scope_return(scope, lt_cast(result, dtype));
}
