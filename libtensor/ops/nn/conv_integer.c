/* SPDX-License-Identifier: MIT */
/* Convolution of 8-bit integers. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/view.h>
#include <math.h>

#include "core/options.h"
#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"
#include "ops/encoding/parts.h"
#include "ops/nn/conv_typed.h"

static bool is_byte(lt_dtype dtype)
{
	return dtype == LT_I8 || dtype == LT_U8;
}

/* A weak scalar serves for any dtype of its kind. `names` may also have the dtype's source. */
static lt_status check_parameter(const struct layer *layer, enum conv_operand operand,
				 const char *name, const char *names)
{
	const lt_shape vector = LT_SHAPE(channels_of(&layer->shape, &layer->conv));
	lt_dtype dtype = layer_operand_dtype(layer, operand);
	bool may_vary = operand <= CONV_SCALE;
	const struct view *view;

	if (layer->operands[operand] == LT_NONE)
		return LT_OK;
	view = layer->operands[operand]->view;
	if (view->shape.ndim && !(may_vary && shape_equal(&view->shape, &vector)))
		return fail(LT_ERR_SHAPE, layer->op, "`%s` is %s, not 0-d%s%s", name,
			    SHAPE_TEXT(&view->shape), may_vary ? " or " : "",
			    may_vary ? SHAPE_TEXT(&vector) : "");
	if (view_is_weak(view) ? is_float(view->dtype) > is_float(dtype) :
	    is_float(dtype)    ? !is_float(view->dtype) :
				 view->dtype != dtype)
		return fail_on(names, LT_ERR_DTYPE, layer->op, "`%s` is %s, not %s", name,
			       dtypes[view->dtype].name,
			       is_float(dtype) ? "a float" : dtypes[dtype].name);
	return WITH_ARG_NAMES(name, check_weak_range(layer->op, view, dtype));
}

/* Sets the layer's shape and device. */
static lt_status check_integers(struct layer *layer, const lt_conv_nd_options *options)
{
	const lt_tensor *x = layer->operands[CONV_IMAGE], *weight = layer->operands[CONV_FILTERS];
	const lt_tensor *bias = layer->operands[CONV_BIAS];
	struct conv_call call = { layer->op };

	TRY(READ_OPTIONS(call.op, &call.options, options));
	TRY(check_layer_shapes(&call, x, weight, bias, &layer->conv, &layer->shape));
	if (!is_byte(x->view->dtype) || !is_byte(weight->view->dtype) ||
	    (weight->quantized && !has_packed_filters(weight)))
		return fail(LT_ERR_DTYPE, call.op, "`x` is %s and `weight` %s, not i8 or u8",
			    dtypes[x->view->dtype].name, lt_encoding_of(weight));
	TRY(check_parameter(layer, CONV_BIAS, "bias", "bias"));
	TRY(check_parameter(layer, CONV_IMAGE_ZERO_POINT, "x_zero_point", "x x_zero_point"));
	TRY(check_parameter(layer, CONV_FILTER_ZERO_POINT, "weight_zero_point",
			    "weight weight_zero_point"));
	layer->device = common_device(call.op, layer->operands, layer->count);
	return layer->device ? LT_OK : failed();
}

/* Views a vector so that it broadcasts along an axis that `later` other axes follow. */
static lt_tensor *along_axis(const lt_tensor *vector, int later)
{
	lt_shape shape = LT_SHAPE(-1, 1, 1, 1, 1);

	shape.ndim = 1 + later;
	return lt_reshape(vector, shape);
}

/* A sum of fewer than 2^37 products is exact in f64. */
static lt_tensor *composed_sums(const struct layer *layer)
{
	const lt_tensor *const *operands = layer->operands;
	int rank = layer->conv.windows.rank;
	lt_tensor *x = lt_sub(lt_cast(operands[CONV_IMAGE], LT_F64),
			      layer_operand(layer, CONV_IMAGE_ZERO_POINT));
	lt_tensor *weight =
		lt_sub(lt_cast(operands[CONV_FILTERS], LT_F64),
		       along_axis(layer_operand(layer, CONV_FILTER_ZERO_POINT), rank + 1));
	lt_tensor *sums =
		plain_conv(layer->op, &layer->conv, x, weight, operands[CONV_BIAS], &layer->shape);

	return lt_cast(lt_cast(sums, LT_I64), LT_I32);
}

static lt_tensor *composed_bytes(const struct layer *layer, const lt_tensor *sums)
{
	int lowest = layer->dtype == LT_I8 ? INT8_MIN : 0;
	lt_tensor *scale = along_axis(layer_operand(layer, CONV_SCALE), layer->conv.windows.rank);
	lt_tensor *codes = lt_add(lt_round(lt_mul(lt_cast(sums, LT_F32), scale)),
				  layer_operand(layer, CONV_RESULT_ZERO_POINT));

	codes = lt_where(lt_isnan(codes), lt_int(lowest), codes);
	return lt_cast(lt_clamp(codes, lt_int(lowest), lt_int(lowest + UINT8_MAX)), layer->dtype);
}

/* Returns true if the layer's command can read a packed weight as it lies. */
static bool plan_packed(const struct layer *layer, struct command *command)
{
	return layer->device->backend->filter_panel_width && layer->conv.groups == 1 &&
	       layer->operands[CONV_FILTERS]->view->shape.dims[1] > 1 && plan_layer(layer, command);
}

static lt_tensor *run_packed(struct layer *layer, struct command command)
{
	command.conv.is_packed = true;
	layer->operands[CONV_FILTERS] = tensor_new(layer->operands[CONV_FILTERS]->view);
	return layer->operands[CONV_FILTERS] ? submit_layer(layer, command) : NULL;
}

static lt_tensor *run_integers(struct layer *layer)
{
	const lt_tensor **weight = &layer->operands[CONV_FILTERS];
	lt_scope scope = op_scope_open(layer->op);
	struct command command;
	lt_tensor *sums;

	if ((*weight)->quantized && plan_packed(layer, &command))
		return lt_scope_return(scope, run_packed(layer, command));
	if ((*weight)->quantized)
		*weight = unpacked_values(layer->op, *weight, NULL);
	if (!*weight)
		return lt_scope_return(scope, NULL);
	if (plan_layer(layer, &command))
		return lt_scope_return(scope, submit_layer(layer, command));
	sums = composed_sums(layer);
	return lt_scope_return(scope, layer->dtype == LT_I32 ? sums : composed_bytes(layer, sums));
}

lt_tensor *lt_integer_conv_nd(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
			      const lt_tensor *x_zero_point, const lt_tensor *weight_zero_point,
			      const lt_conv_nd_options *options)
{
	const char *op = "integer_conv_nd";
	struct layer layer = {
		op, .operands = { x, weight, bias, weight_zero_point, LT_NONE, x_zero_point },
		.count = CONV_IMAGE_ZERO_POINT + 1, .dtype = LT_I32
	};

	if (INVALID_ARG(op, x) || INVALID_HANDLE(op, weight) || INVALID_OPTIONAL(op, bias) ||
	    INVALID_OPTIONAL(op, x_zero_point) || INVALID_OPTIONAL(op, weight_zero_point) ||
	    check_integers(&layer, options))
		return NULL;
	return run_integers(&layer);
}

lt_tensor *lt_requantized_conv_nd(const lt_tensor *x, const lt_tensor *weight,
				  const lt_tensor *bias, const lt_tensor *x_zero_point,
				  const lt_tensor *weight_zero_point, const lt_tensor *scale,
				  const lt_tensor *zero_point, const lt_conv_nd_options *options)
{
	const char *op = "requantized_conv_nd";
	struct layer layer = { op,
			       .operands = { x, weight, bias, weight_zero_point, scale,
					     x_zero_point, zero_point },
			       .count = CONV_OPERANDS };

	if (INVALID_ARG(op, x) || INVALID_HANDLE(op, weight) || INVALID_OPTIONAL(op, bias) ||
	    INVALID_OPTIONAL(op, x_zero_point) || INVALID_OPTIONAL(op, weight_zero_point) ||
	    INVALID_ARG(op, scale) || INVALID_OPTIONAL(op, zero_point) ||
	    check_integers(&layer, options))
		return NULL;
	layer.dtype = (zero_point == LT_NONE || view_is_weak(zero_point->view) ? x : zero_point)
			      ->view->dtype;
	if (!is_byte(layer.dtype))
		return fail_null(LT_ERR_DTYPE, op, "`zero_point` is %s, not i8 or u8",
				 dtypes[layer.dtype].name);
	if (check_parameter(&layer, CONV_SCALE, "scale", "scale") ||
	    check_parameter(&layer, CONV_RESULT_ZERO_POINT, "zero_point", "zero_point"))
		return NULL;
	if (view_is_weak(scale->view) && is_float(scale->view->dtype) &&
	    !isfinite((float)scale->view->storage->scalar.f))
		return fail_null(LT_ERR_ARGUMENT, op, "`scale` is not finite in f32");
	return run_integers(&layer);
}
