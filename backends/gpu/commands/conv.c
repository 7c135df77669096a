/* SPDX-License-Identifier: MIT */
/* Convolution as an implicit matrix product, in which A is always the image. */
#include <stdlib.h>

#include "command/sliding.h"
#include "core/error.h"
#include "gpu/commands/commands.h"
#include "gpu/commands/product.h"

enum { BATCH, CHANNEL, ROW, COLUMN };

/*
 * Multiplies with wrapping. A stride that leads only into the padding may overflow, but no kernel
 * reads through it.
 */
static int64_t times(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a * (uint64_t)b);
}

/*
 * Adds an axis that moves `step` positions along one side of the image (0 for rows, 1 for columns),
 * and `stride` elements in operand `other`.
 */
static void add_side(struct grid *grid, int64_t extent, const struct view *image, int side,
		     int64_t step, int other, int64_t stride)
{
	struct grid_axis axis = { extent, { [A] = times(step, image->strides[ROW + side]) } };

	axis.strides[Y + side] = step;
	axis.strides[other] = stride;
	grid_add(grid, &axis);
}

/* Makes the product's first term read this row and column of the image. */
static void start_at(struct product *product, const struct view *image, const int64_t *position,
		     bool is_padded)
{
	for (int side = 0; side < 2; side++) {
		product->starts[Y + side] = position[side];
		product->starts[A] =
			(int64_t)((uint64_t)product->starts[A] +
				  times(position[side], times(image->strides[ROW + side],
							      dtypes[image->dtype].size)));
	}
	product->height = image->shape.dims[ROW];
	product->width = image->shape.dims[COLUMN];
	product->is_padded = is_padded;
}

/*
 * Adds two sets of axes. Those that go over x's windows, one for each position in y, are added to
 * `windows`. Those that go over the elements of a window are added to `elements`.
 */
static void add_windows(struct product *product, const struct window *window, const struct view *x,
			struct grid *windows, const struct view *y, int y_operand,
			struct grid *elements, const struct view *weight, int weight_operand)
{
	bool channels_are_last = llabs(x->strides[CHANNEL]) < llabs(x->strides[COLUMN]);
	struct grid_axis channels = { weight->shape.dims[CHANNEL], { [A] = x->strides[CHANNEL] } };
	struct grid_axis batch = { y->shape.dims[BATCH], { [A] = x->strides[BATCH] } };

	channels.strides[weight_operand] = weight->strides[CHANNEL];
	batch.strides[y_operand] = y->strides[BATCH];
	if (channels_are_last)
		grid_add(elements, &channels);
	for (int side = 1; side >= 0; side--) {
		add_side(windows, y->shape.dims[ROW + side], x, side, window->stride[side],
			 y_operand, y->strides[ROW + side]);
		add_side(elements, window->kernel[side], x, side, window->dilation[side],
			 weight_operand, weight->strides[ROW + side]);
	}
	if (!channels_are_last)
		grid_add(elements, &channels);
	grid_add(windows, &batch);
	start_at(product, x, (int64_t[]){ -window->padding[0], -window->padding[1] },
		 window->padding[0] || window->padding[1]);
}

static lt_status forward(struct job *job, const struct command *command)
{
	const struct view *x = command->in[0], *weight = command->in[1], *y = command->out[0];
	const struct view *bias = command->input_count > 2 ? command->in[2] : NULL;
	int64_t outputs = y->shape.dims[CHANNEL] / command->conv.groups;
	int64_t bias_stride = bias ? bias->strides[0] : 0;
	struct product product;

	product_start(&product, x, weight, bias, y);
	add_windows(&product, &command->conv.window, x, &product.rows, y, TARGET, &product.depth,
		    weight, B);
	ADD_AXIS(&product.columns, outputs, 0, weight->strides[0], bias_stride,
		 y->strides[CHANNEL]);
	ADD_AXIS(&product.batch, command->conv.groups,
		 weight->shape.dims[CHANNEL] * x->strides[CHANNEL], outputs * weight->strides[0],
		 outputs * bias_stride, outputs * y->strides[CHANNEL]);
	return product_run(job, &product);
}

static lt_status weight_grad(struct job *job, const struct command *command)
{
	const struct view *y = command->in[0], *x = command->in[1], *weight = command->out[0];
	int64_t outputs = y->shape.dims[CHANNEL] / command->conv.groups;
	struct product product;

	product_start(&product, x, y, NULL, weight);
	add_windows(&product, &command->conv.window, x, &product.depth, y, B, &product.rows, weight,
		    TARGET);
	ADD_AXIS(&product.columns, outputs, 0, y->strides[CHANNEL], 0, weight->strides[0]);
	ADD_AXIS(&product.batch, command->conv.groups,
		 weight->shape.dims[CHANNEL] * x->strides[CHANNEL], outputs * y->strides[CHANNEL],
		 0, outputs * weight->strides[0]);
	return product_run(job, &product);
}

/*
 * The gradient at the positions of x in one phase of the stride is a convolution of y with stride
 * 1.
 */
static lt_status input_grad_phase(struct job *job, const struct command *command,
				  const int64_t *phase)
{
	const struct window *window = &command->conv.window;
	const struct view *y = command->in[0];
	struct view weight = *command->in[1], x = *command->out[0];
	int64_t outputs = y->shape.dims[CHANNEL] / command->conv.groups, first[2], steps[2];
	int64_t inputs = weight.shape.dims[CHANNEL];
	struct product product;

	for (int side = 0; side < 2; side++) {
		struct sliding sliding = select_phase(&x, &weight, window, side, phase[side]);

		first[side] = sliding.origin;
		steps[side] = sliding.dilation;
	}
	product_start(&product, y, &weight, NULL, &x);
	start_at(&product, y, first, true);
	ADD_AXIS(&product.depth, outputs, y->strides[CHANNEL], weight.strides[0]);
	for (int side = 1; side >= 0; side--) {
		add_side(&product.rows, x.shape.dims[ROW + side], y, side, 1, TARGET,
			 x.strides[ROW + side]);
		add_side(&product.depth, weight.shape.dims[ROW + side], y, side, steps[side], B,
			 weight.strides[ROW + side]);
	}
	ADD_AXIS(&product.rows, x.shape.dims[BATCH], y->strides[BATCH], 0, 0, x.strides[BATCH]);
	ADD_AXIS(&product.columns, inputs, 0, weight.strides[CHANNEL], 0, x.strides[CHANNEL]);
	ADD_AXIS(&product.batch, command->conv.groups, outputs * y->strides[CHANNEL],
		 outputs * weight.strides[0], 0, inputs * x.strides[CHANNEL]);
	return product_run(job, &product);
}

static lt_status input_grad(struct job *job, const struct command *command)
{
	const int64_t *stride = command->conv.window.stride, *x = command->out[0]->shape.dims;

	for (int64_t row = 0; row < min64(stride[0], x[ROW]); row++)
		for (int64_t column = 0; column < min64(stride[1], x[COLUMN]); column++)
			TRY(input_grad_phase(job, command, (int64_t[]){ row, column }));
	return LT_OK;
}

lt_status gpu_conv(struct job *job, const struct command *command)
{
	static gpu_command *const passes[] = {
		[CONV_FORWARD] = forward,
		[CONV_INPUT_GRAD] = input_grad,
		[CONV_WEIGHT_GRAD] = weight_grad,
	};

	return passes[command->conv.pass](job, command);
}
