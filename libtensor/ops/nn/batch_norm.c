/* SPDX-License-Identifier: MIT */
/* Batch normalization. */
#include <libtensor/arithmetic.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/norm.h>

#include "lower/copy.h"
#include "ops/nn/norm.h"
#include "tape/record.h"

/* Returns the factor by which each channel's deviations are multiplied. */
static const lt_tensor *gain_of(const struct standard *standard, const lt_tensor *weight)
{
	return weight ? lt_mul(standard->scale, lt_cast(weight, working_dtype(standard))) :
			standard->scale;
}

/*
 * Returns the gradient, less its parts along the standardized values and their mean. The weight is
 * constant along the axes, so those parts follow from the gradients of the weight and the bias.
 */
static lt_tensor *batch_input_gradient(const struct standard *standard, const lt_tensor *grad,
				       const lt_tensor *weight, const lt_tensor *weight_grad,
				       const lt_tensor *bias_grad)
{
	lt_dtype dtype = working_dtype(standard);
	lt_tensor *count = lt_int(count_over(standard)), *mean = lt_div(bias_grad, count);
	lt_tensor *slope = lt_mul(lt_div(weight_grad, count), standard->scale);
	const lt_tensor *gain = gain_of(standard, weight);
	struct map map;
	struct reg g;

	if (!mean || !slope || !gain)
		return NULL;
	g = start_weighted(&map, grad, NULL);
	g = SUB(g, map_load(&map, mean->view, dtype));
	g = SUB(g, MUL(deviation(&map, standard), map_load(&map, slope->view, dtype)));
	return map_into(new_result_like(device_of(grad), standard->x->view, dtype),
			MUL(g, map_load(&map, gain->view, dtype)));
}

/*
 * Views a tensor that is laid out like `x` as [outer, channels, inner]. Returns true if that is
 * dense.
 */
static bool view_by_channel(struct view *view, const struct view *x)
{
	lt_shape shape = LT_SHAPE(1, x->shape.dims[1], 1);
	int order[LT_MAX_RANK], side = 0;

	view_axis_order(x, order);
	for (int i = 0; i < x->shape.ndim; i++) {
		if (order[i] == 1)
			side = 2;
		else
			shape.dims[side] *= x->shape.dims[order[i]];
	}
	view_permute(view, order);
	return view_is_contiguous(view) && view_reshape(view, &shape);
}

/* Finds all the gradients with one command. Returns false if the device has none for this input. */
static bool fused_backward(struct node *node, const struct standard *standard,
			   const lt_tensor *grad)
{
	const struct view *x = standard->x->view;
	struct device *device = device_of(grad);
	struct view views[3] = { *x, *grad->view };
	struct command command = { COMMAND_BATCH_NORM_GRAD, standard->op, 5, 3,
				   .in = { &views[0], &views[1], standard->mean->view,
					   standard->scale->view } };
	const lt_tensor *gain;
	lt_tensor *grads[3];

	if (x->dtype != working_dtype(standard) || !view_numel(x) ||
	    !view_by_channel(&views[0], x) || !device_supports(device, &command))
		return false;
	if (!view_by_channel(&views[1], x)) {
		grad = copy_into(standard->op, new_result_like(device, x, x->dtype), grad->view);
		if (!grad)
			return true;
		views[1] = *grad->view;
		view_by_channel(&views[1], x);
	}
	gain = gain_of(standard, saved_tensor(node, 1));
	for (int i = 0; i < 3; i++)
		grads[i] = new_result_like(device, i ? standard->mean->view : x, x->dtype);
	if (!gain || !grads[0] || !grads[1] || !grads[2])
		return true;
	views[2] = *grads[0]->view;
	view_by_channel(&views[2], x);
	command.in[4] = gain->view;
	for (int i = 0; i < 3; i++)
		command.out[i] = i ? grads[i]->view : &views[2];
	if (!submit(&command))
		for (int i = 0; i < 3; i++)
			node->inputs[i].grad = grads[i];
	return true;
}

static void batch_backward(struct node *node, const lt_tensor *grad)
{
	const struct standard *forward = node->arguments;
	const struct standard standard = {
		"backward", saved_tensor(node, 0),	   forward->axes,
		true,	    .mean = saved_tensor(node, 2), .scale = saved_tensor(node, 3)
	};
	const lt_shape *shape = &grad->view->shape;
	lt_tensor *weight_grad, *bias_grad;
	struct map map;
	struct reg g;

	if (wants_gradient(node, 0) && fused_backward(node, &standard, grad))
		return;
	g = start_weighted(&map, grad, NULL);
	bias_grad = map_fold(device_of(grad), FOLD_SUM, g, shape, standard.axes);
	node->inputs[2].grad = bias_grad;
	if (!standard.x || !bias_grad)
		return;
	g = start_weighted(&map, grad, NULL);
	weight_grad = map_fold(device_of(grad), FOLD_SUM, MUL(g, deviation(&map, &standard)), shape,
			       standard.axes);
	/* An empty batch has a scale of NaN, and must leave the weight as it is. */
	if (shape_numel(shape))
		weight_grad = lt_mul(weight_grad, standard.scale);
	node->inputs[1].grad = weight_grad;
	if (wants_gradient(node, 0))
		node->inputs[0].grad = batch_input_gradient(&standard, grad, saved_tensor(node, 1),
							    weight_grad, bias_grad);
}

static const struct gradient_rule batch_rule = { batch_backward };

static lt_tensor *recorded(lt_tensor *result, const struct layer *layer)
{
	const struct standard *standard = &layer->standard;
	const uint64_t both = FOR_INPUT(0) | FOR_INPUT(1);

	return RECORD(result, standard->op, &batch_rule,
		      INPUTS(standard->x, layer->weight, layer->bias),
		      SAVE({ standard->x, both }, { layer->weight, FOR_INPUT(0) },
			   { standard->mean, both }, { standard->scale, both }),
		      ARGUMENTS(standard));
}

/* A batch norm's running mean and variance, as views that broadcast to `x`. */
struct running {
	bool given;
	struct view views[2];
	double momentum;
};

static lt_status update_running(const struct standard *standard, const struct running *running)
{
	const lt_tensor *batch[] = { standard->mean, standard->variance };
	double count = (double)count_over(standard);
	lt_dtype real = widest_float(device_of(standard->mean), standard->mean->view->dtype);
	struct reg results[2];
	struct map map;

	map_start(&map, standard->op);
	for (int i = 0; i < 2; i++) {
		struct reg news = map_load(&map, batch[i]->view, real);

		if (i)
			news = MUL(news, map_real(&map, count / (count - 1), real));
		results[i] = LERP(map_load(&map, &running->views[i], real), news,
				  map_real(&map, running->momentum, real));
	}
	return map_store_all(results,
			     (const struct view *[]){ &running->views[0], &running->views[1] }, 2);
}

static lt_tensor *by_batch(struct layer *layer, const struct running *running)
{
	struct standard *standard = &layer->standard;
	lt_tensor *result;

	if (count_over(standard) == 1)
		return fail_null(LT_ERR_SHAPE, standard->op,
				 "`x` %s has one value for each channel, and so no variance",
				 SHAPE_TEXT(&standard->x->view->shape));
	result = measure_standard(standard) ? NULL : recorded(apply_layer(layer), layer);
	if (result && running->given && count_over(standard) && update_running(standard, running))
		return NULL;
	return result;
}

/* With fixed statistics a batch norm is elementwise, so the tape can record it as ordinary ops. */
static lt_tensor *by_running(struct layer *layer, const struct running *running)
{
	struct standard *standard = &layer->standard;
	lt_dtype dtype = working_dtype(standard);
	lt_tensor *y;

	standard->mean = tensor_new(&running->views[0]);
	standard->variance = tensor_new(&running->views[1]);
	if (!standard->mean || find_scale(standard))
		return NULL;
	if (!tape_follows((const lt_tensor *[]){ standard->x, layer->weight, layer->bias }, 3))
		return apply_layer(layer);
	y = lt_mul(lt_sub(standard->x, lt_cast(standard->mean, dtype)), standard->scale);
	if (layer->weight != LT_NONE)
		y = lt_mul(y, lt_cast(layer->weight, dtype));
	if (layer->bias != LT_NONE)
		y = lt_add(y, lt_cast(layer->bias, dtype));
	return lt_cast(y, standard->x->view->dtype);
}

lt_tensor *lt_batch_norm(const lt_tensor *x, lt_tensor *running_mean, lt_tensor *running_var,
			 const lt_tensor *weight, const lt_tensor *bias, bool training,
			 double momentum, double epsilon)
{
	const char *op = "batch_norm";
	struct layer layer = { { op, x, .centered = true, .epsilon = epsilon }, weight, bias };
	struct running running = { running_mean != LT_NONE, .momentum = momentum };
	lt_shape channels, spread;
	lt_scope scope;

	if (INVALID_ARG(op, x))
		return NULL;
	spread = x->view->shape;
	if (spread.ndim < 2)
		return fail_null(LT_ERR_SHAPE, op, "`x` %s is not [batch, channels, ...]",
				 SHAPE_TEXT(&spread));
	channels = LT_SHAPE(spread.dims[1]);
	if (check_layer(&layer, &channels, "x") ||
	    check_norm_operand(op, "running_mean", running_mean, x, &channels, "x") ||
	    check_norm_operand(op, "running_var", running_var, x, &channels, "x"))
		return NULL;
	if (running.given != (running_var != LT_NONE) || (!running.given && !training))
		return fail_null_on(
			"running_mean running_var", LT_ERR_ARGUMENT, op,
			"both running statistics are needed; in training, both may be left out");
	if (training && !(momentum >= 0 && momentum <= 1))
		return fail_null(LT_ERR_ARGUMENT, op, "`momentum` is %g, outside [0, 1]", momentum);

	layer.standard.axes = ((1u << spread.ndim) - 1) & ~(1u << 1);
	for (int axis = 0; axis < spread.ndim; axis++)
		spread.dims[axis] = axis == 1 ? channels.dims[0] : 1;
	for (int i = 0; running.given && i < 2; i++) {
		running.views[i] = *(i ? running_var : running_mean)->view;
		if (training && check_writable(op, &running.views[i]))
			return NULL;
		view_reshape(&running.views[i], &spread);
	}
	scope = op_scope_open(op);
	if (arrange_layer(&layer, &x->view->shape, &spread))
		return lt_scope_return(scope, NULL);
	return lt_scope_return(scope, (training ? by_batch : by_running)(&layer, &running));
}
