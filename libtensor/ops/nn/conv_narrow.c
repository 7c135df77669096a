/* SPDX-License-Identifier: MIT */
/* Convolution of floats by a weight that is quantized, packed, or frozen and of a half type. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/view.h>

#include "lower/copy.h"
#include "ops/data/convert.h"
#include "ops/data/range.h"
#include "ops/elementwise/promotion.h"
#include "ops/encoding/parts.h"
#include "ops/nn/conv_typed.h"
#include "tape/record.h"

/* A slab of a weight has a multiple of this many outputs, which fill the kernels' panels. */
enum { SLAB_UNIT = 64 };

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
	       !has_packed_filters(weight) && view_numel(weight->view) > MAX_WIDENED_FILTERS &&
	       !layer->device->backend->memory;
}

static bool reads_panels(const struct layer *layer, const lt_tensor *weight)
{
	int (*width)(void) = layer->device->backend->filter_panel_width;

	return has_panels(weight) && width &&
	       width() == panel_width(layer->operands[CONV_FILTERS]->view) &&
	       layer->conv.pass == CONV_FORWARD && layer->conv.groups == 1 &&
	       layer->dtype == LT_F32 && view_numel(weight->view) &&
	       view_numel(layer->operands[CONV_IMAGE]->view);
}

static lt_tensor *run_packed(struct layer *layer, const lt_shape *weight)
{
	struct view filters = first_panel(layer->operands[CONV_FILTERS]->view, weight);
	struct command command = conv_command(layer->op, &layer->conv);

	command.conv.is_packed = command.conv.has_fixed_order = true;
	layer->operands[CONV_FILTERS] = tensor_new(&filters);
	layer->count = CONV_BIAS + (layer->operands[CONV_BIAS] != LT_NONE);
	return layer->operands[CONV_FILTERS] ? submit_layer(layer, command) : NULL;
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
				 "`x` is %s, and a quantized or packed weight needs a float",
				 dtypes[x->view->dtype].name);
	layer->device = common_device(op, layer->operands, CONV_BIAS + 1);
	if (!layer->device ||
	    WITH_ARG_NAMES("x weight bias", common_dtype(op, floats, 3, &layer->dtype)))
		return NULL;
	x = layer->operands[CONV_IMAGE] = as_operand(op, x, layer->dtype, layer->device);
	if (!x)
		return NULL;
	layer->conv.has_fixed_order = true;
	if (!is_recorded && reads_panels(layer, weight))
		return run_packed(layer, &weight->view->shape);
	is_typed = (!weight->quantized || is_scaled_by_output(&layer->conv, weight)) &&
		   plan_layer(layer, &command);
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
