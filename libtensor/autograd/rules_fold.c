/* SPDX-License-Identifier: MIT */
/* The gradients of statistics, scans and dot products. Each result has a compute dtype. */
#include <libtensor/tensor.h>

#include "autograd/rules.h"
#include "lower/map.h"

static const char op[] = "backward";

static struct reg load_saved(struct map *map, const struct node *node, int slot)
{
	return map_load(map, node->saved[slot]->view, node->dtype);
}

static lt_tensor *like_input(const struct node *node, struct reg value)
{
	return map_into(new_result_like(node->device, node->saved[0]->view, node->dtype), value);
}

/* Where all the elements are equal, the root has a corner, and 0 is the slope between its sides. */
lt_tensor *variance_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	double divisor = node->arguments.divisor;
	struct reg slope, root;
	struct map map;

	map_start(&map, op);
	slope = MUL(map_load(&map, grad->view, node->dtype),
		    SUB(load_saved(&map, node, 0), load_saved(&map, node, 1)));
	slope = DIV(slope,
		    map_real(&map, node->rule == RULE_VAR ? divisor / 2 : divisor, node->dtype));
	if (node->rule == RULE_VAR)
		return like_input(node, slope);
	root = load_saved(&map, node, SAVED_RESULT);
	return like_input(node, WHERE(root, DIV(slope, root), root));
}

lt_tensor *logsumexp_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	struct reg share;
	struct map map;

	map_start(&map, op);
	share = EXP(SUB(load_saved(&map, node, 0), load_saved(&map, node, SAVED_RESULT)));
	return like_input(node, MUL(map_load(&map, grad->view, node->dtype), share));
}

static lt_tensor *sums_from_the_end(const lt_tensor *x, int axis)
{
	return lt_flip(lt_cumsum(lt_flip(x, LT_AXES(axis)), axis, false), LT_AXES(axis));
}

lt_tensor *cumsum_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	return sums_from_the_end(grad, node->arguments.axis);
}

/*
 * Before a line's first zero, an element can be divided out of the later products. For that zero
 * they are taken again without it, and what follows it has no effect.
 */
lt_tensor *cumprod_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	int axis = node->arguments.axis;
	lt_tensor *x = lt_cast(node->saved[0], node->dtype), *zero = lt_int(0), *one = lt_int(1);
	lt_tensor *is_zero = lt_eq(x, zero), *zeros = lt_cumsum(is_zero, axis, false);
	lt_tensor *is_first = lt_mul(is_zero, lt_eq(zeros, one));
	lt_tensor *without = lt_cumprod(lt_where(is_first, one, x), axis, false);
	lt_tensor *before = sums_from_the_end(lt_mul(grad, node->saved[SAVED_RESULT]), axis);

	return lt_where(zeros,
			lt_where(is_first, sums_from_the_end(lt_mul(grad, without), axis), zero),
			lt_div(before, x));
}

/* The broadcast product is summed as it is made. */
lt_tensor *dot_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const lt_shape *own = &node->inputs[input]->shape;
	lt_shape shape, aligned;
	axis_set spread = 0;
	struct reg product;
	struct map map;

	if (broadcast_shapes(op, own, &node->saved[!input]->view->shape, &shape))
		return NULL;
	aligned = shape_with_rank(own, shape.ndim);
	for (int axis = 0; axis < shape.ndim; axis++)
		spread |= (axis_set)(aligned.dims[axis] != shape.dims[axis]) << axis;
	map_start(&map, op);
	product = MUL(map_load(&map, grad->view, node->dtype), load_saved(&map, node, !input));
	return lt_reshape(map_fold(node->device, FOLD_SUM, product, &shape, spread), *own);
}
