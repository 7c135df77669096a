/* SPDX-License-Identifier: MIT */
/* Converting a layer's operands, and submitting its command. */
#include "ops/nn/conv_typed.h"

#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/view.h>

#include "ops/data/convert.h"
#include "ops/elementwise/promotion.h"

lt_dtype layer_operand_dtype(const struct layer *layer, enum conv_operand operand)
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

lt_tensor *layer_operand(const struct layer *layer, enum conv_operand operand)
{
	const lt_tensor *given = layer->operands[operand];

	return as_operand(layer->op, given == LT_NONE ? lt_int(0) : given,
			  layer_operand_dtype(layer, operand), layer->device);
}

bool plan_layer(const struct layer *layer, struct command *command)
{
	*command = conv_command(layer->op, &layer->conv);
	return takes_typed_filters(layer->device, command, layer->operands[CONV_IMAGE]->view,
				   layer->operands[CONV_FILTERS]->view);
}

lt_tensor *submit_layer(const struct layer *layer, struct command command)
{
	int rank = layer->conv.windows.rank;
	struct view views[CONV_OPERANDS];

	for (int i = 0; i < layer->count; i++) {
		bool is_vector = i >= CONV_BIAS && i <= CONV_SCALE;
		const lt_tensor *operand = layer_operand(layer, i);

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
