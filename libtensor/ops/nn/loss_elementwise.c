/* SPDX-License-Identifier: MIT */
/* Losses that compare each element with its target. */
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <math.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/nn/loss.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/* One call of a loss. begin_loss() gives `x` and `target` their compute dtype. */
struct comparison {
	const char *op;
	const lt_tensor *x, *target;
	lt_loss_options options;
	lt_shape shape; /* that of the losses */
	lt_dtype dtype; /* the operands' own */
	lt_scope scope;
};

/* Checks the call, and opens the scope that end_loss() closes. */
static lt_status begin_loss(struct comparison *call, const lt_loss_options *options)
{
	const lt_tensor *x = call->x, *target = call->target, *operands[] = { x, target };
	const char *op = call->op;
	struct device *device;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, target) ||
	    read_loss_options(op, options, &call->options) ||
	    WITH_ARG_NAMES("x target", broadcast_shapes(op, &x->view->shape, &target->view->shape,
							&call->shape)) ||
	    WITH_ARG_NAMES("x target", common_dtype(op, operands, 2, &call->dtype)))
		return failed();
	if (!is_float(call->dtype))
		return fail_on("x target", LT_ERR_DTYPE, op, "not defined for %s",
			       dtypes[call->dtype].name);
	device = common_device(op, operands, 2);
	if (!device)
		return failed();
	call->scope = op_scope_open(op);
	call->x = as_operand(op, x, compute_dtype(call->dtype), device);
	call->target = as_operand(op, target, compute_dtype(call->dtype), device);
	if (call->x && call->target)
		return LT_OK;
	lt_scope_close(call->scope);
	return failed();
}

static lt_tensor *end_loss(const struct comparison *call, lt_tensor *losses)
{
	return lt_scope_return(
		call->scope,
		finish_loss(reduce_losses(losses, call->options.reduction), call->dtype));
}

/* Multiplies by a weight that broadcasts to the losses, unless it is LT_NONE. */
static lt_tensor *weighted(const struct comparison *call, lt_tensor *losses, const char *name,
			   const lt_tensor *weight)
{
	lt_shape shape;

	if (!losses || weight == LT_NONE)
		return losses;
	if (invalid_optional(call->op, name, weight) ||
	    WITH_ARG_NAMES(name,
			   broadcast_shapes(call->op, &call->shape, &weight->view->shape, &shape)))
		return NULL;
	if (!shape_equal(&shape, &call->shape))
		return fail_null(LT_ERR_SHAPE, call->op,
				 "`%s` %s does not broadcast to the losses %s", name,
				 SHAPE_TEXT(&weight->view->shape), SHAPE_TEXT(&call->shape));
	return lt_mul(losses, weight);
}

/* Starts a map with x - target, in the dtype of `x`. */
static struct reg start_errors(struct map *map, const char *op, const lt_tensor *x,
			       const lt_tensor *target)
{
	map_start(map, op);
	return SUB(map_load(map, x->view, x->view->dtype),
		   map_load(map, target->view, x->view->dtype));
}

static void squared_errors_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *x = saved_tensor(node, 0), *target = saved_tensor(node, 1);
	const lt_shape *shape = node->arguments;
	const lt_dtype dtype = x->view->dtype;
	int order[LT_MAX_RANK];

	view_axis_order(x->view, order);
	for (int i = 0; i < 2; i++) {
		struct reg errors, slope;
		struct map map;

		if (!wants_gradient(node, i))
			continue;
		errors = start_errors(&map, "backward", x, target);
		slope = MUL(map_load(&map, grad->view, dtype), map_real(&map, i ? -2 : 2, dtype));
		node->inputs[i].grad =
			map_into(new_result(device_of(grad), shape, dtype,
					    x->view->shape.ndim == shape->ndim ? order : NULL),
				 MUL(errors, slope));
	}
}

static const struct gradient_rule squared_errors_rule = { squared_errors_backward };

/* Sums the squared errors in one pass, without storing them. `shape` is that of the errors. */
static lt_tensor *sum_squared_errors(const char *op, const lt_tensor *x, const lt_tensor *target,
				     const lt_shape *shape)
{
	struct map map;
	lt_tensor *sum = map_fold(device_of(x), FOLD_SUM, SQUARE(start_errors(&map, op, x, target)),
				  shape, (1u << shape->ndim) - 1);

	sum = RECORD(sum, op, &squared_errors_rule, INPUTS(x, target), SAVE({ x }, { target }),
		     ARGUMENTS(shape));
	return reshape(op, sum, &LT_SHAPE_0D);
}

lt_tensor *lt_mse_loss(const lt_tensor *x, const lt_tensor *target, const lt_loss_options *options)
{
	struct comparison call = { "mse_loss", x, target };
	lt_tensor *loss;

	if (begin_loss(&call, options))
		return NULL;
	if (call.options.reduction == LT_REDUCE_NONE)
		return end_loss(&call, lt_square(lt_sub(call.x, call.target)));
	loss = sum_squared_errors(call.op, call.x, call.target, &call.shape);
	if (call.options.reduction == LT_REDUCE_MEAN)
		loss = lt_div(loss, lt_int(shape_numel(&call.shape)));
	return lt_scope_return(call.scope, finish_loss(loss, call.dtype));
}

lt_tensor *lt_l1_loss(const lt_tensor *x, const lt_tensor *target, const lt_loss_options *options)
{
	struct comparison call = { "l1_loss", x, target };

	return begin_loss(&call, options) ? NULL :
					    end_loss(&call, lt_abs(lt_sub(call.x, call.target)));
}

lt_tensor *lt_huber_loss(const lt_tensor *x, const lt_tensor *target, double delta,
			 const lt_loss_options *options)
{
	struct comparison call = { "huber_loss", x, target };
	lt_tensor *distance, *near;

	if (!(delta > 0))
		return fail_null(LT_ERR_ARGUMENT, call.op, "`delta` is %g, not above 0", delta);
	if (begin_loss(&call, options))
		return NULL;
	distance = lt_abs(lt_sub(call.x, call.target));
	near = lt_clamp_max(distance, lt_float(delta));
	return end_loss(&call, lt_mul(near, lt_sub(distance, lt_mul(near, lt_float(0.5)))));
}

#define K(number) map_real(x.map, number, reg_dtype(x))

/* These floors are PyTorch's. They keep the loss and its slope finite where x is 0 or 1. */
#define MIN_LOGARITHM (-100)
#define MIN_VARIANCE 1e-12

static struct reg log_of(struct reg x)
{
	return CLAMP_MIN(LOG(x), K(MIN_LOGARITHM));
}

static struct reg log_of_complement(struct reg x)
{
	return CLAMP_MIN(LOG1P(NEG(x)), K(MIN_LOGARITHM));
}

static void binary_entropy_backward(struct node *node, const lt_tensor *grad)
{
	const lt_dtype dtype = grad->view->dtype;

	for (int i = 0; i < 2; i++) {
		struct reg x, slope;
		struct map map;

		if (!wants_gradient(node, i))
			continue;
		map_start(&map, "backward");
		x = map_load(&map, saved_tensor(node, 0)->view, dtype);
		if (i)
			slope = SUB(log_of_complement(x), log_of(x));
		else
			slope = DIV(SUB(x, map_load(&map, saved_tensor(node, 1)->view, dtype)),
				    CLAMP_MIN(MUL(x, SUB(K(1), x)), K(MIN_VARIANCE)));
		node->inputs[i].grad =
			map_into(new_result(device_of(grad), &grad->view->shape, dtype, NULL),
				 MUL(slope, map_load(&map, grad->view, dtype)));
	}
}

static const struct gradient_rule binary_entropy_rule = { binary_entropy_backward };

static lt_tensor *binary_entropies(const struct comparison *call)
{
	const lt_dtype dtype = call->x->view->dtype;
	struct reg x, target;
	struct map map;

	map_start(&map, call->op);
	x = map_load(&map, call->x->view, dtype);
	target = map_load(&map, call->target->view, dtype);
	x = SUB(MUL(SUB(target, K(1)), log_of_complement(x)), MUL(target, log_of(x)));
	return RECORD(map_into(new_result(device_of(call->x), &call->shape, dtype, NULL), x),
		      call->op, &binary_entropy_rule, INPUTS(call->x, call->target),
		      SAVE({ call->x }, { call->target, FOR_INPUT(0) }));
}

lt_tensor *lt_binary_cross_entropy(const lt_tensor *x, const lt_tensor *target,
				   const lt_tensor *weight, const lt_loss_options *options)
{
	struct comparison call = { "binary_cross_entropy", x, target };

	if (begin_loss(&call, options))
		return NULL;
	return end_loss(&call, weighted(&call, binary_entropies(&call), "weight", weight));
}

lt_tensor *lt_binary_cross_entropy_with_logits(const lt_tensor *x, const lt_tensor *target,
					       const lt_tensor *weight,
					       const lt_tensor *positive_weight,
					       const lt_loss_options *options)
{
	struct comparison call = { "binary_cross_entropy_with_logits", x, target };
	lt_tensor *positive, *negative;

	if (begin_loss(&call, options))
		return NULL;
	negative = lt_mul(lt_sub(call.target, lt_int(1)), lt_logsigmoid(lt_neg(call.x)));
	positive = weighted(&call, lt_mul(call.target, lt_logsigmoid(call.x)), "positive_weight",
			    positive_weight);
	return end_loss(&call, weighted(&call, lt_sub(negative, positive), "weight", weight));
}

lt_tensor *lt_kl_div(const lt_tensor *x, const lt_tensor *target, bool log_target,
		     const lt_loss_options *options)
{
	struct comparison call = { "kl_div", x, target };
	lt_tensor *is_zero, *gap;

	if (begin_loss(&call, options))
		return NULL;
	if (log_target)
		return end_loss(&call, lt_mul(lt_exp(call.target), lt_sub(call.target, call.x)));
	is_zero = lt_eq(call.target, lt_int(0));
	gap = lt_sub(lt_log(lt_masked_fill(call.target, is_zero, lt_int(1))), call.x);
	return end_loss(&call, lt_mul(call.target, lt_masked_fill(gap, is_zero, lt_int(0))));
}
