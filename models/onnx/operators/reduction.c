/* SPDX-License-Identifier: MIT */
/* Reductions, running reductions, and softmax. */
#include <math.h>

#include "onnx/operators/shared.h"

static lt_tensor *reduce(struct call *call)
{
	lt_tensor *x = call->in[0];
	lt_axes axes;

	if (to_axes(integers_from(call, "axes", 1), lt_ndim(x), &axes))
		return NULL;
	if (!axes.count && !integer_attribute(call->node, "noop_with_empty_axes", 0))
		axes = axes_between(0, lt_ndim(x));
	return cast_like(
		call->node->op->fold(x, axes, integer_attribute(call->node, "keepdims", 1)), x);
}

static int64_t count_along(const lt_tensor *x, lt_axes axes)
{
	int64_t count = 1;

	for (int i = 0; i < axes.count; i++)
		count = lt_dim(x, axes.axes[i]) ? count : 0;
	return count;
}

/* The extreme of no elements is the far end of the dtype, to which a cast of infinity saturates. */
static lt_tensor *extreme_of_none(const lt_tensor *x, lt_axes axes, bool keepdim, double infinity)
{
	double value = lt_dtype_of(x) == LT_BOOL ? infinity > 0 : infinity;

	return lt_full_like(lt_float(value), lt_sum(x, axes, keepdim), LT_F64, NULL);
}

static lt_tensor *largest(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return count_along(x, axes) ? lt_max(x, axes, keepdim) :
				      extreme_of_none(x, axes, keepdim, -INFINITY);
}

static lt_tensor *smallest(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return count_along(x, axes) ? lt_min(x, axes, keepdim) :
				      extreme_of_none(x, axes, keepdim, INFINITY);
}

/* f32, in which the library computes functions of integers, does not hold every i32. */
static lt_tensor *as_floats(const lt_tensor *x)
{
	return is_float(lt_dtype_of(x)) ? widened(x) : lt_cast(x, LT_F64);
}

static lt_tensor *average(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	lt_tensor *sums;

	if (is_float(lt_dtype_of(x)))
		return lt_mean(x, axes, keepdim);
	sums = lt_sum(x, axes, keepdim);
	return lt_trunc_divide(sums, lt_int(lt_numel(x) / max64(lt_numel(sums), 1)));
}

static lt_tensor *sum_of_magnitudes(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return lt_sum(lt_abs(x), axes, keepdim);
}

static lt_tensor *sum_of_squares(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return lt_sum(lt_square(widened(x)), axes, keepdim);
}

static lt_tensor *euclidean_norm(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return lt_sqrt(sum_of_squares(as_floats(x), axes, keepdim));
}

static lt_tensor *log_of_sum(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return lt_log(lt_sum(as_floats(x), axes, keepdim));
}

static lt_tensor *log_sum_exp(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	return count_along(x, axes) ? lt_logsumexp(as_floats(x), axes, keepdim) :
				      extreme_of_none(x, axes, keepdim, -INFINITY);
}

static lt_tensor *find_extreme(struct call *call)
{
	bool keepdim = integer_attribute(call->node, "keepdims", 1);
	lt_tensor *x = call->in[0];
	int axis;

	if (axis_attribute(call, 0, &axis))
		return NULL;
	if (!integer_attribute(call->node, "select_last_index", 0))
		return call->node->op->fold(x, LT_AXES(axis), keepdim);
	return lt_sub(lt_int(lt_dim(x, axis) - 1),
		      call->node->op->fold(lt_flip(x, LT_AXES(axis)), LT_AXES(axis), keepdim));
}

static lt_tensor *accumulate(struct call *call, lt_tensor *(*scan)(const lt_tensor *, int, bool))
{
	bool is_exclusive = integer_attribute(call->node, "exclusive", 0);
	bool is_reversed = integer_attribute(call->node, "reverse", 0);
	lt_tensor *x = call->in[0];
	int64_t given = 0;
	int axis;

	if (read_integer(call, 1, &given) || to_axis(given, lt_ndim(x), &axis))
		return NULL;
	x = scan(is_reversed ? lt_flip(x, LT_AXES(axis)) : x, axis, is_exclusive);
	x = is_exclusive ? lt_slice(x, axis, 0, -1, 1) : x;
	return cast_like(is_reversed ? lt_flip(x, LT_AXES(axis)) : x, call->in[0]);
}

static lt_tensor *running_sum(struct call *call)
{
	return accumulate(call, lt_cumsum);
}

static lt_tensor *running_product(struct call *call)
{
	return accumulate(call, lt_cumprod);
}

/* Each step doubles the number of elements that a result stands for. */
static lt_tensor *running_log_sum_exp(struct call *call)
{
	lt_tensor *x = widened(call->in[0]);
	int axis;

	if (axis_attribute(call, 0, &axis))
		return NULL;
	for (int64_t gap = 1; gap < lt_dim(x, axis); gap *= 2) {
		lt_tensor *later = lt_logaddexp(lt_slice(x, axis, 0, -gap, 1),
						lt_slice(x, axis, gap, INT64_MAX, 1));

		x = lt_cat((lt_tensor *[]){ lt_slice(x, axis, 0, gap, 1), later }, 2, axis);
	}
	return cast_like(x, call->in[0]);
}

/* Before opset 13, a line is all the axes from "axis" on. */
static lt_tensor *on_lines(struct call *call, lt_tensor *(*function)(const lt_tensor *, int))
{
	lt_tensor *x = call->in[0];
	int axis;

	if (axis_attribute(call, call->node->opset < 13 ? 1 : -1, &axis))
		return NULL;
	if (call->node->opset >= 13)
		return function(x, axis);
	return lt_reshape(function(lt_flatten(x, axis, -1), axis), lt_shape_of(x));
}

static lt_tensor *softmax(struct call *call)
{
	return on_lines(call, lt_softmax);
}

/* The largest element's 1 is kept out of the sum, where it would swallow the small terms. */
lt_tensor *log_probabilities(const lt_tensor *x, int axis)
{
	lt_tensor *below, *is_largest, *others;

	if (lt_numel(x) <= 0)
		return (lt_tensor *)x;
	below = lt_sub(widened(x), lt_max(x, LT_AXES(axis), true));
	is_largest = lt_eq(below, lt_int(0));
	others = lt_add(lt_sum(lt_where(is_largest, lt_int(0), lt_exp(below)), LT_AXES(axis), true),
			lt_sub(lt_sum(is_largest, LT_AXES(axis), true), lt_int(1)));
	return cast_like(lt_sub(below, lt_log1p(others)), x);
}

static lt_tensor *log_softmax(struct call *call)
{
	return on_lines(call, log_probabilities);
}

static lt_tensor *mark_largest(const lt_tensor *x, int axis)
{
	if (lt_numel(x) <= 0)
		return (lt_tensor *)x;
	return cast_like(lt_eq(lt_argmax(x, LT_AXES(axis), true),
			       along(count_to(lt_dim(x, axis)), axis, lt_ndim(x))),
			 x);
}

static lt_tensor *hardmax(struct call *call)
{
	return on_lines(call, mark_largest);
}

#define REDUCE "axes:I keepdims:i noop_with_empty_axes:i"
#define FIND "axis:i keepdims:i select_last_index:i"

const struct operator_row reduction_operators[] = {
	{ "ArgMax", 1, find_extreme, "T", FIND, .fold = lt_argmax },
	{ "ArgMin", 1, find_extreme, "T", FIND, .fold = lt_argmin },
	{ "CumProd", 26, running_product, "TV", "exclusive:i reverse:i" },
	{ "CumSum", 11, running_sum, "TV", "exclusive:i reverse:i" },
	{ "Hardmax", 1, hardmax, "T", "axis:i" },
	{ "LogCumSumExp", 29, running_log_sum_exp, "T", "axis:i" },
	{ "LogSoftmax", 1, log_softmax, "T", "axis:i" },
	{ "ReduceL1", 1, reduce, "Tv", REDUCE, .fold = sum_of_magnitudes },
	{ "ReduceL2", 1, reduce, "Tv", REDUCE, .fold = euclidean_norm },
	{ "ReduceLogSum", 1, reduce, "Tv", REDUCE, .fold = log_of_sum },
	{ "ReduceLogSumExp", 1, reduce, "Tv", REDUCE, .fold = log_sum_exp },
	{ "ReduceMax", 1, reduce, "Tv", REDUCE, .fold = largest },
	{ "ReduceMean", 1, reduce, "Tv", REDUCE, .fold = average },
	{ "ReduceMin", 1, reduce, "Tv", REDUCE, .fold = smallest },
	{ "ReduceProd", 1, reduce, "Tv", REDUCE, .fold = lt_prod },
	{ "ReduceSum", 1, reduce, "Tv", REDUCE, .fold = lt_sum },
	{ "ReduceSumSquare", 1, reduce, "Tv", REDUCE, .fold = sum_of_squares },
	{ "Softmax", 1, softmax, "T", "axis:i" },
	{ NULL },
};
