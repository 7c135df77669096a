/* SPDX-License-Identifier: MIT */
/* Batch normalization. */
#include <libtensor/arithmetic.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/norm.h>

#include "ops/nn/norm.h"
#include "tape/record.h"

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
	const lt_tensor *scale =
		weight ? lt_mul(standard->scale, lt_cast(weight, dtype)) : standard->scale;
	struct map map;
	struct reg g;

	if (!mean || !slope || !scale)
		return NULL;
	g = start_weighted(&map, grad, NULL);
	g = SUB(g, map_load(&map, mean->view, dtype));
	g = SUB(g, MUL(deviation(&map, standard), map_load(&map, slope->view, dtype)));
	return map_into(new_result_like(device_of(grad), standard->x->view, dtype),
			MUL(g, map_load(&map, scale->view, dtype)));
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
	struct reg g = start_weighted(&map, grad, NULL);

	bias_grad = map_fold(device_of(grad), FOLD_SUM, g, shape, standard.axes);
	node->inputs[2].grad = bias_grad;
	if (!standard.x || !bias_grad)
		return;
	g = start_weighted(&map, grad, NULL);
	weight_grad = lt_mul(map_fold(device_of(grad), FOLD_SUM, MUL(g, deviation(&map, &standard)),
				      shape, standard.axes),
			     standard.scale);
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
