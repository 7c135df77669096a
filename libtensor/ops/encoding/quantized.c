/* SPDX-License-Identifier: MIT */
/* Quantized tensors. */
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/quantize.h>
#include <libtensor/reduce.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "ops/shape/view.h"

/* Private copies of the scale and the zero point, shaped to broadcast to the values. */
struct parameters {
	lt_tensor *scale, *zero_point;
};

/* The parameters' shape is [channels, 1, ...], or 0-d if neither of them has an axis. */
static lt_status parameter_shape(const char *op, const lt_shape *values,
				 const lt_tensor *const *given, int axis, lt_shape *shape)
{
	*shape = LT_SHAPE_0D;
	for (int i = 0; i < 2; i++) {
		if (given[i] == LT_NONE || !given[i]->view->shape.ndim)
			continue;
		TRY(resolve_axis(op, values->ndim, &axis));
		if (!shape_equal(&given[i]->view->shape, &LT_SHAPE(values->dims[axis])))
			return fail(LT_ERR_SHAPE, op, "`%s` %s does not match axis %d of %s",
				    i ? "zero_point" : "scale", SHAPE_TEXT(&given[i]->view->shape),
				    axis, SHAPE_TEXT(values));
		shape->ndim = values->ndim - axis;
		for (int n = 0; n < shape->ndim; n++)
			shape->dims[n] = n ? 1 : values->dims[axis];
	}
	return LT_OK;
}

static lt_tensor *private_copy(const char *op, const lt_tensor *given, struct device *device,
			       const lt_shape *shape, lt_dtype dtype)
{
	struct view source;

	if (!given)
		return NULL;
	source = *given->view;
	if (source.shape.ndim)
		view_reshape(&source, shape);
	return copy_into(op, new_result(device, shape, dtype, NULL), &source);
}

/* Fails with `complaint` if any element of `wrong` is true. A fake tensor has none. */
static lt_status check_none(const char *op, const lt_tensor *wrong, const char *complaint)
{
	int64_t count = 0;

	if (!wrong)
		return failed();
	if (!is_fake(device_of(wrong)))
		TRY(lt_item(lt_sum(wrong, LT_ALL_AXES, false), LT_I64, &count));
	return count ? fail(LT_ERR_ARGUMENT, op, "%s", complaint) : LT_OK;
}

/* This function leaves its temporaries in the scope. */
static lt_status read_parameters(const char *op, const lt_tensor *x, const lt_tensor *scale,
				 const lt_tensor *zero_point, int axis,
				 struct parameters *parameters)
{
	lt_tensor *wide;
	lt_shape shape;

	if (INVALID_ARG(op, scale) || INVALID_OPTIONAL(op, zero_point) ||
	    !common_device(op, (const lt_tensor *[]){ x, scale, zero_point }, 3) ||
	    parameter_shape(op, &x->view->shape, (const lt_tensor *[]){ scale, zero_point }, axis,
			    &shape))
		return failed();
	if (zero_point != LT_NONE && !is_integer(zero_point->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`zero_point` is %s, not an integer",
			    dtypes[zero_point->view->dtype].name);
	parameters->scale = private_copy(op, scale, device_of(x), &shape, LT_F32);
	wide = private_copy(op, zero_point == LT_NONE ? lt_int(0) : zero_point, device_of(x),
			    &shape, LT_F32);
	parameters->zero_point = lt_cast(wide, LT_I8);
	TRY(check_none(op, lt_ne(wide, parameters->zero_point),
		       "`zero_point` is outside -128 to 127"));
	return check_none(op,
			  lt_logical_not(lt_mul(lt_gt(parameters->scale, lt_int(0)),
						lt_isfinite(parameters->scale))),
			  "`scale` is not a positive, finite f32");
}

static lt_tensor *quantized(lt_scope scope, lt_tensor *values, const struct parameters *parameters)
{
	if (values)
		set_quantization(values, parameters->scale, parameters->zero_point);
	return lt_scope_return(scope, values);
}

lt_tensor *lt_quantize(const lt_tensor *x, const lt_tensor *scale, const lt_tensor *zero_point,
		       int axis)
{
	const char *op = "quantize";
	struct parameters parameters;
	struct reg steps;
	struct map map;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, x))
		return NULL;
	if (!is_float(x->view->dtype))
		return fail_null_on("x", LT_ERR_DTYPE, op, "not defined for %s",
				    dtypes[x->view->dtype].name);
	scope = op_scope_open(op);
	if (read_parameters(op, x, scale, zero_point, axis, &parameters))
		return lt_scope_return(scope, NULL);
	dtype = compute_dtype(x->view->dtype);
	map_start(&map, op);
	steps = ROUND(
		DIV(map_load(&map, x->view, dtype), map_load(&map, parameters.scale->view, dtype)));
	steps = WHERE(ISNAN(steps), map_real(&map, 0, dtype), steps);
	steps = ADD(steps, map_load(&map, parameters.zero_point->view, dtype));
	return quantized(scope, map_into(new_result_like(device_of(x), x->view, LT_I8), steps),
			 &parameters);
}

lt_tensor *lt_quantized_from(const lt_tensor *values, const lt_tensor *scale,
			     const lt_tensor *zero_point, int axis)
{
	const char *op = "quantized_from";
	struct parameters parameters;
	lt_scope scope;

	if (INVALID_ARG(op, values))
		return NULL;
	if (values->view->dtype != LT_I8)
		return fail_null(LT_ERR_DTYPE, op, "`values` is %s, not i8",
				 dtypes[values->view->dtype].name);
	scope = op_scope_open(op);
	if (read_parameters(op, values, scale, zero_point, axis, &parameters))
		return lt_scope_return(scope, NULL);
	return quantized(scope, tensor_new(values->view), &parameters);
}

bool lt_is_quantized(const lt_tensor *x)
{
	return !INVALID_HANDLE("is_quantized", x) && x->quantized;
}

static const struct tensor *quantized_body(const char *op, const lt_tensor *x)
{
	if (INVALID_HANDLE(op, x))
		return NULL;
	return x->quantized ? tensor_of(x) : fail_null(LT_ERR_DTYPE, op, "`x` is not quantized");
}

lt_tensor *lt_dequantize(const lt_tensor *x)
{
	const struct tensor *body = quantized_body("dequantize", x);
	struct reg steps;
	struct map map;

	if (!body)
		return NULL;
	map_start(&map, "dequantize");
	steps = SUB(map_load(&map, x->view, LT_F32),
		    map_load(&map, body->zero_point->view, LT_F32));
	return map_into(new_result_like(device_of(x), x->view, LT_F32),
			MUL(steps, map_load(&map, body->scale->view, LT_F32)));
}

lt_tensor *lt_quantized_values(const lt_tensor *x)
{
	return quantized_body("quantized_values", x) ? tensor_new(x->view) : NULL;
}

/* Returns the parameter in the shape that the caller gave it: 0-d or 1-d. */
static lt_tensor *copy_of_parameter(const char *op, const lt_tensor *parameter)
{
	lt_shape shape = shape_without(&parameter->view->shape, ~1u);

	return private_copy(op, parameter, device_of(parameter), &shape, parameter->view->dtype);
}

lt_tensor *lt_quantized_scale(const lt_tensor *x)
{
	const struct tensor *body = quantized_body("quantized_scale", x);

	return body ? copy_of_parameter("quantized_scale", body->scale) : NULL;
}

lt_tensor *lt_quantized_zero_point(const lt_tensor *x)
{
	const struct tensor *body = quantized_body("quantized_zero_point", x);

	return body ? copy_of_parameter("quantized_zero_point", body->zero_point) : NULL;
}

int lt_quantized_axis(const lt_tensor *x)
{
	const struct tensor *body = quantized_body("quantized_axis", x);
	int spanned = body ? body->scale->view->shape.ndim : 0;

	return spanned ? x->view->shape.ndim - spanned : -1;
}
