/* SPDX-License-Identifier: MIT */
/* Matrix products. */
#include "ops/linalg/matmul.h"

#include <libtensor/linalg.h>
#include <libtensor/view.h>
#include <stdlib.h>

#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/shape/view.h"

static lt_tensor *transposed(const lt_tensor *matrix)
{
	return lt_transpose(matrix, -1, -2);
}

/*
 * Multiplies for a gradient. If the operand is stored by columns, as a linear layer's weight is,
 * its gradient is stored that way too.
 */
static lt_tensor *gradient_product(const lt_tensor *left, const lt_tensor *right, bool by_columns)
{
	return by_columns ? transposed(lt_matmul(transposed(right), transposed(left))) :
			    lt_matmul(left, right);
}

static void matmul_backward(struct node *node, const lt_tensor *grad)
{
	const bool *by_columns = node->arguments;

	if (wants_gradient(node, 0))
		node->inputs[0].grad =
			gradient_product(grad, transposed(saved_tensor(node, 1)), by_columns[0]);
	if (wants_gradient(node, 1))
		node->inputs[1].grad =
			gradient_product(transposed(saved_tensor(node, 0)), grad, by_columns[1]);
	node->inputs[2].grad = (lt_tensor *)grad;
}

static const struct gradient_rule matmul_rule = { matmul_backward };

lt_tensor *record_matmul(const char *op, lt_tensor *result, const lt_tensor *a, const lt_tensor *b,
			 const lt_tensor *bias, const bool is_by_columns[2])
{
	return RECORD(result, op, &matmul_rule, INPUTS(a, b, bias),
		      SAVE({ a, FOR_INPUT(1) }, { b, FOR_INPUT(0) }),
		      .arguments = { is_by_columns, 2 * sizeof(bool) });
}

/* Gives `matrices` the leading extents of `result`. */
static void broadcast_batch(struct view *matrices, const lt_shape *result)
{
	lt_shape shape = *result;

	for (int place = 1; place <= 2; place++)
		shape.dims[shape.ndim - place] = matrices->shape.dims[matrices->shape.ndim - place];
	view_broadcast(matrices, &shape);
}

static bool is_by_columns(const struct view *matrix)
{
	const int64_t *strides = &matrix->strides[matrix->shape.ndim - 2];

	return strides[0] && llabs(strides[0]) < llabs(strides[1]);
}

enum { LEFT, RIGHT, BIAS, OPERAND_COUNT };

/* One call of lt_matmul() or lt_linear(). */
struct product {
	const char *op, *names;
	const lt_tensor *operands[OPERAND_COUNT];
	bool is_linear; /* The right operand is a weight [out, in], and is read transposed. */
	bool has_fixed_order;
	lt_dtype dtype;
	struct device *device;
	bool is_recorded;
};

/*
 * Sets `view` to operand i as the command reads it. A temporary tensor replaces the operand only
 * if it must be converted or copied, or if the tape must follow the change of shape.
 */
static lt_status prepare_operand(struct product *product, int i, const lt_shape *shape,
				 struct view *view)
{
	const lt_tensor *x = product->operands[i];
	bool is_weight = i == RIGHT && product->is_linear;

	*view = *x->view;
	if (is_weight)
		view_swap_axes(view, 0, 1);
	if (!product->is_recorded && !view_is_weak(view) && view->dtype == product->dtype &&
	    view_reshape(view, shape))
		return LT_OK;
	x = as_operand(product->op, is_weight ? transposed(x) : x, product->dtype, product->device);
	x = product->operands[i] = i == BIAS ? x : reshape(product->op, x, shape);
	if (!x)
		return failed();
	*view = *x->view;
	return LT_OK;
}

/*
 * `left` and `right` are the operands' shapes, with at least two axes. It leaves its temporaries in
 * the scope.
 */
static lt_tensor *submit_product(struct product *product, const lt_shape *left,
				 const lt_shape *right)
{
	const lt_tensor *const *operands = product->operands;
	struct command command = { COMMAND_MATMUL, product->op, .input_count = 2,
				   .matmul = { product->has_fixed_order } };
	lt_shape shape = LT_SHAPE(left->dims[0], right->dims[1]);
	struct view views[OPERAND_COUNT];
	bool by_columns[2];

	if (prepare_operand(product, LEFT, left, &views[LEFT]) ||
	    prepare_operand(product, RIGHT, right, &views[RIGHT]) ||
	    (right->ndim > 2 && matmul_shape(product->op, left, right, &shape)))
		return NULL;
	for (int i = LEFT; i <= RIGHT; i++) {
		by_columns[i] = is_by_columns(&views[i]);
		broadcast_batch(&views[i], &shape);
	}
	if (operands[BIAS] != LT_NONE) {
		if (prepare_operand(product, BIAS, &operands[BIAS]->view->shape, &views[BIAS]))
			return NULL;
		view_broadcast(&views[command.input_count++], &shape);
	}
	for (int i = 0; i < command.input_count; i++)
		command.in[i] = &views[i];
	return record_matmul(
		product->op,
		submit_into(new_result(product->device, &shape, product->dtype, NULL), &command),
		operands[LEFT], operands[RIGHT], operands[BIAS], by_columns);
}

/* This function leaves its temporaries in the scope. */
static lt_tensor *multiply(struct product product)
{
	const lt_tensor *const *operands = product.operands;
	lt_shape shape, left = operands[LEFT]->view->shape, right = operands[RIGHT]->view->shape;
	const char *op = product.op;
	lt_tensor *result;

	if (autocast_operands(op, product.operands, OPERAND_COUNT))
		return NULL;
	if (product.is_linear)
		right = LT_SHAPE(right.dims[1], right.dims[0]);
	if (WITH_ARG_NAMES(product.names, matmul_shape(op, &left, &right, &shape)) ||
	    WITH_ARG_NAMES(product.names,
			   common_dtype(op, operands, OPERAND_COUNT, &product.dtype)))
		return NULL;
	if (product.dtype == LT_BOOL)
		return fail_null_on(product.names, LT_ERR_DTYPE, op, "not defined for bool");
	product.device = common_device(op, operands, OPERAND_COUNT);
	product.is_recorded = tape_follows(operands, OPERAND_COUNT);

	if (right.ndim == 1)
		right = LT_SHAPE(right.dims[0], 1);
	/* Against a single matrix, a batch is just more rows. */
	if (left.ndim == 1 || right.ndim == 2) {
		lt_shape leading = shape_without(&left, 1u << (left.ndim - 1));

		left = LT_SHAPE(shape_numel(&leading), left.dims[left.ndim - 1]);
	}
	result = product.device ? submit_product(&product, &left, &right) : NULL;
	if (!result || product.is_recorded)
		return reshape(op, result, &shape);
	view_reshape(result->view, &shape);
	return result;
}

lt_tensor *lt_matmul(const lt_tensor *a, const lt_tensor *b)
{
	lt_scope scope;

	if (INVALID_ARG("matmul", a) || INVALID_ARG("matmul", b))
		return NULL;
	scope = op_scope_open("matmul");
	return lt_scope_return(scope,
			       multiply((struct product){ "matmul", "a b", { a, b, LT_NONE } }));
}

lt_tensor *plain_linear(const char *op, const lt_tensor *x, const lt_tensor *weight,
			const lt_tensor *bias, bool has_fixed_order)
{
	if (!x || !weight)
		return NULL;
	return multiply((struct product){ op,
					  "x weight bias",
					  { x, weight, bias },
					  .is_linear = true,
					  .has_fixed_order = has_fixed_order });
}
