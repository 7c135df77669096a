/* SPDX-License-Identifier: MIT */
/* Convolution and its two gradients: each makes one of x, weight and y from the other two. */
#include "ops/nn/conv.h"

#include <inttypes.h>
#include <libtensor/reduce.h>
#include <string.h>

#include "core/options.h"
#include "core/util.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "tape/record.h"

/*
 * The arguments' names in a function's errors: the image, the weight, those two together, and the
 * tensor operands.
 */
static const struct conv_names {
	const char *x, *weight, *both, *operands;
} names[] = {
	[CONV_FORWARD] = { "x", "weight", "x weight", "x weight bias" },
	[CONV_INPUT_GRAD] = { "x_shape", "weight", "x_shape weight", "grad weight" },
	[CONV_WEIGHT_GRAD] = { "x", "weight_shape", "x weight_shape", "grad x" },
};

static lt_status read_2d_options(struct conv_call *call, const lt_conv_options *given)
{
	lt_conv_options known = { 0 };

	TRY(READ_OPTIONS(call->op, &known, given));
	call->is_2d = true;
	call->options = (lt_conv_nd_options){ .stride = FROM_PAIR(known.stride),
					      .padding_before = FROM_PAIR(known.padding),
					      .padding_after = FROM_PAIR(known.padding),
					      .dilation = FROM_PAIR(known.dilation),
					      .groups = known.groups };
	return LT_OK;
}

/* The weight's shape gives the windows their rank and their kernel. */
static lt_status read_kernel(const struct conv_call *call, struct windows *windows)
{
	const lt_shape *weight = call->weight;
	int64_t kernel[WINDOW_AXES] = { 0 };

	TRY(WITH_ARG_NAMES(call->names->weight, check_shape(call->op, weight)));
	windows->rank = weight->ndim - 2;
	if (call->is_2d ? windows->rank != 2 : windows->rank < 1 || windows->rank > WINDOW_AXES)
		return fail(LT_ERR_SHAPE, call->op, "`%s` %s is not [%s / groups, %s]",
			    call->names->weight, SHAPE_TEXT(weight),
			    call->is_transposed ? "channels, out" : "out, channels",
			    call->is_2d ? spatial_axis_names(2) : "1 to 3 more axes");
	memcpy(kernel, &weight->dims[2], windows->rank * sizeof(*kernel));
	return read_list(call->op, call->names->weight, windows->rank, kernel, 1,
			 windows->window.kernel);
}

static lt_status check_channels(const struct conv_call *call, int64_t channels, int64_t groups)
{
	const struct conv_names *name = call->names;
	const lt_shape *x = call->x, *weight = call->weight;
	int64_t expected = weight->dims[!call->is_transposed];

	if (groups < 0 || groups > INT32_MAX)
		return fail(LT_ERR_ARGUMENT, call->op,
			    "`groups` is %" PRId64 ", and must be at least 1", groups);
	if (weight->dims[0] % groups || channels % groups)
		return fail(LT_ERR_SHAPE, call->op,
			    "`%s` %s by `%s` %s: the channels do not split into %" PRId64
			    " `groups`",
			    name->x, SHAPE_TEXT(x), name->weight, SHAPE_TEXT(weight), groups);
	if (call->is_transposed)
		groups = 1;
	if (channels / groups != expected)
		return fail(LT_ERR_SHAPE, call->op,
			    "`%s` %s by `%s` %s: the channels%s differ: %" PRId64 " != %" PRId64,
			    name->x, SHAPE_TEXT(x), name->weight, SHAPE_TEXT(weight),
			    groups > 1 ? " of a group" : "", channels / groups, expected);
	return LT_OK;
}

/* Checks the call, and sets `result` to the shape that its convolution of `x` has. */
static lt_status infer(const struct conv_call *call, struct convolution *conv, lt_shape *result)
{
	const lt_conv_nd_options *options = &call->options;
	struct windows *windows = &conv->windows;
	int64_t output_padding[WINDOW_AXES], *channels;
	const char *op = call->op;

	TRY(WITH_ARG_NAMES(call->names->x, check_shape(op, call->x)));
	TRY(read_kernel(call, windows));
	TRY(WITH_ARG_NAMES(call->is_2d ? NULL : call->names->both,
			   check_image(op, call->names->x, call->x, windows->rank)));
	TRY(read_windows(op,
			 &(struct window_options){ options->stride, options->padding_before,
						   options->padding_after, options->dilation,
						   .has_one_padding = call->is_2d },
			 windows));
	TRY(read_list(op, "output_padding", windows->rank, options->output_padding, 0,
		      output_padding));
	*result = *call->x;
	channels = &result->dims[channel_axis(result, windows->rank)];
	conv->groups = options->groups ?: 1;
	TRY(check_channels(call, *channels, conv->groups));
	if (call->is_transposed) {
		*channels = saturating_multiply(call->weight->dims[1], conv->groups);
		return WITH_ARG_NAMES(call->names->both,
				      measure_windows(op, windows, output_padding, result));
	}
	if (output_padding[0] || output_padding[1] || output_padding[2])
		return fail(LT_ERR_ARGUMENT, op,
			    "`output_padding` is only for `lt_conv_transpose_nd()`");
	*channels = call->weight->dims[0];
	return WITH_ARG_NAMES(call->names->both, count_windows(op, windows, false, result));
}

static lt_tensor *submit_conv(const char *op, const char *operand_names,
			      const struct convolution *conv, const lt_tensor **operands,
			      const lt_shape *shape);

/* Each pass is linear in both its operands, and its gradients are the other two passes. */
static lt_tensor *operand_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	enum { Y = CONV_FORWARD, X = CONV_INPUT_GRAD, WEIGHT = CONV_WEIGHT_GRAD };
	static const int operands[][2] = {
		[Y] = { X, WEIGHT }, [X] = { Y, WEIGHT }, [WEIGHT] = { Y, X }
	};
	static const char *const ops[] = {
		[Y] = "conv", [X] = "conv_input_grad", [WEIGHT] = "conv_weight_grad"
	};
	struct convolution conv = *(const struct convolution *)node->arguments;
	const lt_tensor *known[3] = { 0 };

	known[conv.pass] = grad;
	known[operands[conv.pass][!input]] = saved_tensor(node, !input);
	conv.pass = (enum conv_pass)operands[conv.pass][input];
	return submit_conv(ops[conv.pass], NULL, &conv,
			   (const lt_tensor *[]){ known[operands[conv.pass][0]],
						  known[operands[conv.pass][1]], LT_NONE },
			   input_shape(node, input));
}

static lt_tensor *bias_gradient(const struct node *node, const lt_tensor *grad)
{
	const struct convolution *conv = node->arguments;
	const lt_shape *shape = &grad->view->shape;
	lt_axes axes = { 0 };

	for (int i = 0; i < shape->ndim; i++)
		if (i != channel_axis(shape, conv->windows.rank))
			axes.axes[axes.count++] = i;
	return lt_sum(grad, axes, false);
}

static void conv_backward(struct node *node, const lt_tensor *grad)
{
	for (int i = 0; i < 2; i++)
		if (wants_gradient(node, i))
			node->inputs[i].grad = operand_gradient(node, i, grad);
	if (wants_gradient(node, 2))
		node->inputs[2].grad = bias_gradient(node, grad);
}

static const struct gradient_rule conv_rule = { conv_backward };

struct command conv_command(const char *op, const struct convolution *conv)
{
	return (struct command){ COMMAND_CONV, op,
				 .conv = { conv->pass, conv->windows.window, conv->groups } };
}

bool takes_typed_filters(const struct device *device, struct command *command,
			 const struct view *image, const struct view *filters)
{
	command->in[CONV_IMAGE] = image;
	command->in[CONV_FILTERS] = filters;
	command->conv.is_typed = true;
	command->conv.is_typed = image->dtype != LT_F64 && view_numel(image) &&
				 view_numel(filters) && device_supports(device, command);
	return command->conv.is_typed;
}

static bool is_frozen_half(const struct view *weight)
{
	return weight->dtype != compute_dtype(weight->dtype) && storage_is_frozen(weight->storage);
}

/* The operands are the pass's two, and a bias or LT_NONE. `shape` is the result's. */
static lt_tensor *submit_conv(const char *op, const char *operand_names,
			      const struct convolution *conv, const lt_tensor **operands,
			      const lt_shape *shape)
{
	struct command command = conv_command(op, conv);
	struct device *device = common_device(op, operands, 3);
	const struct view *weight = operands[1]->view;
	int rank = conv->windows.rank;
	lt_tensor *result;
	lt_scope scope;
	lt_dtype dtype;

	if (!device || WITH_ARG_NAMES(operand_names, common_dtype(op, operands, 3, &dtype)))
		return NULL;
	if (!is_float(dtype))
		return fail_null_on(operand_names, LT_ERR_DTYPE, op,
				    "not defined for %s (cast to a float)", dtypes[dtype].name);
	scope = op_scope_open(op);
	command.conv.has_fixed_order = conv->has_fixed_order || storage_is_frozen(weight->storage);
	for (int i = 0; i < 3 && operands[i] != LT_NONE; i++) {
		bool stays_narrow =
			i == CONV_FILTERS && conv->pass != CONV_WEIGHT_GRAD &&
			is_frozen_half(weight) &&
			takes_typed_filters(device, &command, operands[0]->view, weight);

		operands[i] =
			as_operand(op, operands[i], stays_narrow ? weight->dtype : dtype, device);
		if (!operands[i])
			return lt_scope_return(scope, NULL);
		command.in[command.input_count++] = operands[i]->view;
	}
	result = conv->pass == CONV_WEIGHT_GRAD ? new_result(device, shape, dtype, NULL) :
						  new_image(device, shape, rank, dtype);
	result = RECORD(submit_windows(result, command, rank), op, &conv_rule, { operands, 3 },
			SAVE({ operands[0], FOR_INPUT(1) }, { operands[1], FOR_INPUT(0) }),
			ARGUMENTS(conv));
	return lt_scope_return(scope, result);
}

lt_tensor *plain_conv(const char *op, const struct convolution *conv, const lt_tensor *x,
		      const lt_tensor *weight, const lt_tensor *bias, const lt_shape *shape)
{
	if (!x || !weight || !bias)
		return NULL;
	return submit_conv(op, names[CONV_FORWARD].operands, conv,
			   (const lt_tensor *[]){ x, weight, bias }, shape);
}

lt_status check_layer_shapes(struct conv_call *call, const lt_tensor *x, const lt_tensor *weight,
			     const lt_tensor *bias, struct convolution *conv, lt_shape *result)
{
	*conv = (struct convolution){ call->is_transposed ? CONV_INPUT_GRAD : CONV_FORWARD };
	call->names = &names[CONV_FORWARD];
	call->x = &x->view->shape;
	call->weight = &weight->view->shape;
	TRY(infer(call, conv, result));
	if (bias != LT_NONE &&
	    !shape_equal(&bias->view->shape, &LT_SHAPE(channels_of(result, conv))))
		return fail(LT_ERR_SHAPE, call->op, "`bias` %s does not match `weight` %s",
			    SHAPE_TEXT(&bias->view->shape), SHAPE_TEXT(call->weight));
	return LT_OK;
}

static lt_tensor *convolve(struct conv_call *call, const lt_tensor *x, const lt_tensor *weight,
			   const lt_tensor *bias)
{
	const lt_tensor *operands[] = { x, weight, bias };
	const char *op = call->op;
	struct convolution conv;
	bool is_narrow;
	lt_scope scope;
	lt_shape y;

	if (INVALID_ARG(op, x) || INVALID_HANDLE(op, weight) || INVALID_OPTIONAL(op, bias) ||
	    check_layer_shapes(call, x, weight, bias, &conv, &y))
		return NULL;
	scope = op_scope_open(op);
	if (autocast_operands(op, operands, 3))
		return lt_scope_return(scope, NULL);
	is_narrow = weight->quantized || is_frozen_half(operands[1]->view);
	return lt_scope_return(scope, (is_narrow ? narrow_conv : plain_conv)(op, &conv, operands[0],
									     operands[1],
									     operands[2], &y));
}

lt_tensor *lt_conv2d(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
		     const lt_conv_options *options)
{
	struct conv_call call = { "conv2d" };

	return read_2d_options(&call, options) ? NULL : convolve(&call, x, weight, bias);
}

lt_tensor *lt_conv_nd(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
		      const lt_conv_nd_options *options)
{
	struct conv_call call = { "conv_nd" };

	return READ_OPTIONS(call.op, &call.options, options) ? NULL :
							       convolve(&call, x, weight, bias);
}

lt_tensor *lt_conv_transpose_nd(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
				const lt_conv_nd_options *options)
{
	struct conv_call call = { "conv_transpose_nd", .is_transposed = true };

	return READ_OPTIONS(call.op, &call.options, options) ? NULL :
							       convolve(&call, x, weight, bias);
}

/* `other` is whichever of the image and the weight the pass does not give the gradient of. */
static lt_tensor *gradient_2d(struct conv_call *call, enum conv_pass pass, const lt_tensor *grad,
			      const lt_tensor *other, const lt_conv_options *options)
{
	struct convolution conv = { pass };
	lt_shape y;

	call->names = &names[pass];
	if (read_2d_options(call, options) || infer(call, &conv, &y) ||
	    WITH_ARG_NAMES(call->names->both, check_grad_shape(call->op, grad, &y)))
		return NULL;
	return submit_conv(call->op, call->names->operands, &conv,
			   (const lt_tensor *[]){ grad, other, LT_NONE },
			   pass == CONV_INPUT_GRAD ? call->x : call->weight);
}

lt_tensor *lt_conv2d_input_grad(const lt_tensor *grad, const lt_tensor *weight, lt_shape x_shape,
				const lt_conv_options *options)
{
	const char *op = "conv2d_input_grad";

	if (INVALID_ARG(op, grad) || INVALID_ARG(op, weight))
		return NULL;
	return gradient_2d(&(struct conv_call){ op, .x = &x_shape, .weight = &weight->view->shape },
			   CONV_INPUT_GRAD, grad, weight, options);
}

lt_tensor *lt_conv2d_weight_grad(const lt_tensor *grad, const lt_tensor *x, lt_shape weight_shape,
				 const lt_conv_options *options)
{
	const char *op = "conv2d_weight_grad";

	if (INVALID_ARG(op, grad) || INVALID_ARG(op, x))
		return NULL;
	return gradient_2d(&(struct conv_call){ op, .x = &x->view->shape, .weight = &weight_shape },
			   CONV_WEIGHT_GRAD, grad, x, options);
}
