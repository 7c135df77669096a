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

/* An operand that is stored by columns, as a linear layer's weight is, gets its gradient so too. */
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

/* `view` with the leading extents of `result`. */
static struct view batched(const struct view *view, const lt_shape *result)
{
	struct view wide = *view;
	lt_shape shape = *result;

	for (int place = 1; place <= 2; place++)
		shape.dims[shape.ndim - place] = view->shape.dims[view->shape.ndim - place];
	view_broadcast(&wide, &shape);
	return wide;
}

static bool is_by_columns(const struct view *matrix)
{
	const int64_t *strides = &matrix->strides[matrix->shape.ndim - 2];

	return strides[0] && llabs(strides[0]) < llabs(strides[1]);
}

/* Of operands that have one dtype and at least two axes. */
static lt_tensor *submit_matmul(const char *op, struct device *device, const lt_tensor *a,
				const lt_tensor *b, const lt_tensor *bias)
{
	struct command command = { COMMAND_MATMUL, op, .input_count = bias == LT_NONE ? 2 : 3 };
	struct view views[3];
	lt_shape shape;

	if (!a || !b || !bias || matmul_shape(op, &a->view->shape, &b->view->shape, &shape))
		return NULL;
	views[0] = batched(a->view, &shape);
	views[1] = batched(b->view, &shape);
	if (bias != LT_NONE) {
		views[2] = *bias->view;
		view_broadcast(&views[2], &shape);
	}
	for (int i = 0; i < command.input_count; i++)
		command.in[i] = &views[i];
	return record_matmul(
		op, submit_into(new_result(device, &shape, a->view->dtype, NULL), &command), a, b,
		bias, (bool[]){ is_by_columns(a->view), is_by_columns(b->view) });
}

/* It leaves its temporaries in the scope. */
static lt_tensor *multiply(const char *op, const char *names, const lt_tensor *a,
			   const lt_tensor *b, const lt_tensor *bias)
{
	const lt_tensor *operands[] = { a, b, bias };
	lt_shape shape, rows = a->view->shape, columns = b->view->shape;
	struct device *device;
	lt_dtype dtype;

	if (WITH_ARG_NAMES(names, matmul_shape(op, &rows, &columns, &shape)) ||
	    WITH_ARG_NAMES(names, common_dtype(op, operands, 3, &dtype)))
		return NULL;
	if (dtype == LT_BOOL)
		return fail_null_on(names, LT_ERR_DTYPE, op, "not defined for bool");
	device = common_device(op, operands, 3);

	if (columns.ndim == 1)
		columns = LT_SHAPE(columns.dims[0], 1);
	/* Against a single matrix, a batch is just more rows. */
	if (rows.ndim == 1 || columns.ndim == 2) {
		lt_shape leading = shape_without(&rows, 1u << (rows.ndim - 1));

		rows = LT_SHAPE(shape_numel(&leading), rows.dims[rows.ndim - 1]);
	}
	a = reshape(op, as_operand(op, a, dtype, device), &rows);
	b = reshape(op, as_operand(op, b, dtype, device), &columns);
	if (bias != LT_NONE)
		bias = as_operand(op, bias, dtype, device);
	return reshape(op, submit_matmul(op, device, a, b, bias), &shape);
}

lt_tensor *lt_matmul(const lt_tensor *a, const lt_tensor *b)
{
	lt_scope scope;

	if (INVALID_ARG("matmul", a) || INVALID_ARG("matmul", b))
		return NULL;
	scope = op_scope_open("matmul");
	return lt_scope_return(scope, multiply("matmul", "a b", a, b, LT_NONE));
}

/* The tape would need the weight as floats, and a scale along `in` would differ within a sum. */
static bool can_read_directly(const struct device *device, const lt_tensor *x,
			      const lt_tensor *weight, const lt_tensor *bias)
{
	const struct view *values = weight->view;

	return device_supports(device, &(struct command){ COMMAND_MATMUL, .input_count = 2,
							  .in = { x->view, values } }) &&
	       device == device_of(weight) && values->shape.dims[0] > 1 &&
	       values->shape.dims[1] > 1 && values->strides[1] == 1 &&
	       lt_quantized_axis(weight) != 1 && !tape_follows((const lt_tensor *[]){ x, bias }, 2);
}

/* In f32, with no copy of the weight. It leaves its temporaries in the scope. */
static lt_tensor *submit_quantized(const char *op, struct device *device, const lt_tensor *x,
				   const lt_tensor *weight, const lt_tensor *bias)
{
	const struct tensor *body = tensor_of(weight);
	const struct view *parameters[] = { body->scale->view, body->zero_point->view };
	lt_shape shape = x->view->shape, leading = shape_without(&shape, 1u << (shape.ndim - 1));
	int64_t out = weight->view->shape.dims[0], in = weight->view->shape.dims[1];
	lt_shape product = LT_SHAPE(shape_numel(&leading), out);
	struct command command = { COMMAND_MATMUL, op, .input_count = 2 };
	struct view views[5];

	shape.dims[shape.ndim - 1] = out;
	x = reshape(op, as_operand(op, x, LT_F32, device), &LT_SHAPE(product.dims[0], in));
	if (bias != LT_NONE)
		bias = as_operand(op, bias, LT_F32, device);
	if (!x || !bias)
		return NULL;
	views[0] = *x->view;
	views[1] = *weight->view;
	view_swap_axes(&views[1], 0, 1);
	if (bias != LT_NONE) {
		views[2] = *bias->view;
		view_broadcast(&views[command.input_count++], &product);
	}
	for (int i = 0; i < 2; i++) {
		struct view *parameter = &views[command.input_count++];

		*parameter = *parameters[i];
		parameter->strides[0] = parameter->shape.ndim > 0;
		parameter->shape = LT_SHAPE(out);
	}
	for (int i = 0; i < command.input_count; i++)
		command.in[i] = &views[i];
	return reshape(op, submit_into(new_result(device, &product, LT_F32, NULL), &command),
		       &shape);
}

/* The weight takes no part in promotion. It leaves its temporaries in the scope. */
static lt_tensor *multiply_quantized(const char *op, const lt_tensor *x, const lt_tensor *weight,
				     const lt_tensor *bias)
{
	struct device *device;
	lt_dtype dtype;

	if (!is_float(x->view->dtype))
		return fail_null(LT_ERR_DTYPE, op,
				 "`x` is %s, and a quantized weight needs a float",
				 dtypes[x->view->dtype].name);
	if (common_dtype(op, (const lt_tensor *[]){ x, bias }, 2, &dtype))
		return NULL;
	device = common_device(op, (const lt_tensor *[]){ x, weight, bias }, 3);
	if (!device)
		return NULL;
	if (dtype != LT_F64 && can_read_directly(device, x, weight, bias))
		return lt_cast(submit_quantized(op, device, x, weight, bias), dtype);
	weight = lt_transpose(lt_dequantize(weight), 0, 1);
	return weight ? lt_cast(multiply(op, "x weight bias", x, weight, bias), dtype) : NULL;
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
	if (weight->quantized)
		return lt_scope_return(scope, multiply_quantized(op, x, weight, bias));
	weight = lt_transpose(weight, 0, 1);
	return lt_scope_return(scope,
			       weight ? multiply(op, "x weight bias", x, weight, bias) : NULL);
}
