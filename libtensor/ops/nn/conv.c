/* SPDX-License-Identifier: MIT */
/* Convolution and its two gradients: each makes one of x, weight and y from the other two. */
#include <inttypes.h>
#include <libtensor/nn.h>
#include <libtensor/reduce.h>

#include "core/options.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/nn/window.h"
#include "ops/shape/view.h"
#include "tape/record.h"

struct geometry {
	lt_conv_options options;
	struct window window;
	int64_t groups;
	lt_shape x, weight, y; /* `x` and `y` always have a batch axis here */
	int image_rank;	       /* the rank of the caller's images */
};

/*
 * The arguments' names in each pass's errors: the image, the weight, those two together, and the
 * tensor operands.
 */
static const struct names {
	const char *x, *weight, *both, *operands;
} names[] = {
	[CONV_FORWARD] = { "x", "weight", "x weight", "x weight bias" },
	[CONV_INPUT_GRAD] = { "x_shape", "weight", "x_shape weight", "grad weight" },
	[CONV_WEIGHT_GRAD] = { "x", "weight_shape", "x weight_shape", "grad x" },
};

static lt_status infer(const char *op, const struct names *name, const lt_shape *x,
		       const lt_shape *weight, const lt_conv_options *given,
		       struct geometry *geometry)
{
	static const int64_t ones[2] = { 1, 1 };
	lt_conv_options *options = &geometry->options;
	struct window *window = &geometry->window;
	int64_t groups;

	*geometry = (struct geometry){ .weight = *weight, .image_rank = x->ndim };
	if (READ_OPTIONS(op, options, given) || WITH_ARG_NAMES(name->x, check_shape(op, x)) ||
	    WITH_ARG_NAMES(name->weight, check_shape(op, weight)) ||
	    batched_shape(op, name->x, x, &geometry->x))
		return failed();
	options->size = sizeof(*options);
	if (weight->ndim != 4)
		return fail(LT_ERR_SHAPE, op,
			    "`%s` %s is not [out, channels / groups, height, width]", name->weight,
			    SHAPE_TEXT(weight));
	TRY(read_pair(op, name->weight, &weight->dims[2], NULL, 1, window->kernel));
	TRY(read_pair(op, "stride", options->stride, ones, 1, window->stride));
	TRY(read_pair(op, "padding", options->padding, NULL, 0, window->padding));
	TRY(read_pair(op, "dilation", options->dilation, ones, 1, window->dilation));

	groups = geometry->groups = options->groups ? options->groups : 1;
	if (groups < 0 || groups > INT32_MAX)
		return fail(LT_ERR_ARGUMENT, op, "`groups` is %" PRId64 ", and must be at least 1",
			    groups);
	if (weight->dims[0] % groups || geometry->x.dims[1] % groups)
		return fail(LT_ERR_SHAPE, op,
			    "`%s` %s by `%s` %s: the channels do not split into %" PRId64
			    " `groups`",
			    name->x, SHAPE_TEXT(x), name->weight, SHAPE_TEXT(weight), groups);
	if (geometry->x.dims[1] / groups != weight->dims[1])
		return fail(LT_ERR_SHAPE, op,
			    "`%s` %s by `%s` %s: the channels%s differ: %" PRId64 " != %" PRId64,
			    name->x, SHAPE_TEXT(x), name->weight, SHAPE_TEXT(weight),
			    groups > 1 ? " of a group" : "", geometry->x.dims[1] / groups,
			    weight->dims[1]);
	geometry->y = geometry->x;
	geometry->y.dims[1] = weight->dims[0];
	return WITH_ARG_NAMES(name->both, count_windows(op, window, false, &geometry->y));
}

struct conv_arguments {
	enum conv_pass pass;
	lt_conv_options options;
};

/* Each pass is linear in both its operands, and its gradients are the other two passes. */
static lt_tensor *operand_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	enum { Y = CONV_FORWARD, X = CONV_INPUT_GRAD, WEIGHT = CONV_WEIGHT_GRAD };
	static const int operands[][2] = {
		[Y] = { X, WEIGHT }, [X] = { Y, WEIGHT }, [WEIGHT] = { Y, X }
	};
	const struct conv_arguments *conv = node->arguments;
	const lt_tensor *known[3] = { 0 };

	known[conv->pass] = grad;
	known[operands[conv->pass][!input]] = saved_tensor(node, !input);
	if (operands[conv->pass][input] == X)
		return lt_conv2d_input_grad(known[Y], known[WEIGHT], *input_shape(node, input),
					    &conv->options);
	if (operands[conv->pass][input] == WEIGHT)
		return lt_conv2d_weight_grad(known[Y], known[X], *input_shape(node, input),
					     &conv->options);
	return lt_conv2d(known[X], known[WEIGHT], LT_NONE, &conv->options);
}

static void conv_backward(struct node *node, const lt_tensor *grad)
{
	for (int i = 0; i < 2; i++)
		if (wants_gradient(node, i))
			node->inputs[i].grad = operand_gradient(node, i, grad);
	if (wants_gradient(node, 2))
		node->inputs[2].grad = lt_sum(grad, LT_AXES(0, 2, 3), false);
}

static const struct gradient_rule conv_rule = { conv_backward };

static lt_tensor *submit_conv(const char *op, enum conv_pass pass, const struct geometry *geometry,
			      const lt_tensor **operands)
{
	const lt_shape *roles[][3] = {
		[CONV_FORWARD] = { &geometry->x, &geometry->weight, &geometry->y },
		[CONV_INPUT_GRAD] = { &geometry->y, &geometry->weight, &geometry->x },
		[CONV_WEIGHT_GRAD] = { &geometry->y, &geometry->x, &geometry->weight },
	};
	struct command command = { COMMAND_CONV, op,
				   .conv = { pass, geometry->window, geometry->groups } };
	struct device *device = common_device(op, operands, 3);
	struct conv_arguments arguments = { pass, geometry->options };
	bool makes_image = pass != CONV_WEIGHT_GRAD;
	lt_tensor *result;
	lt_scope scope;
	lt_dtype dtype;

	if (!device || WITH_ARG_NAMES(names[pass].operands, common_dtype(op, operands, 3, &dtype)))
		return NULL;
	if (!is_float(dtype))
		return fail_null_on(names[pass].operands, LT_ERR_DTYPE, op,
				    "not defined for %s (cast to a float)", dtypes[dtype].name);
	scope = op_scope_open(op);
	for (int i = 0; i < 3 && operands[i] != LT_NONE; i++) {
		operands[i] = as_operand(op, operands[i], dtype, device);
		if (i < 2)
			operands[i] = reshape(op, operands[i], roles[pass][i]);
		if (!operands[i])
			return lt_scope_return(scope, NULL);
		command.in[command.input_count++] = operands[i]->view;
	}
	result = submit_into(
		new_result(device, roles[pass][2], dtype, makes_image ? channels_last : NULL),
		&command);
	result = RECORD(result, op, &conv_rule, { operands, 3 },
			SAVE({ operands[0], FOR_INPUT(1) }, { operands[1], FOR_INPUT(0) }),
			ARGUMENTS(&arguments));
	return lt_scope_return(scope,
			       makes_image ? with_rank(op, result, geometry->image_rank) : result);
}

lt_tensor *lt_conv2d(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
		     const lt_conv_options *options)
{
	const char *op = "conv2d";
	struct geometry geometry;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, weight) || INVALID_OPTIONAL(op, bias) ||
	    infer(op, &names[CONV_FORWARD], &x->view->shape, &weight->view->shape, options,
		  &geometry))
		return NULL;
	if (bias != LT_NONE && !shape_equal(&bias->view->shape, &LT_SHAPE(geometry.weight.dims[0])))
		return fail_null(LT_ERR_SHAPE, op, "`bias` %s does not match `weight` %s",
				 SHAPE_TEXT(&bias->view->shape), SHAPE_TEXT(&geometry.weight));
	return submit_conv(op, CONV_FORWARD, &geometry, (const lt_tensor *[]){ x, weight, bias });
}

lt_tensor *lt_conv2d_input_grad(const lt_tensor *grad, const lt_tensor *weight, lt_shape x_shape,
				const lt_conv_options *options)
{
	const char *op = "conv2d_input_grad";
	struct geometry geometry;

	if (INVALID_ARG(op, grad) || INVALID_ARG(op, weight) ||
	    infer(op, &names[CONV_INPUT_GRAD], &x_shape, &weight->view->shape, options,
		  &geometry) ||
	    WITH_ARG_NAMES(names[CONV_INPUT_GRAD].both,
			   check_grad_shape(op, grad, &geometry.y, geometry.image_rank)))
		return NULL;
	return submit_conv(op, CONV_INPUT_GRAD, &geometry,
			   (const lt_tensor *[]){ grad, weight, LT_NONE });
}

lt_tensor *lt_conv2d_weight_grad(const lt_tensor *grad, const lt_tensor *x, lt_shape weight_shape,
				 const lt_conv_options *options)
{
	const char *op = "conv2d_weight_grad";
	struct geometry geometry;

	if (INVALID_ARG(op, grad) || INVALID_ARG(op, x) ||
	    infer(op, &names[CONV_WEIGHT_GRAD], &x->view->shape, &weight_shape, options,
		  &geometry) ||
	    WITH_ARG_NAMES(names[CONV_WEIGHT_GRAD].both,
			   check_grad_shape(op, grad, &geometry.y, geometry.image_rank)))
		return NULL;
	return submit_conv(op, CONV_WEIGHT_GRAD, &geometry,
			   (const lt_tensor *[]){ grad, x, LT_NONE });
}
