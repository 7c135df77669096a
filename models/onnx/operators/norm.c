/* SPDX-License-Identifier: MIT */
/* Normalization. */
#include "onnx/operators/shared.h"

static double epsilon_of(const struct call *call)
{
	return real_attribute(call->node, "epsilon", 1e-5F);
}

static lt_shape shape_from(const lt_tensor *x, int axis)
{
	lt_shape whole = lt_shape_of(x), shape = { 0 };

	for (int i = axis; i < whole.ndim; i++)
		shape.dims[shape.ndim++] = whole.dims[i];
	return shape;
}

/* Returns whether the library's norm can apply this weight or bias itself. */
static bool has_shape(const lt_tensor *x, lt_shape shape)
{
	return x == LT_NONE || lt_shape_equal(lt_shape_of(x), shape);
}

static lt_tensor *times(const lt_tensor *x, const lt_tensor *weight)
{
	return weight == LT_NONE ? (lt_tensor *)x : lt_mul(x, weight);
}

lt_tensor *normalize_layer(const lt_tensor *x, int axis, const lt_tensor *weight,
			   const lt_tensor *bias, double epsilon)
{
	lt_shape shape = shape_from(x, axis);

	if (has_shape(weight, shape) && has_shape(bias, shape))
		return lt_layer_norm(x, shape, weight, bias, epsilon);
	return plus(times(lt_layer_norm(x, shape, LT_NONE, LT_NONE, epsilon), weight), bias);
}

lt_tensor *normalize_rms(const lt_tensor *x, int axis, const lt_tensor *weight, double epsilon)
{
	lt_shape shape = shape_from(x, axis);

	if (has_shape(weight, shape))
		return lt_rms_norm(x, shape, weight, epsilon);
	return lt_mul(lt_rms_norm(x, shape, LT_NONE, epsilon), weight);
}

static lt_tensor *layer_norm(struct call *call)
{
	lt_dtype stash = dtype_attribute(call->node, "stash_type", LT_F32);
	lt_tensor *x = call->in[0];
	lt_axes axes;
	int axis;

	if (axis_attribute(call, -1, &axis))
		return NULL;
	axes = axes_between(axis, lt_ndim(x));
	if (wants(call, 1))
		call->out[1] = lt_cast(lt_mean(widened(x), axes, true), stash);
	if (wants(call, 2))
		call->out[2] = lt_cast(lt_rsqrt(lt_add(lt_var(widened(x), axes, 0, true),
						       lt_float(epsilon_of(call)))),
				       stash);
	return normalize_layer(x, axis, call->in[1], call->in[2], epsilon_of(call));
}

static lt_tensor *rms_norm(struct call *call)
{
	int axis;

	if (axis_attribute(call, -1, &axis))
		return NULL;
	return cast_like(normalize_rms(call->in[0], axis, call->in[1], epsilon_of(call)),
			 call->in[1]);
}

static lt_tensor *instance_norm(struct call *call)
{
	if (check_rank_of(call->in[0], "the input", 2, LT_MAX_RANK))
		return NULL;
	return lt_group_norm(call->in[0], max64(lt_dim(call->in[0], 1), 1), call->in[1],
			     call->in[2], epsilon_of(call));
}

static lt_tensor *group_norm(struct call *call)
{
	int64_t groups = integer_attribute(call->node, "num_groups", 0);
	lt_tensor *x = call->in[0], *weight = call->in[1], *bias = call->in[2];

	if (check_rank_of(x, "the input", 2, LT_MAX_RANK) || check_extent("num_groups", groups, 1))
		return NULL;
	/* Before opset 21, the scale and the bias have an element for each group. */
	if (call->node->opset < 21 && lt_numel(weight) == groups) {
		weight = lt_repeat(weight, 0, lt_int(lt_dim(x, 1) / groups));
		bias = lt_repeat(bias, 0, lt_int(lt_dim(x, 1) / groups));
	}
	return lt_group_norm(x, groups, weight, bias, epsilon_of(call));
}

static const char *batch_norm_lacks(const struct node *node)
{
	if (!integer_attribute(node, "training_mode", 0))
		for (size_t i = 1; i < node->output_count; i++)
			if (node->outputs[i])
				return "statistics as outputs but no training_mode=1";
	return NULL;
}

static lt_tensor *batch_norm(struct call *call)
{
	lt_tensor *x = call->in[0], *mean = call->in[3], *variance = call->in[4], *scale;
	int rank = lt_ndim(x), axis = rank > 1;

	if (check_rank_of(x, "the input", 1, LT_MAX_RANK))
		return NULL;
	if (integer_attribute(call->node, "training_mode", 0)) {
		lt_tensor *momentum = lt_float(real_attribute(call->node, "momentum", 0.9F));
		lt_axes axes = axes_between(axis, rank);

		axes.axes[0] = 0;
		mean = lt_mean(widened(x), axes, false);
		variance = lt_var(widened(x), axes, 0, false);
		call->out[1] = cast_like(lt_lerp(mean, call->in[3], momentum), call->in[3]);
		call->out[2] = cast_like(lt_lerp(variance, call->in[4], momentum), call->in[4]);
		if (!call->out[1] || !call->out[2])
			return NULL;
	}
	scale = lt_div(call->in[1], lt_sqrt(lt_add(widened(variance), lt_float(epsilon_of(call)))));
	return cast_like(lt_add(lt_mul(lt_sub(widened(x), along(mean, axis, rank)),
				       along(scale, axis, rank)),
				along(call->in[2], axis, rank)),
			 x);
}

static lt_tensor *mean_variance_norm(struct call *call)
{
	lt_tensor *x = widened(call->in[0]), *deviation;
	lt_axes axes = LT_AXES(0, 2, 3);

	if (find_attribute(call->node, "axes") &&
	    to_axes(integers_attribute(call->node, "axes"), lt_ndim(call->in[0]), &axes))
		return NULL;
	axes = axes.count ? axes : LT_ALL_AXES;
	deviation = lt_add(lt_std(x, axes, 0, true),
			   lt_float(real_attribute(call->node, "epsilon", 1e-9F)));
	return cast_like(lt_div(lt_sub(x, lt_mean(x, axes, true)), deviation), call->in[0]);
}

static lt_tensor *lp_norm(struct call *call)
{
	lt_tensor *x = widened(call->in[0]), *norm;
	int axis;

	if (axis_attribute(call, -1, &axis))
		return NULL;
	norm = integer_attribute(call->node, "p", 2) == 1 ?
		       lt_sum(lt_abs(x), LT_AXES(axis), true) :
		       lt_sqrt(lt_sum(lt_square(x), LT_AXES(axis), true));
	return cast_like(lt_where(lt_eq(norm, lt_int(0)), lt_int(0), lt_div(x, norm)), call->in[0]);
}

/* The mean of the neighbouring channels' squares is a pooling along the channels. */
static lt_tensor *local_response_norm(struct call *call)
{
	int64_t size = integer_attribute(call->node, "size", 0);
	lt_shape shape = lt_shape_of(call->in[0]);
	lt_tensor *x = widened(call->in[0]), *means;

	if (check_rank_of(x, "the input", 2, LT_MAX_RANK) || check_extent("size", size, 1))
		return NULL;
	means = lt_reshape(lt_square(x), LT_SHAPE(shape.dims[0], 1, shape.dims[1],
						  extent_between(shape, 2, shape.ndim)));
	means = lt_avg_pool_nd(means, LT_POOL_ND(.kernel = { size, 1 }, .stride = { 1, 1 },
						 .padding_before = { (size - 1) / 2 },
						 .padding_after = { size / 2 }));
	means = lt_mul(lt_reshape(means, shape),
		       lt_float(real_attribute(call->node, "alpha", 1e-4F)));
	means = lt_add(means, lt_float(real_attribute(call->node, "bias", 1)));
	return cast_like(
		lt_div(x, lt_pow(means, lt_float(real_attribute(call->node, "beta", 0.75)))),
		call->in[0]);
}

/* ONNX Runtime's optimizer writes SimplifiedLayerNormalization into the default domain. */
const struct operator_row norm_operators[] = {
	{ "BatchNormalization", 7, batch_norm, "TTTTT",
	  "epsilon:f momentum:f spatial:i=1 training_mode:i", 3, .lacks = batch_norm_lacks },
	{ "GroupNormalization", 18, group_norm, "TTT", "epsilon:f num_groups:i! stash_type:d" },
	{ "InstanceNormalization", 6, instance_norm, "TTT", "epsilon:f" },
	{ "LRN", 1, local_response_norm, "T", "alpha:f beta:f bias:f size:i!" },
	{ "LayerNormalization", 1, layer_norm, "TTt", "axis:i epsilon:f stash_type:d", 3 },
	{ "LpNormalization", 1, lp_norm, "T", "axis:i p:i=1|2" },
	{ "MeanVarianceNormalization", 9, mean_variance_norm, "T", "axes:I epsilon:f" },
	{ "RMSNormalization", 23, rms_norm, "TT", "axis:i epsilon:f stash_type:d" },
	{ "SimplifiedLayerNormalization", 1, rms_norm, "TT", "axis:i epsilon:f stash_type:d" },
	{ NULL },
};
