/* SPDX-License-Identifier: MIT */
/* Layer and RMS normalization. */
#include <libtensor/create.h>
#include <libtensor/norm.h>

#include "ops/data/convert.h"
#include "ops/nn/norm.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/* Normalizes a matrix along its last axis, with one command where the device has that. */
static lt_tensor *normalize_rows(struct layer *layer)
{
	const struct standard *standard = &layer->standard;
	const lt_tensor *x = standard->x, *operands[] = { x, layer->weight, layer->bias };
	struct command command = { COMMAND_NORMALIZE, standard->op, 1, .in = { x->view },
				   .normalize = { 1, standard->centered ? NORM_LAYER : NORM_RMS,
						  standard->epsilon } };
	struct view views[3];

	if (!device_supports(device_of(x), &command))
		return measure_standard(&layer->standard) ? NULL : apply_layer(layer);
	if (layer->weight == LT_NONE && layer->bias != LT_NONE)
		operands[1] = as_operand(standard->op, lt_float(1), x->view->dtype, device_of(x));
	for (int i = 1; i < 3 && operands[i] != LT_NONE; i++) {
		if (!operands[i])
			return NULL;
		views[i] = *operands[i]->view;
		view_broadcast(&views[i], &x->view->shape);
		command.in[command.input_count++] = &views[i];
	}
	return submit_into(new_result(device_of(x), &x->view->shape, x->view->dtype, NULL),
			   &command);
}

/* Returns the weighted gradient, less its parts along the standardized values and their mean. */
static lt_tensor *input_gradient(const struct standard *standard, const lt_tensor *grad,
				 const lt_tensor *weight)
{
	lt_dtype dtype = working_dtype(standard);
	lt_tensor *along, *mean = LT_NONE;
	struct map map;
	struct reg g;

	g = start_weighted(&map, grad, weight);
	along = mean_over(standard, MUL(g, standardized(&map, standard)));
	if (standard->centered)
		mean = mean_over(standard, start_weighted(&map, grad, weight));
	if (!along || !mean)
		return NULL;
	g = start_weighted(&map, grad, weight);
	if (standard->centered)
		g = SUB(g, map_load(&map, mean->view, dtype));
	g = SUB(g, MUL(standardized(&map, standard), map_load(&map, along->view, dtype)));
	return map_into(new_result_like(device_of(grad), standard->x->view, dtype),
			MUL(g, map_load(&map, standard->scale->view, dtype)));
}

static lt_tensor *weight_gradient(const struct standard *standard, const lt_tensor *grad,
				  const lt_shape *weight)
{
	const lt_shape *shape = &grad->view->shape;
	struct map map;
	struct reg g = start_weighted(&map, grad, NULL);

	return map_fold(device_of(grad), FOLD_SUM, MUL(g, standardized(&map, standard)), shape,
			broadcast_axes(weight, shape));
}

/* Finds all the gradients with one command. Returns false if the device has none for that. */
static bool fused_backward(struct node *node, const struct standard *standard,
			   const lt_tensor *grad)
{
	const lt_tensor *x = standard->x, *weight = saved_tensor(node, 1);
	const lt_shape *shape = &x->view->shape;
	struct command command = { COMMAND_NORMALIZE_GRAD,
				   standard->op,
				   weight ? 3 : 2,
				   wants_gradient(node, 1) || wants_gradient(node, 2) ? 3 : 1,
				   .in = { x->view, grad->view, weight ? weight->view : NULL },
				   .normalize = { 1, standard->centered ? NORM_LAYER : NORM_RMS,
						  standard->epsilon } };
	lt_tensor *grads[3];

	if (!wants_gradient(node, 0) || !shape_numel(shape) ||
	    !device_supports(device_of(x), &command))
		return false;
	for (int i = 0; i < command.output_count; i++) {
		grads[i] = new_result(device_of(x), i ? &LT_SHAPE(shape->dims[1]) : shape,
				      working_dtype(standard), NULL);
		if (!grads[i])
			return true;
		command.out[i] = grads[i]->view;
	}
	if (!submit(&command))
		for (int i = 0; i < command.output_count; i++)
			node->inputs[i].grad = grads[i];
	return true;
}

/* The statistics are found again from `x`, since a fused forward kernel does not return them. */
static void layer_backward(struct node *node, const lt_tensor *grad)
{
	const struct standard *forward = node->arguments;
	struct standard standard = { "backward", saved_tensor(node, 0), forward->axes,
				     forward->centered, forward->epsilon };

	node->inputs[2].grad = (lt_tensor *)grad;
	if (!standard.x || fused_backward(node, &standard, grad) || measure_standard(&standard))
		return;
	if (wants_gradient(node, 0))
		node->inputs[0].grad = input_gradient(&standard, grad, saved_tensor(node, 1));
	if (wants_gradient(node, 1))
		node->inputs[1].grad = weight_gradient(&standard, grad, input_shape(node, 1));
}

static const struct gradient_rule layer_rule = { layer_backward };

static lt_tensor *recorded(lt_tensor *result, const struct layer *layer)
{
	const struct standard *standard = &layer->standard;

	return RECORD(
		result, standard->op, &layer_rule, INPUTS(standard->x, layer->weight, layer->bias),
		SAVE({ standard->x, FOR_INPUT(0) | FOR_INPUT(1) }, { layer->weight, FOR_INPUT(0) }),
		ARGUMENTS(standard));
}

static lt_tensor *normalize_last_axes(struct layer layer, const lt_shape *shape)
{
	const char *op = layer.standard.op;
	const lt_tensor *x = layer.standard.x;
	lt_shape last, first;
	lt_tensor *result = NULL;
	axis_set leading;
	lt_scope scope;

	if (INVALID_ARG(op, x) || check_shape(op, shape))
		return NULL;
	leading = shape->ndim < x->view->shape.ndim ?
			  (1u << (x->view->shape.ndim - shape->ndim)) - 1 :
			  0;
	last = shape_without(&x->view->shape, leading);
	first = shape_without(&x->view->shape, ~leading);
	if (!shape_equal(&last, shape))
		return fail_null(LT_ERR_SHAPE, op, "`x` %s does not end in `shape` %s",
				 SHAPE_TEXT(&x->view->shape), SHAPE_TEXT(shape));
	if (check_layer(&layer, shape, "shape"))
		return NULL;

	scope = op_scope_open(op);
	layer.standard.axes = 1u << 1;
	if (!arrange_layer(&layer, &LT_SHAPE(shape_numel(&first), shape_numel(&last)),
			   &LT_SHAPE(shape_numel(&last))))
		result = recorded(normalize_rows(&layer), &layer);
	return lt_scope_return(scope, reshape(op, result, &x->view->shape));
}

lt_tensor *lt_layer_norm(const lt_tensor *x, lt_shape shape, const lt_tensor *weight,
			 const lt_tensor *bias, double epsilon)
{
	return normalize_last_axes(
		(struct layer){
			{ "layer_norm", x, .centered = true, .epsilon = epsilon }, weight, bias },
		&shape);
}

lt_tensor *lt_rms_norm(const lt_tensor *x, lt_shape shape, const lt_tensor *weight, double epsilon)
{
	return normalize_last_axes(
		(struct layer){ { "rms_norm", x, .epsilon = epsilon }, weight, LT_NONE }, &shape);
}
