/* SPDX-License-Identifier: MIT */
/* Convolution as an implicit matrix product, in which A is always the image. */
#include <stdlib.h>

#include "command/sliding.h"
#include "core/error.h"
#include "gpu/commands/commands.h"
#include "gpu/commands/product.h"

enum { BATCH, CHANNEL, PLANE, ROW, COLUMN };

/*
 * Multiplies with wrapping. A stride that leads only into the padding may overflow, but no kernel
 * reads through it.
 */
static int64_t times(int64_t a, int64_t b)
{
	return (int64_t)((uint64_t)a * (uint64_t)b);
}

/*
 * Adds an axis that moves `step` positions along one side of the image (0 for planes, 1 for rows,
 * 2 for columns), and `stride` elements in operand `other`.
 */
static void add_side(struct grid *grid, int64_t extent, const struct view *image, int side,
		     int64_t step, int other, int64_t stride)
{
	struct grid_axis axis = { extent, { [A] = times(step, image->strides[PLANE + side]) } };

	axis.strides[Z + side] = step;
	axis.strides[other] = stride;
	grid_add(grid, &axis);
}

/*
 * Makes the product's first term read the first tap of the first window. The kernel checks the
 * bounds of the first side along which the windows leave the image, and of all later sides.
 */
static void start_at(struct product *product, const struct view *image,
		     const struct sliding *sliding)
{
	for (int side = WINDOW_AXES - 1; side >= 0; side--) {
		int64_t origin = sliding[side].origin, extent = image->shape.dims[PLANE + side];

		product->starts[Z + side] = origin;
		product->starts[A] = (int64_t)((uint64_t)product->starts[A] +
					       times(origin, times(image->strides[PLANE + side],
								   dtypes[image->dtype].size)));
		product->extents[side] = extent;
		if (leaves_image(&sliding[side], extent))
			product->padded_sides = WINDOW_AXES - side;
	}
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
	struct sliding sliding[WINDOW_AXES];

	channels.strides[weight_operand] = weight->strides[CHANNEL];
	batch.strides[y_operand] = y->strides[BATCH];
	if (channels_are_last)
		grid_add(elements, &channels);
	for (int side = WINDOW_AXES - 1; side >= 0; side--) {
		add_side(windows, y->shape.dims[PLANE + side], x, side, window->stride[side],
			 y_operand, y->strides[PLANE + side]);
		add_side(elements, window->kernel[side], x, side, window->dilation[side],
			 weight_operand, weight->strides[PLANE + side]);
	}
	if (!channels_are_last)
		grid_add(elements, &channels);
	grid_add(windows, &batch);
	forward_sliding(sliding, window, y);
	start_at(product, x, sliding);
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
	const struct view *bias = command->input_count > 2 ? command->in[2] : NULL;
	struct view weight = *command->in[1], x = *command->out[0];
	int64_t outputs = y->shape.dims[CHANNEL] / command->conv.groups;
	int64_t inputs = weight.shape.dims[CHANNEL], bias_stride = bias ? bias->strides[0] : 0;
	struct sliding sliding[WINDOW_AXES];
	struct product product;

	for (int side = 0; side < WINDOW_AXES; side++)
		sliding[side] = select_phase(&x, &weight, window, side, phase[side]);
	product_start(&product, y, &weight, bias, &x);
	start_at(&product, y, sliding);
	ADD_AXIS(&product.depth, outputs, y->strides[CHANNEL], weight.strides[0]);
	for (int side = WINDOW_AXES - 1; side >= 0; side--) {
		add_side(&product.rows, x.shape.dims[PLANE + side], y, side, 1, TARGET,
			 x.strides[PLANE + side]);
		add_side(&product.depth, weight.shape.dims[PLANE + side], y, side,
			 sliding[side].dilation, B, weight.strides[PLANE + side]);
	}
	ADD_AXIS(&product.rows, x.shape.dims[BATCH], y->strides[BATCH], 0, 0, x.strides[BATCH]);
	ADD_AXIS(&product.columns, inputs, 0, weight.strides[CHANNEL], bias_stride,
		 x.strides[CHANNEL]);
	ADD_AXIS(&product.batch, command->conv.groups, outputs * y->strides[CHANNEL],
		 outputs * weight.strides[0], inputs * bias_stride, inputs * x.strides[CHANNEL]);
	return product_run(job, &product);
}

static lt_status input_grad(struct job *job, const struct command *command)
{
	int64_t phase[WINDOW_AXES] = { 0 };

	do
		TRY(input_grad_phase(job, command, phase));
	while (next_phase(phase, command->out[0], &command->conv.window));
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
