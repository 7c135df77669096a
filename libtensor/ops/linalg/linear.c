/* SPDX-License-Identifier: MIT */
/* A linear layer, whose weight may be quantized, packed, or narrower than its input. */
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/linalg.h>
#include <libtensor/reduce.h>

#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/encoding/parts.h"
#include "ops/linalg/matmul.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/* The functions that take a layer leave their temporaries in the scope. */
struct layer {
	const char *op;
	const lt_tensor *x, *weight, *bias;
	bool rounds_rows;
	lt_dtype dtype; /* the result's */
	struct device *device;
	/*
	 * A plain weight is its own values. Its encoding is ENCODING_COUNT if its dtype has none.
	 */
	struct quantization parts;
};

static lt_status check_layer(struct layer *layer)
{
	const lt_tensor *x = layer->x, *weight = layer->weight, *bias = layer->bias;
	const char *op = layer->op;
	const lt_shape *in, *matrix;

	if (INVALID_ARG(op, x) || INVALID_HANDLE(op, weight) || INVALID_OPTIONAL(op, bias))
		return failed();
	in = &x->view->shape;
	matrix = &weight->view->shape;
	if (matrix->ndim != 2 || !in->ndim || row_length(in) != matrix->dims[1])
		return fail(LT_ERR_SHAPE, op,
			    "`x` %s and `weight` %s are not [..., in] and [out, in]",
			    SHAPE_TEXT(in), SHAPE_TEXT(matrix));
	if (bias != LT_NONE && !shape_equal(&bias->view->shape, &LT_SHAPE(matrix->dims[0])))
		return fail(LT_ERR_SHAPE, op, "`bias` %s does not match `weight` %s",
			    SHAPE_TEXT(&bias->view->shape), SHAPE_TEXT(matrix));
	return LT_OK;
}

static lt_status inspect_weight(struct layer *layer)
{
	const lt_tensor *weight = layer->weight;

	layer->parts = weight->quantized ?
			       *quantization_of(weight) :
			       (struct quantization){ plain_encoding(weight->view->dtype),
						      .values = (lt_tensor *)weight };
	layer->device =
		common_device(layer->op, (const lt_tensor *[]){ layer->x, weight, layer->bias }, 3);
	return layer->device ? LT_OK : failed();
}

static bool has_plain_elements(const struct layer *layer)
{
	return !layer->weight->quantized ||
	       encodings[layer->parts.encoding].scaling == SCALING_NONE;
}

/* Returns the command without its operands, or false if the device cannot run it for this layer. */
static bool plan_command(const struct layer *layer, struct command *command)
{
	const struct quantization *parts = &layer->parts;
	const lt_tensor *operands[] = { layer->x, layer->weight, layer->bias };
	int64_t depth = row_length(&layer->x->view->shape);
	/* A scale for each position along the rows is a block of one element. */
	bool is_by_column = parts->scale && !parts->block && parts->scale->view->shape.ndim == 1;

	*command = (struct command){ COMMAND_LINEAR, layer->op,
				     .linear = { parts->encoding, parts->is_packed,
						 layer->bias != LT_NONE, layer->rounds_rows,
						 parts->block < depth ? parts->block : 0 } };
	command->linear.block += is_by_column;
	return parts->encoding != ENCODING_COUNT && layer->dtype != LT_F64 && depth &&
	       !tape_follows(operands, 3) && device_supports(layer->device, command);
}

/* Returns an affine parameter as [out, blocks]. */
static struct view for_each_output(const lt_tensor *parameter, int64_t outputs)
{
	struct view view = *parameter->view;

	view_broadcast(&view, &LT_SHAPE(outputs, row_length(&view.shape)));
	return view;
}

static lt_tensor *submit_layer(const struct layer *layer, struct command *command, lt_dtype x_dtype)
{
	const struct quantization *parts = &layer->parts;
	int64_t outputs = layer->weight->view->shape.dims[0],
		depth = layer->weight->view->shape.dims[1];
	lt_shape shape = with_row_length(&layer->x->view->shape, outputs);
	const lt_tensor *x = layer->x, *values = parts->values, *bias = layer->bias;
	struct view parameters[2];
	const char *op = layer->op;
	lt_tensor *result;

	if (check_result_shape(op, &shape))
		return NULL;
	x = reshape(op, as_operand(op, x, x_dtype, layer->device),
		    &LT_SHAPE(view_numel(x->view) / depth, depth));
	if (values->view->strides[1] != 1)
		values = lt_contiguous(values);
	if (bias != LT_NONE)
		bias = lt_contiguous(as_operand(op, bias, layer->dtype, layer->device));
	if (!x || !values || !bias)
		return NULL;
	command->in[command->input_count++] = x->view;
	command->in[command->input_count++] = values->view;
	for (int i = 0; parts->scale && i < 2; i++) {
		parameters[i] = for_each_output(i ? parts->zero_point : parts->scale, outputs);
		command->in[command->input_count++] = &parameters[i];
	}
	if (bias != LT_NONE)
		command->in[command->input_count++] = bias->view;
	result = submit_into(new_result(layer->device, &LT_SHAPE(x->view->shape.dims[0], outputs),
					layer->dtype, NULL),
			     command);
	if (result)
		view_reshape(result->view, &shape);
	return result;
}

/* Rounds as LT_ROUND_TO_I8 says, and gives floats of a compute dtype. */
static lt_tensor *rounded_rows(const char *op, const lt_tensor *x)
{
	lt_tensor *groups = lt_cast(lt_detach(x), compute_dtype(x->view->dtype)), *step;

	groups = in_blocks(op, groups, ROUNDED_GROUP);
	step = lt_div(lt_max(lt_abs(groups), LT_AXES(2), true), lt_int(INT8_MAX));
	groups = lt_round(lt_div(groups, lt_where(step, step, lt_int(1))));
	groups = lt_mul(lt_clamp(groups, lt_int(-INT8_MAX), lt_int(INT8_MAX)), step);
	return record_identity(op, from_blocks(op, groups, &x->view->shape), x);
}

static bool is_half(lt_dtype dtype)
{
	return dtype == LT_F16 || dtype == LT_BF16;
}

/* A weight takes part in promotion only if it holds plain elements. */
static lt_tensor *float_layer(struct layer *layer)
{
	const lt_tensor *weight = layer->weight;
	const char *op = layer->op;
	bool is_encoded = weight->quantized || is_half(weight->view->dtype);
	struct command command;

	if (inspect_weight(layer) ||
	    WITH_ARG_NAMES("x weight bias",
			   common_dtype(op, (const lt_tensor *[]){ layer->x, layer->bias, weight },
					2 + has_plain_elements(layer), &layer->dtype)))
		return NULL;
	if (!is_float(layer->x->view->dtype))
		return fail_null(LT_ERR_DTYPE, op, "`x` is %s, and %s needs a float",
				 dtypes[layer->x->view->dtype].name,
				 layer->rounds_rows ? "rounding" : "a quantized weight");
	if (layer->rounds_rows && (has_plain_elements(layer) || !plan_command(layer, &command))) {
		layer->x = rounded_rows(op, layer->x);
		layer->rounds_rows = false;
		if (!layer->x)
			return NULL;
	}
	if (is_encoded && (!has_plain_elements(layer) || is_float(weight->view->dtype)) &&
	    plan_command(layer, &command)) {
		lt_dtype dtype = layer->dtype;

		/* Rows that were rounded above are f32, and must not be rounded again. */
		if (layer->x->view->dtype == LT_F32)
			layer->dtype = LT_F32;
		return lt_cast(submit_layer(layer, &command, layer->dtype), dtype);
	}
	return lt_cast(
		plain_linear(op, layer->x, weight->quantized ? decoded(op, weight, NULL) : weight,
			     layer->bias, is_encoded || storage_is_frozen(weight->view->storage)),
		layer->dtype);
}

/* The node saves the weight's parts, and these say how they fit together. */
struct weight_form {
	lt_shape shape;
	struct quantization parts;
};

static void quantized_backward(struct node *node, const lt_tensor *grad)
{
	struct weight_form form = *(const struct weight_form *)node->arguments;
	const lt_tensor *weight;

	node->inputs[1].grad = lt_detach(grad);
	if (!wants_gradient(node, 0))
		return;
	form.parts.values = (lt_tensor *)saved_tensor(node, 0);
	form.parts.scale = (lt_tensor *)saved_tensor(node, 1);
	form.parts.zero_point = (lt_tensor *)saved_tensor(node, 2);
	weight = quantized_new(&form.shape, &form.parts);
	node->inputs[0].grad = weight ? lt_matmul(grad, decoded("backward", weight, NULL)) : NULL;
}

static const struct gradient_rule quantized_rule = { quantized_backward };

/* The tape keeps the weight encoded, so that training through a model needs no f32 copy of it. */
static lt_tensor *quantized_layer(struct layer layer)
{
	const lt_tensor *x = layer.x, *bias = layer.bias;
	const struct weight_form form = { layer.weight->view->shape,
					  *quantization_of(layer.weight) };

	if (!tape_follows((const lt_tensor *[]){ x, bias }, 2))
		return float_layer(&layer);
	layer.x = lt_detach(x);
	layer.bias = bias == LT_NONE ? bias : lt_detach(bias);
	return RECORD(layer.x && layer.bias ? float_layer(&layer) : NULL, layer.op, &quantized_rule,
		      INPUTS(x, bias),
		      SAVE({ form.parts.values, FOR_INPUT(0) }, { form.parts.scale, FOR_INPUT(0) },
			   { form.parts.zero_point, FOR_INPUT(0) }),
		      ARGUMENTS(&form));
}

static lt_tensor *linear(struct layer layer)
{
	const lt_tensor *operands[] = { layer.x, layer.weight, layer.bias }, *weight;
	lt_scope scope;

	if (check_layer(&layer))
		return NULL;
	scope = op_scope_open(layer.op);
	if (autocast_operands(layer.op, operands, 3))
		return lt_scope_return(scope, NULL);
	layer.x = operands[0];
	layer.weight = weight = operands[1];
	layer.bias = operands[2];
	if (weight->quantized)
		return lt_scope_return(scope, quantized_layer(layer));
	if (layer.rounds_rows || (is_half(weight->view->dtype) && is_float(layer.x->view->dtype)))
		return lt_scope_return(scope, float_layer(&layer));
	return lt_scope_return(scope, plain_linear(layer.op, layer.x, weight, layer.bias,
						   storage_is_frozen(weight->view->storage)));
}

lt_tensor *lt_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias)
{
	return linear((struct layer){ "linear", x, weight, bias });
}

lt_tensor *lt_linear_rounded(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
			     lt_rounding rounding)
{
	const char *op = "linear_rounded";

	if (rounding != LT_ROUND_NOTHING && rounding != LT_ROUND_TO_I8)
		return fail_null(LT_ERR_ARGUMENT, op,
				 "`rounding` is %d, which is not an lt_rounding", (int)rounding);
	return linear((struct layer){ op, x, weight, bias, rounding == LT_ROUND_TO_I8 });
}

static bool is_byte(lt_dtype dtype)
{
	return dtype == LT_I8 || dtype == LT_U8;
}

lt_tensor *lt_integer_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias)
{
	const char *op = "integer_linear";
	struct layer layer = { op, x, weight, bias, .dtype = LT_I32 };
	struct command command;
	lt_scope scope;

	if (check_layer(&layer) || inspect_weight(&layer))
		return NULL;
	if (!is_byte(x->view->dtype) || !is_byte(weight->view->dtype) ||
	    !has_plain_elements(&layer))
		return fail_null(LT_ERR_DTYPE, op, "`x` is %s and `weight` %s, not i8 or u8",
				 dtypes[x->view->dtype].name, lt_encoding_of(weight));
	if (bias != LT_NONE && bias->view->dtype != LT_I32)
		return fail_null(LT_ERR_DTYPE, op, "`bias` is %s, not i32",
				 dtypes[bias->view->dtype].name);
	scope = op_scope_open(op);
	if (plan_command(&layer, &command))
		return lt_scope_return(scope, submit_layer(&layer, &command, x->view->dtype));
	return lt_scope_return(scope,
			       plain_linear(op, lt_cast(x, LT_I32),
					    weight->quantized ? decoded(op, weight, NULL) : weight,
					    bias, false));
}
