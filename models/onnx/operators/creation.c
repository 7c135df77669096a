/* SPDX-License-Identifier: MIT */
/* Operators that make tensors: constants, ranges and random numbers. */
#include "onnx/operators/call.h"

/* The loader takes a Constant's tensor itself, so only the numbers and their lists come here. */
static lt_tensor *constant(struct call *call)
{
	const struct attribute *value = call->node->attributes.items;
	lt_shape shape;

	if (call->node->attributes.count != 1 || strncmp(value->name, "value_", 6))
		return fail_null(LT_ERR_FORMAT, "it needs exactly one value");
	shape = value->type == INTEGER || value->type == REAL ? LT_SHAPE_0D :
								LT_SHAPE(value->count);
	if (value->type == INTEGER || value->type == INTEGERS)
		return lt_from_data(value->integers, shape, LT_I64, NULL);
	return lt_cast(lt_from_data(value->reals, shape, LT_F64, NULL), LT_F32);
}

static lt_tensor *constant_of_shape(struct call *call)
{
	const struct attribute *value = find_attribute(call->node, "value");
	lt_shape shape;

	if (to_shape(integers_of(call->in[0]), &shape) || lt_shape_validate(shape))
		return NULL;
	return lt_expand(value ? lt_reshape(upload(value->tensor->constant), LT_SHAPE_0D) :
				 lt_zeros(LT_SHAPE_0D, LT_F32, NULL),
			 shape);
}

static lt_tensor *range(struct call *call)
{
	lt_dtype dtype = lt_dtype_of(call->in[0]);
	lt_tensor *numbers[3];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		int64_t integer = 0;
		double real = 0;

		if (is_float(dtype) ? read_real(call, i, &real) : read_integer(call, i, &integer))
			return NULL;
		numbers[i] = is_float(dtype) ? lt_float(real) : lt_int(integer);
	}
	return lt_arange(numbers[0], numbers[1], numbers[2], dtype, NULL);
}

static lt_tensor *eye_like(struct call *call)
{
	lt_tensor *x = call->in[0];

	if (check_rank_of(x, "the input", 2, 2))
		return NULL;
	return lt_eye(lt_dim(x, 0), lt_dim(x, 1), integer_attribute(call->node, "k", 0),
		      dtype_attribute(call->node, "dtype", lt_dtype_of(x)), NULL);
}

static lt_tensor *one_hot(struct call *call)
{
	lt_tensor *index = lt_cast(call->in[0], LT_I64), *values = call->in[2];
	int rank = lt_ndim(call->in[0]) + 1, axis;
	int64_t depth = 0;

	if (read_integer(call, 1, &depth) || check_extent("the depth", depth, 0) ||
	    to_axis(integer_attribute(call->node, "axis", -1), rank, &axis))
		return NULL;
	if (call->node->opset >= 11)
		index = lt_where(lt_lt(index, lt_int(0)), lt_add(index, lt_int(depth)), index);
	index = lt_unsqueeze(index, LT_AXES(axis));
	if (!index)
		return NULL;
	return lt_where(lt_eq(index, along(count_to(depth), axis, rank)), lt_select(values, 0, 1),
			lt_select(values, 0, 0));
}

/* Draws in the shape and dtype of the input, unless the attributes give them. */
static lt_tensor *draw(const struct call *call, bool is_normal, double scale, double offset)
{
	lt_dtype dtype = has(call, 0) ? lt_dtype_of(call->in[0]) : LT_F32;
	lt_shape shape = has(call, 0) ? lt_shape_of(call->in[0]) : LT_SHAPE_0D;
	lt_tensor *x;

	if (!has(call, 0) && to_shape(integers_attribute(call->node, "shape"), &shape))
		return NULL;
	x = (is_normal ? lt_randn : lt_rand)(call->node->generator, shape,
					     dtype_attribute(call->node, "dtype", dtype), NULL);
	return lt_add(lt_mul(x, lt_float(scale)), lt_float(offset));
}

static lt_tensor *random_normal(struct call *call)
{
	return draw(call, true, real_attribute(call->node, "scale", 1),
		    real_attribute(call->node, "mean", 0));
}

static lt_tensor *random_uniform(struct call *call)
{
	double low = real_attribute(call->node, "low", 0);

	return draw(call, false, real_attribute(call->node, "high", 1) - low, low);
}

static lt_tensor *bernoulli(struct call *call)
{
	lt_tensor *x = call->in[0];

	return lt_cast(lt_lt(lt_rand(call->node->generator, lt_shape_of(x), LT_F32, NULL), x),
		       dtype_attribute(call->node, "dtype", lt_dtype_of(x)));
}

/* The largest logit after Gumbel's noise has been added is a sample of the softmax. */
static lt_tensor *multinomial(struct call *call)
{
	int64_t samples = integer_attribute(call->node, "sample_size", 1);
	lt_tensor *x = call->in[0], *noise;

	if (check_rank_of(x, "the input", 2, 2))
		return NULL;
	noise = lt_rand(call->node->generator, LT_SHAPE(lt_dim(x, 0), samples, lt_dim(x, 1)),
			LT_F32, NULL);
	x = lt_sub(lt_unsqueeze(x, LT_AXES(1)), lt_log(lt_neg(lt_log(noise))));
	return lt_cast(lt_argmax(x, LT_AXES(2), false),
		       dtype_attribute(call->node, "dtype", LT_I32));
}

const struct operator_row creation_operators[] = {
	{ "Bernoulli", 15, bernoulli, "T", "dtype:d seed:f", .traits = IS_RANDOM },
	{ "Constant", 1, constant, "",
	  "value:t value_float:f value_floats:F value_int:i value_ints:I" },
	{ "ConstantOfShape", 9, constant_of_shape, "V", "value:t" },
	{ "EyeLike", 9, eye_like, "S", "dtype:d k:i" },
	{ "Multinomial", 7, multinomial, "T", "dtype:d sample_size:i seed:f", .traits = IS_RANDOM },
	{ "OneHot", 9, one_hot, "TVT", "axis:i" },
	{ "RandomNormal", 1, random_normal, "", "dtype:d mean:f scale:f seed:f shape:I!",
	  .traits = IS_RANDOM },
	{ "RandomNormalLike", 1, random_normal, "S", "dtype:d mean:f scale:f seed:f",
	  .traits = IS_RANDOM },
	{ "RandomUniform", 1, random_uniform, "", "dtype:d high:f low:f seed:f shape:I!",
	  .traits = IS_RANDOM },
	{ "RandomUniformLike", 1, random_uniform, "S", "dtype:d high:f low:f seed:f",
	  .traits = IS_RANDOM },
	{ "Range", 11, range, "VVV", "stash_type:i" },
	{ NULL },
};
