/* SPDX-License-Identifier: MIT */
/* Softmax and its logarithm, shifted by the largest element so that nothing overflows. */
#include <libtensor/convert.h>
#include <libtensor/elementwise.h>
#include <libtensor/nn.h>
#include <libtensor/reduce.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/reduce/statistics.h"
#include "ops/shape/view.h"
#include "stream/submit.h"
#include "tape/record.h"

/*
 * A fused kernel gives each line to few threads. Longer lines use reductions, which share a line
 * among all threads.
 */
#define LONGEST_FUSED_LINE (1 << 18)

/* This function leaves its temporaries in the scope. */
static lt_status normalize(const char *op, bool logarithm, const lt_tensor *x, int axis,
			   const struct view *out)
{
	const struct command fused = { COMMAND_NORMALIZE,
				       op,
				       1,
				       1,
				       { x->view },
				       { out },
				       .normalize = { axis, logarithm ? NORM_LOG_SOFTMAX :
									NORM_SOFTMAX } };
	lt_dtype dtype = compute_dtype(out->dtype);
	lt_tensor *largest, *sum;
	struct reg shifted, divisor;
	struct map map;

	if (is_float(x->view->dtype) && out->shape.dims[axis] <= LONGEST_FUSED_LINE &&
	    device_supports(device_of(x), &fused))
		return submit(&fused);
	map_start(&map, op);
	largest = map_fold(device_of(x), FOLD_MAX, map_load(&map, x->view, dtype), &out->shape,
			   1u << axis);
	if (!largest)
		return failed();
	sum = map_fold(device_of(x), FOLD_SUM, EXP(start_centred(&map, op, x, largest)),
		       &out->shape, 1u << axis);
	if (!sum)
		return failed();
	if (logarithm) {
		map_start(&map, op);
		TRY(map_store(LOG(map_load(&map, sum->view, dtype)), sum->view));
	}
	shifted = start_centred(&map, op, x, largest);
	divisor = map_load(&map, sum->view, dtype);
	return map_store(logarithm ? SUB(shifted, divisor) : DIV(EXP(shifted), divisor), out);
}

static lt_tensor *widened(const lt_tensor *x)
{
	return lt_cast(x, compute_dtype(x->view->dtype));
}

/* Finds the gradient with one command. Returns false if the device has none for these lines. */
static bool fused_backward(struct node *node, const lt_tensor *grad, enum norm norm)
{
	const char *op = "backward";
	const lt_tensor *y = saved_tensor(node, 0);
	const lt_shape *shape = &y->view->shape;
	int64_t length = shape->dims[shape->ndim - 1];
	struct view rows = *y->view;
	struct command command = { COMMAND_NORMALIZE_GRAD, op, 2, .in = { &rows },
				   .normalize = { 1, norm } };
	lt_tensor *result;

	if (*(int *)node->arguments != shape->ndim - 1 || !shape_numel(shape) ||
	    !view_reshape(&rows, &LT_SHAPE(shape_numel(shape) / length, length)) ||
	    !device_supports(device_of(y), &command))
		return false;
	grad = reshape(op, grad, &rows.shape);
	if (!grad)
		return true;
	command.in[1] = grad->view;
	result = new_result(device_of(y), &rows.shape, compute_dtype(rows.dtype), NULL);
	node->inputs[0].grad = reshape(op, submit_into(result, &command), shape);
	return true;
}

static void softmax_backward(struct node *node, const lt_tensor *grad)
{
	lt_axes axes = LT_AXES(*(int *)node->arguments);
	const lt_tensor *y;

	if (fused_backward(node, grad, NORM_SOFTMAX))
		return;
	y = widened(saved_tensor(node, 0));
	node->inputs[0].grad = lt_mul(y, lt_sub(grad, lt_sum(lt_mul(grad, y), axes, true)));
}

static void log_softmax_backward(struct node *node, const lt_tensor *grad)
{
	lt_axes axes = LT_AXES(*(int *)node->arguments);
	const lt_tensor *y;

	if (fused_backward(node, grad, NORM_LOG_SOFTMAX))
		return;
	y = widened(saved_tensor(node, 0));
	node->inputs[0].grad = lt_sub(grad, lt_mul(lt_exp(y), lt_sum(widened(grad), axes, true)));
}

static const struct gradient_rule softmax_rule = { softmax_backward },
				  log_softmax_rule = { log_softmax_backward };

static lt_tensor *softmax(const char *op, bool logarithm, const lt_tensor *x, int axis)
{
	lt_tensor *result;
	lt_scope scope;

	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	scope = op_scope_open(op);
	x = as_operand(op, x, x->view->dtype, device_of(x));
	result = x ? new_result_like(device_of(x), x->view, float_dtype(x->view->dtype)) : NULL;
	if (result && view_numel(result->view))
		result = unless_failed(result, normalize(op, logarithm, x, axis, result->view));
	result = RECORD(result, op, logarithm ? &log_softmax_rule : &softmax_rule, INPUTS(x),
			SAVE({ result }), ARGUMENTS(&axis));
	return lt_scope_return(scope, result);
}

lt_tensor *lt_softmax(const lt_tensor *x, int axis)
{
	return softmax("softmax", false, x, axis);
}

lt_tensor *lt_log_softmax(const lt_tensor *x, int axis)
{
	return softmax("log_softmax", true, x, axis);
}
