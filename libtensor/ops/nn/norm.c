/* SPDX-License-Identifier: MIT */
/* Layer, RMS and batch normalization. */
#include <libtensor/arithmetic.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/norm.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/statistics.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/*
 * Describes standardizing `x`: scaling it to a variance of 1 over some axes and, if `centered`,
 * shifting it to a mean of 0.
 */
struct standard {
	const char *op;
	const lt_tensor *x;
	axis_set axes;
	bool centered;
	double epsilon;

	/* These have the compute dtype of `x`, and extent 1 along the axes. */
	const lt_tensor *mean, *variance, *scale;
};

static lt_dtype working_dtype(const struct standard *standard)
{
	return compute_dtype(standard->x->view->dtype);
}

static int64_t count_over(const struct standard *standard)
{
	return folded_count(&standard->x->view->shape, standard->axes);
}

/* Returns the mean over the axes of `value`, which has the shape of `x`. */
static lt_tensor *mean_over(const struct standard *standard, struct reg value)
{
	return divided_sum(value, standard->x, standard->axes, (double)count_over(standard));
}

static struct reg deviation(struct map *map, const struct standard *standard)
{
	lt_dtype dtype = working_dtype(standard);
	struct reg x = map_load(map, standard->x->view, dtype);

	return standard->centered ? SUB(x, map_load(map, standard->mean->view, dtype)) : x;
}

static struct reg standardized(struct map *map, const struct standard *standard)
{
	return MUL(deviation(map, standard),
		   map_load(map, standard->scale->view, working_dtype(standard)));
}

static lt_status find_scale(struct standard *standard)
{
	lt_dtype dtype = working_dtype(standard);
	const struct view *variance;
	struct map map;

	if (!standard->variance)
		return failed();
	variance = standard->variance->view;
	map_start(&map, standard->op);
	standard->scale = map_into(new_result_like(device_of(standard->x), variance, dtype),
				   RSQRT(ADD(map_load(&map, variance, dtype),
					     map_real(&map, standard->epsilon, dtype))));
	return standard->scale ? LT_OK : failed();
}

/*
 * Finds the mean, the variance and the scale, and leaves them in the scope. The variance takes a
 * pass of its own, because in a sum of squares a large mean would swamp it.
 */
static lt_status measure(struct standard *standard)
{
	struct map map;

	if (standard->centered) {
		standard->mean = centre_of(standard->op, standard->x, standard->axes,
					   working_dtype(standard));
		if (!standard->mean)
			return failed();
	}
	map_start(&map, standard->op);
	standard->variance = mean_over(standard, SQUARE(deviation(&map, standard)));
	return find_scale(standard);
}

/* The operands of a layer, shaped so that they broadcast to `x`. */
struct layer {
	struct standard standard;
	const lt_tensor *weight, *bias;
};

static lt_tensor *apply_layer(const struct layer *layer)
{
	const lt_tensor *x = layer->standard.x;
	struct map map;
	struct reg y;

	map_start(&map, layer->standard.op);
	y = standardized(&map, &layer->standard);
	if (layer->weight != LT_NONE)
		y = MUL(y, map_load(&map, layer->weight->view, reg_dtype(y)));
	if (layer->bias != LT_NONE)
		y = ADD(y, map_load(&map, layer->bias->view, reg_dtype(y)));
	return map_into(new_result_like(device_of(x), x->view, x->view->dtype), y);
}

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
		return measure(&layer->standard) ? NULL : apply_layer(layer);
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

/* Starts a map with the gradient of the standardized values. */
static struct reg start_weighted(struct map *map, const lt_tensor *grad, const lt_tensor *weight)
{
	lt_dtype dtype = compute_dtype(grad->view->dtype);
	struct reg g;

	map_start(map, "backward");
	g = map_load(map, grad->view, dtype);
	return weight ? MUL(g, map_load(map, weight->view, dtype)) : g;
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

/* The statistics are found again from `x`, since a fused forward kernel does not return them. */
static void norm_backward(struct node *node, const lt_tensor *grad)
{
	const struct standard *forward = node->arguments;
	struct standard standard = { "backward", saved_tensor(node, 0), forward->axes,
				     forward->centered, forward->epsilon };

	node->inputs[2].grad = (lt_tensor *)grad;
	if (!standard.x || measure(&standard))
		return;
	if (wants_gradient(node, 0))
		node->inputs[0].grad = input_gradient(&standard, grad, saved_tensor(node, 1));
	if (wants_gradient(node, 1))
		node->inputs[1].grad = weight_gradient(&standard, grad, input_shape(node, 1));
}

static const struct gradient_rule norm_rule = { norm_backward };

static lt_tensor *recorded(lt_tensor *result, const struct layer *layer)
{
	const struct standard *standard = &layer->standard;

	return RECORD(
		result, standard->op, &norm_rule, INPUTS(standard->x, layer->weight, layer->bias),
		SAVE({ standard->x, FOR_INPUT(0) | FOR_INPUT(1) }, { layer->weight, FOR_INPUT(0) }),
		ARGUMENTS(standard));
}

static lt_status check_operand(const char *op, const char *name, const lt_tensor *operand,
			       const lt_tensor *x, const lt_shape *shape, const char *source)
{
	if (operand == LT_NONE)
		return LT_OK;
	if (invalid_optional(op, name, operand) ||
	    !common_device(op, (const lt_tensor *[]){ x, operand }, 2))
		return failed();
	if (!is_float(operand->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`%s` is %s, not a float", name,
			    dtypes[operand->view->dtype].name);
	if (!shape_equal(&operand->view->shape, shape))
		return fail_on(source, LT_ERR_SHAPE, op, "`%s` is %s, not %s", name,
			       SHAPE_TEXT(&operand->view->shape), SHAPE_TEXT(shape));
	return LT_OK;
}

/*
 * `shape` is the shape that the weight and the bias must have. `source` names the argument that it
 * comes from.
 */
static lt_status check_layer(const struct layer *layer, const lt_shape *shape, const char *source)
{
	const char *op = layer->standard.op;
	const lt_tensor *x = layer->standard.x;

	TRY(check_operand(op, "x", x, x, &x->view->shape, "x"));
	TRY(check_operand(op, "weight", layer->weight, x, shape, source));
	TRY(check_operand(op, "bias", layer->bias, x, shape, source));
	if (!(layer->standard.epsilon >= 0))
		return fail(LT_ERR_ARGUMENT, op, "`epsilon` is %g, not at least 0",
			    layer->standard.epsilon);
	return LT_OK;
}

/*
 * Moves the operands to the device of `x`, and gives them these shapes. The new tensors stay in the
 * scope.
 */
static lt_status arrange(struct layer *layer, const lt_shape *x_shape, const lt_shape *shape)
{
	const lt_tensor **operands[] = { &layer->standard.x, &layer->weight, &layer->bias };
	struct device *device = device_of(layer->standard.x);
	const char *op = layer->standard.op;

	for (int i = 0; i < 3; i++) {
		const lt_tensor *operand = *operands[i];

		if (operand == LT_NONE)
			continue;
		*operands[i] = reshape(op, as_operand(op, operand, operand->view->dtype, device),
				       i ? shape : x_shape);
		if (!*operands[i])
			return failed();
	}
	return LT_OK;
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
	if (!arrange(&layer, &LT_SHAPE(shape_numel(&first), shape_numel(&last)),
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
	result = measure(standard) ? NULL : recorded(apply_layer(layer), layer);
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
	    check_operand(op, "running_mean", running_mean, x, &channels, "x") ||
	    check_operand(op, "running_var", running_var, x, &channels, "x"))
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
	if (arrange(&layer, &x->view->shape, &spread))
		return lt_scope_return(scope, NULL);
	return lt_scope_return(scope, (training ? by_batch : by_running)(&layer, &running));
}
