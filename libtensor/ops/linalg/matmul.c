/* SPDX-License-Identifier: MIT */
/* Matrix products. */
#include "ops/linalg/matmul.h"

#include <libtensor/convert.h>
#include <libtensor/linalg.h>
#include <libtensor/quantize.h>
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
	lt_dtype dtype; /* If this is 0, the operands' promotion decides. */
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
	if (x->quantized || (!product->is_recorded && !view_is_weak(view) &&
			     view->dtype == product->dtype && view_reshape(view, shape)))
		return LT_OK;
	x = as_operand(product->op, is_weight ? transposed(x) : x, product->dtype, product->device);
	x = product->operands[i] = i == BIAS ? x : reshape(product->op, x, shape);
	if (!x)
		return failed();
	*view = *x->view;
	return LT_OK;
}

/* Returns a weight's scale or zero point as a vector with an element for each output. */
static struct view for_each_output(const lt_tensor *parameter, int64_t outputs)
{
	struct view view = *parameter->view;

	view.strides[0] = view.shape.ndim > 0;
	view.shape = LT_SHAPE(outputs);
	return view;
}

/*
 * `left` and `right` are the operands' shapes, with at least two axes. It leaves its temporaries in
 * the scope.
 */
static lt_tensor *submit_product(struct product *product, const lt_shape *left,
				 const lt_shape *right)
{
	const lt_tensor *const *operands = product->operands;
	struct command command = { COMMAND_MATMUL, product->op, .input_count = 2 };
	lt_shape shape = LT_SHAPE(left->dims[0], right->dims[1]);
	struct view views[OPERAND_COUNT + 2];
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
	if (operands[RIGHT]->quantized) {
		const struct tensor *weight = tensor_of(operands[RIGHT]);

		views[command.input_count++] = for_each_output(weight->scale, shape.dims[1]);
		views[command.input_count++] = for_each_output(weight->zero_point, shape.dims[1]);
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

	if (product.is_linear)
		right = LT_SHAPE(right.dims[1], right.dims[0]);
	if (WITH_ARG_NAMES(product.names, matmul_shape(op, &left, &right, &shape)) ||
	    (!product.dtype &&
	     WITH_ARG_NAMES(product.names,
			    common_dtype(op, operands, OPERAND_COUNT, &product.dtype))))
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

/*
 * Returns true if the command can read the quantized weight as it is. It cannot if the tape needs
 * the weight as floats, or if the scale varies along `in`, and so within one sum.
 */
static bool can_read_directly(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias)
{
	const struct view *values = weight->view;
	const struct command command = { COMMAND_MATMUL, .input_count = 2,
					 .in = { x->view, values } };

	return device_supports(device_of(weight), &command) && values->shape.dims[0] > 1 &&
	       values->shape.dims[1] > 1 && values->strides[1] == 1 &&
	       lt_quantized_axis(weight) != 1 && !tape_follows((const lt_tensor *[]){ x, bias }, 2);
}

/* The weight takes no part in promotion. It leaves its temporaries in the scope. */
static lt_tensor *multiply_quantized(struct product product)
{
	const lt_tensor *x = product.operands[LEFT], *weight = product.operands[RIGHT],
			*bias = product.operands[BIAS];
	const char *op = product.op;
	struct device *device;
	lt_dtype dtype;

	if (!is_float(x->view->dtype))
		return fail_null(LT_ERR_DTYPE, op,
				 "`x` is %s, and a quantized weight needs a float",
				 dtypes[x->view->dtype].name);
	if (common_dtype(op, (const lt_tensor *[]){ x, bias }, 2, &dtype))
		return NULL;
	device = common_device(op, product.operands, OPERAND_COUNT);
	if (!device)
		return NULL;
	if (dtype != LT_F64 && device == device_of(weight) && can_read_directly(x, weight, bias))
		product.dtype = LT_F32;
	else
		product.operands[RIGHT] = lt_dequantize(weight);
	return product.operands[RIGHT] ? lt_cast(multiply(product), dtype) : NULL;
}

lt_tensor *lt_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias)
{
	const char *op = "linear";
	const lt_shape *in, *matrix;
	lt_scope scope;

	if (INVALID_ARG(op, x) || INVALID_HANDLE(op, weight) || INVALID_OPTIONAL(op, bias))
		return NULL;
	in = &x->view->shape;
	matrix = &weight->view->shape;
	if (matrix->ndim != 2 || !in->ndim || in->dims[in->ndim - 1] != matrix->dims[1])
		return fail_null(LT_ERR_SHAPE, op,
				 "`x` %s and `weight` %s are not [..., in] and [out, in]",
				 SHAPE_TEXT(in), SHAPE_TEXT(matrix));
	if (bias != LT_NONE && !shape_equal(&bias->view->shape, &LT_SHAPE(matrix->dims[0])))
		return fail_null(LT_ERR_SHAPE, op, "`bias` %s does not match `weight` %s",
				 SHAPE_TEXT(&bias->view->shape), SHAPE_TEXT(matrix));
	scope = op_scope_open(op);
	return lt_scope_return(
		scope, (weight->quantized ? multiply_quantized : multiply)((struct product){
			       op, "x weight bias", { x, weight, bias }, .is_linear = true }));
}
