/* SPDX-License-Identifier: MIT */
/* The gradients of the ops that are not in the op table. */
#include <libtensor/tensor.h>

#include "autograd/rules.h"
#include "lower/map.h"
#include "ops/index/index.h"
#include "ops/nn/pooling.h"
#include "ops/shape/view.h"

static lt_tensor *identity(const struct node *node, int input, const lt_tensor *grad)
{
	return (lt_tensor *)grad;
}

static lt_tensor *undo_reshape(const struct node *node, int input, const lt_tensor *grad)
{
	return reshape("backward", grad, &node->inputs[0]->shape);
}

static lt_tensor *undo_permute(const struct node *node, int input, const lt_tensor *grad)
{
	return lt_permute(grad, inverse_order(&node->arguments.axes));
}

static bool identity_view(const struct node *node, struct view *view)
{
	const struct node *input = node->inputs[0];

	return shape_equal(&input->shape, &node->shape) && input->device == node->device &&
	       compute_dtype(input->dtype) == compute_dtype(node->dtype);
}

static bool reshape_view(const struct node *node, struct view *view)
{
	return view_reshape(view, &node->shape);
}

static bool permute_view(const struct node *node, struct view *view)
{
	view_permute(view, node->arguments.axes.axes);
	return true;
}

static bool slice_view(const struct node *node, struct view *view)
{
	*view = view_of_region(view, &node->arguments.region);
	return true;
}

static lt_tensor *sum_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	return lt_expand(grad, node->inputs[0]->shape);
}

/* The product of the other elements, without dividing by a zero. */
static lt_tensor *product_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	lt_tensor *x = lt_cast(node->saved[0], node->dtype), *zero = lt_int(0);
	lt_tensor *is_zero = lt_eq(x, zero), *nonzero = lt_where(is_zero, lt_int(1), x);
	lt_tensor *other_zeros = lt_sub(lt_sum(is_zero, node->arguments.axes, true), is_zero);
	lt_tensor *others = lt_div(lt_prod(nonzero, node->arguments.axes, true), nonzero);

	return lt_mul(grad, lt_where(other_zeros, zero, others));
}

/* Ties share evenly. */
static lt_tensor *extreme_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	lt_tensor *chosen = lt_eq(node->saved[0], node->saved[SAVED_RESULT]);

	return lt_mul(lt_div(grad, lt_sum(chosen, node->arguments.axes, true)), chosen);
}

static lt_tensor *gather_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	return scatter_sum("backward", &node->inputs[0]->shape, node->arguments.axis,
			   node->saved[1], grad);
}

static lt_status add_gather_gradient(const struct node *node, const lt_tensor *grad,
				     const lt_tensor *sum)
{
	return scatter_in_place("backward", sum, node->arguments.axis, node->saved[1], grad, true);
}

static lt_tensor *transposed(const lt_tensor *matrix)
{
	return lt_transpose(matrix, -1, -2);
}

/* An operand that is stored by columns, such as a linear layer's weight, gets its gradient so too.
 */
static lt_tensor *matmul_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const lt_tensor *left = grad, *right = grad;

	if (input == 2)
		return (lt_tensor *)grad;
	if (input == 0)
		right = transposed(node->saved[1]);
	else
		left = transposed(node->saved[0]);
	if (node->arguments.transposed[input])
		return transposed(lt_matmul(transposed(right), transposed(left)));
	return lt_matmul(left, right);
}

/* Each pass is linear in both its operands, and its gradients are the other two passes. */
static lt_tensor *conv_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	enum { Y = CONV_FORWARD, X = CONV_INPUT_GRAD, WEIGHT = CONV_WEIGHT_GRAD };
	static const int operands[][2] = {
		[Y] = { X, WEIGHT }, [X] = { Y, WEIGHT }, [WEIGHT] = { Y, X }
	};
	const lt_conv_options *options = &node->arguments.conv.options;
	int pass = node->arguments.conv.pass;
	const lt_tensor *known[3] = { 0 };

	if (input == 2)
		return lt_sum(grad, LT_AXES(0, 2, 3), false);
	known[pass] = grad;
	known[operands[pass][!input]] = node->saved[!input];
	if (operands[pass][input] == X)
		return lt_conv2d_input_grad(known[Y], known[WEIGHT], node->inputs[input]->shape,
					    options);
	if (operands[pass][input] == WEIGHT)
		return lt_conv2d_weight_grad(known[Y], known[X], node->inputs[input]->shape,
					     options);
	return lt_conv2d(known[X], known[WEIGHT], LT_NONE, options);
}

static lt_tensor *max_pool_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	return lt_max_pool2d_grad(grad, node->saved[0], &node->arguments.pool);
}

static lt_tensor *sum_pool_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	return sum_pool_grad("backward", grad, &node->inputs[0]->shape, &node->arguments.window);
}

static lt_tensor *widened(const lt_tensor *x)
{
	return lt_cast(x, compute_dtype(x->view->dtype));
}

static lt_tensor *softmax_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const lt_tensor *y = widened(node->saved[SAVED_RESULT]);

	return lt_mul(y,
		      lt_sub(grad, lt_sum(lt_mul(grad, y), LT_AXES(node->arguments.axis), true)));
}

static lt_tensor *log_softmax_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const lt_tensor *y = widened(node->saved[SAVED_RESULT]);

	return lt_sub(grad, lt_mul(lt_exp(y),
				   lt_sum(widened(grad), LT_AXES(node->arguments.axis), true)));
}

/* An element that is not finite spoils the gradient, but only if the loss depends on it. */
static lt_tensor *add_non_finite_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	lt_dtype dtype = compute_dtype(node->dtype);
	struct reg incoming, added;
	struct map map;

	map_start(&map, "backward");
	incoming = map_load(&map, grad->view, dtype);
	added = map_load(&map, node->saved[1]->view, dtype);
	return map_into(new_result(node->device, &node->shape, dtype, NULL),
			WHERE(incoming, ADD(incoming, added), incoming));
}

enum { FIRST = 1 << 0, SECOND = 1 << 1, THIRD = 1 << 2, RESULT = 1 << SAVED_RESULT };

const struct gradient_rule gradient_rules[RULE_COUNT] = {
	[RULE_IDENTITY] = { identity, .only_moves = true, .take_view = identity_view },
	[RULE_ELEMENTWISE] = { elementwise_gradient },
	[RULE_NORM] = { norm_gradient, { FIRST | SECOND, FIRST } },
	[RULE_RESHAPE] = { undo_reshape, .only_moves = true, .take_view = reshape_view },
	[RULE_PERMUTE] = { undo_permute, .only_moves = true, .take_view = permute_view },
	[RULE_SLICE] = { slice_gradient, .only_moves = true, .take_view = slice_view,
			 .add_gradient = add_slice_gradient },
	[RULE_JOIN] = { join_gradient, .only_moves = true },
	[RULE_PUT] = { put_gradient, .only_moves = true },
	[RULE_SUM] = { sum_gradient },
	[RULE_PRODUCT] = { product_gradient, { FIRST } },
	[RULE_EXTREME] = { extreme_gradient, { FIRST | RESULT } },
	[RULE_VAR] = { variance_gradient, { FIRST | SECOND } },
	[RULE_STD] = { variance_gradient, { FIRST | SECOND | RESULT } },
	[RULE_LOGSUMEXP] = { logsumexp_gradient, { FIRST | RESULT } },
	[RULE_CUMSUM] = { cumsum_gradient },
	[RULE_CUMPROD] = { cumprod_gradient, { FIRST | RESULT } },
	[RULE_GATHER] = { gather_gradient, { SECOND }, .add_gradient = add_gather_gradient },
	[RULE_SCATTER] = { scatter_gradient, { THIRD, THIRD } },
	[RULE_SCATTER_ADD] = { scatter_add_gradient, { THIRD } },
	[RULE_DOT] = { dot_gradient, { SECOND, FIRST } },
	[RULE_MATMUL] = { matmul_gradient, { SECOND, FIRST } },
	[RULE_CONV] = { conv_gradient, { SECOND, FIRST } },
	[RULE_MAX_POOL] = { max_pool_gradient, { FIRST } },
	[RULE_SUM_POOL] = { sum_pool_gradient },
	[RULE_SOFTMAX] = { softmax_gradient, { RESULT } },
	[RULE_LOG_SOFTMAX] = { log_softmax_gradient, { RESULT } },
	[RULE_ADD_NON_FINITE] = { add_non_finite_gradient, { SECOND } },
};
