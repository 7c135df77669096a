/* SPDX-License-Identifier: MIT */
/* Convolution by a quantized or narrow weight, and convolution of 8-bit integers. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/view.h>

#include "core/options.h"
#include "lower/copy.h"
#include "ops/data/convert.h"
#include "ops/data/range.h"
#include "ops/elementwise/promotion.h"
#include "ops/encoding/parts.h"
#include "ops/nn/conv.h"
#include "tape/record.h"

/* A slab of a weight has a multiple of this many outputs, which fill the kernels' panels. */
enum { SLAB_UNIT = 64 };

/* The functions that take a layer leave their temporaries in the scope. */
struct layer {
	const char *op;
	struct convolution conv;
	struct device *device;
	/* These are the command's inputs. One that is LT_NONE stands for zeros. */
	const lt_tensor *operands[CONV_OPERANDS];
	int count;
	lt_shape shape; /* the result's */
	lt_dtype dtype; /* the result's */
};

static lt_dtype operand_dtype(const struct layer *layer, enum conv_operand operand)
{
	lt_dtype image = layer->operands[CONV_IMAGE]->view->dtype;

	switch (operand) {
	case CONV_FILTERS:
	case CONV_FILTER_ZERO_POINT:
		return layer->operands[CONV_FILTERS]->view->dtype;
	case CONV_BIAS:
		return is_float(image) ? image : LT_I32;
	case CONV_SCALE:
		return LT_F32;
	case CONV_RESULT_ZERO_POINT:
		return layer->dtype;
	default:
		return image;
	}
}

static lt_tensor *operand_of(const struct layer *layer, enum conv_operand operand)
{
	const lt_tensor *given = layer->operands[operand];

	return as_operand(layer->op, given == LT_NONE ? lt_int(0) : given,
			  operand_dtype(layer, operand), layer->device);
}

static bool plan_command(const struct layer *layer, struct command *command)
{
	*command = conv_command(layer->op, &layer->conv);
	return takes_typed_filters(layer->device, command, layer->operands[CONV_IMAGE]->view,
				   layer->operands[CONV_FILTERS]->view);
}

static lt_tensor *submit_layer(const struct layer *layer, struct command command)
{
	int rank = layer->conv.windows.rank;
	struct view views[CONV_OPERANDS];

	for (int i = 0; i < layer->count; i++) {
		bool is_vector = i >= CONV_BIAS && i <= CONV_SCALE;
		const lt_tensor *operand = operand_of(layer, i);

		if (is_vector)
			operand = lt_expand(lt_contiguous(lt_reshape(operand, LT_SHAPE(-1))),
					    LT_SHAPE(channels_of(&layer->shape, &layer->conv)));
		if (!operand)
			return NULL;
		views[i] = *operand->view;
		command.in[command.input_count++] = &views[i];
	}
	return submit_windows(new_image(layer->device, &layer->shape, rank, layer->dtype), command,
			      rank);
}

/* Returns true if the weight is bytes, with one scale in all or one for each output. */
static bool is_scaled_by_output(const struct convolution *conv, const lt_tensor *weight)
{
	const struct quantization *parts = quantization_of(weight);
	int axis;

	if (!parts->scale || parts->block || code_bits(&encodings[parts->encoding]) != 8)
		return false;
	axis = weight->view->shape.ndim - parts->scale->view->shape.ndim;
	return !parts->scale->view->shape.ndim ||
	       (conv->pass == CONV_FORWARD ? axis == 0 : axis == 1 && conv->groups == 1);
}

/* Computes `count` of the result's channels, from `first` on. */
static lt_status run_slab(const struct layer *layer, const lt_tensor *weight, struct view result,
			  int64_t first, int64_t count)
{
	const lt_tensor *bias = layer->operands[CONV_BIAS], *part;
	const char *op = layer->op;
	lt_scope scope = op_scope_open(op);
	lt_status status;

	view_narrow(&result, channel_axis(&result.shape, layer->conv.windows.rank), first, count,
		    1);
	if (weight->quantized) {
		const lt_tensor *index = lt_add(iota(op, layer->device, count, 1), lt_int(first));

		weight = index ? decoded(op, weight, index) : NULL;
	} else {
		weight = lt_cast(lt_slice(weight, 0, first, first + count, 1), LT_F32);
	}
	if (bias != LT_NONE)
		bias = lt_slice(bias, 0, first, first + count, 1);
	part = plain_conv(op, &layer->conv, layer->operands[CONV_IMAGE], weight, bias,
			  &result.shape);
	status = part ? copy_view(op, &result, part->view) : failed();
	lt_scope_close(scope);
	return status;
}

/* Widens the weight a slab of its outputs at a time. */
static lt_tensor *run_slabs(struct layer layer, const lt_tensor *weight)
{
	int64_t outputs = weight->view->shape.dims[0];
	int64_t slabs = ceil_div(view_numel(weight->view), MAX_WIDENED_FILTERS);
	int64_t slab = round_up(ceil_div(outputs, slabs), SLAB_UNIT);
	lt_tensor *result =
		new_image(layer.device, &layer.shape, layer.conv.windows.rank, layer.dtype);

	layer.operands[CONV_IMAGE] =
		lt_cast(layer.operands[CONV_IMAGE], compute_dtype(layer.dtype));
	for (int64_t first = 0; result && first < outputs; first += slab)
		if (run_slab(&layer, weight, *result->view, first, min64(slab, outputs - first)))
			return NULL;
	return result;
}

/* A GPU needs whole layers to keep it busy. */
static bool suits_slabs(const struct layer *layer, const lt_tensor *weight)
{
	return layer->conv.pass == CONV_FORWARD && layer->conv.groups == 1 &&
	       view_numel(weight->view) > MAX_WIDENED_FILTERS && !layer->device->backend->memory;
}

/* A quantized weight takes no part in promotion. */
static lt_tensor *run_narrow(struct layer *layer, const lt_tensor *weight)
{
	const lt_tensor *x = layer->operands[CONV_IMAGE], *bias = layer->operands[CONV_BIAS];
	const lt_tensor *floats[] = { x, bias, weight->quantized ? LT_NONE : weight };
	bool is_recorded = tape_follows(floats, 3), is_typed;
	const char *op = layer->op;
	struct command command;

	if (weight->quantized && !is_float(x->view->dtype))
		return fail_null(LT_ERR_DTYPE, op,
				 "`x` is %s, and a quantized weight needs a float",
				 dtypes[x->view->dtype].name);
	layer->device = common_device(op, layer->operands, CONV_BIAS + 1);
	if (!layer->device ||
	    WITH_ARG_NAMES("x weight bias", common_dtype(op, floats, 3, &layer->dtype)))
		return NULL;
	x = layer->operands[CONV_IMAGE] = as_operand(op, x, layer->dtype, layer->device);
	if (!x)
		return NULL;
	layer->conv.has_fixed_order = true;
	is_typed = (!weight->quantized || is_scaled_by_output(&layer->conv, weight)) &&
		   plan_command(layer, &command);
	if (!is_recorded && is_typed)
		return submit_layer(layer, command);
	if (!is_recorded && suits_slabs(layer, weight))
		return run_slabs(*layer, weight);
	if (weight->quantized)
		weight = decoded(op, weight, NULL);
	return lt_cast(plain_conv(op, &layer->conv, x, weight, bias, &layer->shape), layer->dtype);
}

lt_tensor *narrow_conv(const char *op, const struct convolution *conv, const lt_tensor *x,
		       const lt_tensor *weight, const lt_tensor *bias, const lt_shape *shape)
{
	struct layer layer = { op, *conv, .operands = { x, weight, bias }, .count = CONV_BIAS + 1,
			       .shape = *shape };
	lt_scope scope = op_scope_open(op);

	if (weight->quantized) {
		const struct quantization *parts = quantization_of(weight);

		layer.operands[CONV_FILTERS] = parts->values;
		layer.operands[CONV_FILTER_ZERO_POINT] = parts->zero_point;
		layer.operands[CONV_SCALE] = parts->scale;
		layer.count = CONV_SCALE + 1;
	}
	return lt_scope_return(scope, run_narrow(&layer, weight));
}

static bool is_byte(lt_dtype dtype)
{
	return dtype == LT_I8 || dtype == LT_U8;
}

/* A weak scalar serves for any dtype of its kind. `names` may also have the dtype's source. */
static lt_status check_parameter(const struct layer *layer, enum conv_operand operand,
				 const char *name, const char *names)
{
	const lt_shape vector = LT_SHAPE(channels_of(&layer->shape, &layer->conv));
	lt_dtype dtype = operand_dtype(layer, operand);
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
	if (!is_byte(x->view->dtype) || !is_byte(weight->view->dtype))
		return fail(LT_ERR_DTYPE, call.op, "`x` is %s and `weight` %s, not i8 or u8",
			    dtypes[x->view->dtype].name, dtypes[weight->view->dtype].name);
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
			      operand_of(layer, CONV_IMAGE_ZERO_POINT));
	lt_tensor *weight = lt_sub(lt_cast(operands[CONV_FILTERS], LT_F64),
				   along_axis(operand_of(layer, CONV_FILTER_ZERO_POINT), rank + 1));
	lt_tensor *sums =
		plain_conv(layer->op, &layer->conv, x, weight, operands[CONV_BIAS], &layer->shape);

	return lt_cast(lt_cast(sums, LT_I64), LT_I32);
}

static lt_tensor *composed_bytes(const struct layer *layer, const lt_tensor *sums)
{
	int lowest = layer->dtype == LT_I8 ? INT8_MIN : 0;
	lt_tensor *scale = along_axis(operand_of(layer, CONV_SCALE), layer->conv.windows.rank);
	lt_tensor *codes = lt_add(lt_round(lt_mul(lt_cast(sums, LT_F32), scale)),
				  operand_of(layer, CONV_RESULT_ZERO_POINT));

	return lt_cast(lt_clamp(codes, lt_int(lowest), lt_int(lowest + UINT8_MAX)), layer->dtype);
}

static lt_tensor *run_integers(const struct layer *layer)
{
	lt_scope scope = op_scope_open(layer->op);
	struct command command;
	lt_tensor *sums;

	if (plan_command(layer, &command))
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

	if (INVALID_ARG(op, x) || INVALID_ARG(op, weight) || INVALID_OPTIONAL(op, bias) ||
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

	if (INVALID_ARG(op, x) || INVALID_ARG(op, weight) || INVALID_OPTIONAL(op, bias) ||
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
	return run_integers(&layer);
}
