/* SPDX-License-Identifier: MIT */
/* Rotary embedding, as one map that writes both elements of each pair. */
#include <libtensor/attention.h>
#include <libtensor/index.h>

#include "core/options.h"
#include "lower/map.h"
#include "ops/index/index.h"
#include "tape/record.h"

static const char op[] = "rotary_embedding";

struct pairing {
	int64_t pairs;
	bool interleaved;
};

/* The first and the second elements of the pairs, and the elements after them. */
struct pair_views {
	struct view first, second, rest;
};

static struct pair_views split_pairs(const lt_tensor *x, const struct pairing *pairing)
{
	struct pair_views views = { *x->view, *x->view, *x->view };
	int last = x->view->shape.ndim - 1;
	int64_t pairs = pairing->pairs, step = pairing->interleaved ? 2 : 1;

	view_narrow(&views.first, last, 0, pairs, step);
	view_narrow(&views.second, last, pairing->interleaved ? 1 : pairs, pairs, step);
	view_narrow(&views.rest, last, 2 * pairs, x->view->shape.dims[last] - 2 * pairs, 1);
	return views;
}

static lt_dtype rotation_dtype(const lt_tensor *x, const lt_tensor *cos, const lt_tensor *sin)
{
	bool has_f64 = x->view->dtype == LT_F64 || cos->view->dtype == LT_F64 ||
		       sin->view->dtype == LT_F64;

	return has_f64 ? widest_float(device_of(x), x->view->dtype) : LT_F32;
}

static lt_tensor *rotate(const lt_tensor *x, const lt_tensor *cos, const lt_tensor *sin,
			 const struct pairing *pairing, bool backwards)
{
	lt_tensor *result = new_result_like(device_of(x), x->view, x->view->dtype);
	lt_dtype dtype = rotation_dtype(x, cos, sin);
	struct pair_views from = split_pairs(x, pairing), to;
	struct reg a, b, c, s, rotated[2];
	struct map map;

	if (!result)
		return NULL;
	to = split_pairs(result, pairing);
	map_start(&map, op);
	a = map_load(&map, &from.first, dtype);
	b = map_load(&map, &from.second, dtype);
	c = map_load(&map, cos->view, dtype);
	s = map_load(&map, sin->view, dtype);
	s = backwards ? NEG(s) : s;
	rotated[0] = SUB(MUL(a, c), MUL(b, s));
	rotated[1] = ADD(MUL(a, s), MUL(b, c));
	return unless_failed(
		result,
		map_store_all(rotated, (const struct view *[]){ &to.first, &to.second }, 2) ?:
			map_copy(op, &to.rest, &from.rest));
}

/* Returns the gradient of the cosines or of the sines, before their broadcast is undone. */
static lt_tensor *table_gradient(const lt_tensor *x, const lt_tensor *grad,
				 const struct pairing *pairing, bool of_sines)
{
	struct pair_views inputs = split_pairs(x, pairing), grads = split_pairs(grad, pairing);
	lt_dtype dtype = compute_dtype(x->view->dtype);
	struct reg a, b, a_grad, b_grad;
	struct map map;

	map_start(&map, op);
	a = map_load(&map, &inputs.first, dtype);
	b = map_load(&map, &inputs.second, dtype);
	a_grad = map_load(&map, &grads.first, dtype);
	b_grad = map_load(&map, &grads.second, dtype);
	return map_into(new_result(device_of(x), &inputs.first.shape, dtype, NULL),
			of_sines ? SUB(MUL(a, b_grad), MUL(b, a_grad)) :
				   ADD(MUL(a, a_grad), MUL(b, b_grad)));
}

static void rotary_backward(struct node *node, const lt_tensor *grad)
{
	const struct pairing *pairing = node->arguments;

	if (wants_gradient(node, 0))
		node->inputs[0].grad =
			rotate(grad, saved_tensor(node, 1), saved_tensor(node, 2), pairing, true);
	for (int i = 1; i <= 2; i++)
		if (wants_gradient(node, i))
			node->inputs[i].grad =
				table_gradient(saved_tensor(node, 0), grad, pairing, i == 2);
}

static const struct gradient_rule rotary_rule = { rotary_backward };

static lt_status check_floats(const char *name, const lt_tensor *x)
{
	if (!is_float(x->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`%s` is %s, not a float", name,
			    dtypes[x->view->dtype].name);
	if (!x->view->shape.ndim)
		return fail(LT_ERR_SHAPE, op, "`%s` is 0-d", name);
	return LT_OK;
}

static lt_status check_shapes(const lt_shape *x, const lt_shape *cos, const lt_shape *sin,
			      const lt_tensor *positions)
{
	int64_t pairs = cos->dims[cos->ndim - 1];
	lt_shape wanted = *x;

	if (!shape_equal(cos, sin))
		return fail(LT_ERR_SHAPE, op, "`cos` %s and `sin` %s differ in shape",
			    SHAPE_TEXT(cos), SHAPE_TEXT(sin));
	if (2 * pairs > x->dims[x->ndim - 1])
		return fail(LT_ERR_SHAPE, op,
			    "`cos` %s is wider than half of `x` %s (give one angle for each pair)",
			    SHAPE_TEXT(cos), SHAPE_TEXT(x));
	wanted.dims[x->ndim - 1] = pairs;
	if (positions == LT_NONE)
		return WITH_ARG_NAMES("cos x", check_broadcasts_to(op, cos, &wanted));
	if (cos->ndim != 2)
		return fail(LT_ERR_SHAPE, op, "with `positions`, `cos` %s must be [rows, pairs]",
			    SHAPE_TEXT(cos));
	TRY(check_index_dtype(op, "positions", positions->view));
	wanted.ndim--;
	return WITH_ARG_NAMES("positions x",
			      check_broadcasts_to(op, &positions->view->shape, &wanted));
}

lt_tensor *lt_rotary_embedding(const lt_tensor *x, const lt_tensor *cos, const lt_tensor *sin,
			       const lt_tensor *positions, const lt_rotary_options *options)
{
	lt_rotary_options known = { 0 };
	struct pairing pairing;
	lt_scope scope;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, cos) || INVALID_ARG(op, sin) ||
	    INVALID_OPTIONAL(op, positions) || READ_OPTIONS(op, &known, options) ||
	    check_floats("x", x) || check_floats("cos", cos) || check_floats("sin", sin) ||
	    check_shapes(&x->view->shape, &cos->view->shape, &sin->view->shape, positions) ||
	    !common_device(op, (const lt_tensor *[]){ x, cos, sin, positions }, 4))
		return NULL;
	pairing = (struct pairing){ cos->view->shape.dims[cos->view->shape.ndim - 1],
				    known.interleaved };
	scope = op_scope_open(op);
	if (positions != LT_NONE) {
		cos = lt_embedding(positions, cos, NULL);
		sin = cos ? lt_embedding(positions, sin, NULL) : NULL;
	}
	return lt_scope_return(scope, RECORD(sin ? rotate(x, cos, sin, &pairing, false) : NULL, op,
					     &rotary_rule, INPUTS(x, cos, sin),
					     SAVE({ x, FOR_INPUT(1) | FOR_INPUT(2) },
						  { cos, FOR_INPUT(0) }, { sin, FOR_INPUT(0) }),
					     ARGUMENTS(&pairing)));
}
