/* SPDX-License-Identifier: MIT */
/* The convolution command: each pass, put in the form of a correlation. */
#include "command/conv.h"
#include "core/error.h"
#include "cpu/conv/conv_integers.h"
#include "cpu/conv/correlate.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/depthwise_forms.h"
#include "cpu/conv/phases.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/temporary.h"
#include "cpu/ukernels/gemm/gemm.h"

/* On an image of this many pixels, Winograd's method repays widening and transforming filters. */
enum { MANY_PIXELS = 144 };

/* Views a weight [g * o, c, kd, kh, kw] as filters. */
static struct view filters_of(const struct view *weight, int64_t groups)
{
	struct view filters = *weight;

	split_groups(&filters, 0, groups);
	PERMUTE(&filters, 0, 2, 3, 4, 5, 1);
	return filters;
}

/* Gives the job the command's bias, if it has one. The caller frees `copy`, even on failure. */
static lt_status take_bias(struct correlation *job, struct temporary *copy,
			   const struct device *device, const struct command *command)
{
	if (command->input_count <= 2)
		return LT_OK;
	job->bias = *command->in[2];
	if (job->bias.strides[0] == 1)
		return LT_OK;
	TRY(temporary_copy(copy, device, &job->bias, job->bias.dtype, (const int[]){ 0 }));
	job->bias = copy->view;
	return LT_OK;
}

/* Returns the other operands of a convolution of floats, or NULL unless it is typed. */
static const struct typed_operands *typed_floats(struct typed_operands *typed,
						 const struct command *command)
{
	lt_dtype dtype = command->in[CONV_FILTERS]->dtype;

	if (!command->conv.is_typed)
		return NULL;
	*typed = is_float(dtype) ? (struct typed_operands){ plain_encoding(dtype) } :
				   (struct typed_operands){ dtype == LT_I8 ? ENCODING_affine_i8 :
									     ENCODING_affine_u8,
							    command->in[CONV_SCALE],
							    command->in[CONV_FILTER_ZERO_POINT] };
	return typed;
}

static lt_status forward(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->out[0], *command->in[0],
				   filters_of(command->in[1], command->conv.groups) };
	bool has_floats = is_float(job.out.dtype);
	struct temporary bias = { 0 };
	struct typed_operands typed;
	struct epilogue prepared;
	lt_status status;

	forward_sliding(job.sliding, &command->conv.window, &job.out);
	if (command->conv.is_packed)
		job.panel_width = has_floats ? cpu_filter_panel_width() : PACKED_ROWS;
	job.typed = has_floats ? typed_floats(&typed, command) : NULL;
	/*
	 * The epilogue can run block by block only if the method makes whole pixels of the output.
	 */
	if ((command->conv.groups == 1 || depthwise_suits(&job.filters)) && !runs_suit(&job))
		job.epilogue = epilogue_of(&prepared, command, 1);
	status = take_bias(&job, &bias, device, command);
	if (!status)
		status = has_floats ? correlate(device, &job) :
				      correlate_integers(device, job, command);
	temporary_free(&bias, device);
	return status ?: epilogue_finish(device, command, job.epilogue);
}

static lt_status input_grad(const struct device *device, const struct command *command)
{
	struct typed_operands typed;
	struct correlation job = { *command->out[0], *command->in[0],
				   filters_of(command->in[1], command->conv.groups),
				   .typed = typed_floats(&typed, command) };
	struct temporary bias = { 0 };
	lt_status status;

	view_swap_axes(&job.filters, FILTER_INPUTS, FILTER_OUTPUTS);
	status = take_bias(&job, &bias, device, command) ?:
			 correlate_transposed(device, job, command->conv.window);
	temporary_free(&bias, device);
	return status;
}

static lt_status weight_grad(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->in[0], *command->in[1],
				   filters_of(command->out[0], command->conv.groups) };

	forward_sliding(job.sliding, &command->conv.window, &job.out);
	return correlation_filter_grad(device, &job);
}

/* The image here may lack the axes that a command's has. */
static bool suits_winograd(const struct command *command)
{
	const lt_shape *image = &command->in[CONV_IMAGE]->shape;
	const struct window *window = &command->conv.window;

	for (int side = 1; side < WINDOW_AXES; side++)
		if (window->kernel[side] != 3 || window->stride[side] != 1 ||
		    window->dilation[side] != 1)
			return false;
	return command->conv.pass == CONV_FORWARD && command->conv.groups == 1 &&
	       image->dims[image->ndim - 2] * image->dims[image->ndim - 1] >= MANY_PIXELS;
}

/* Filters are better widened if they are small, or can then take a much faster method. */
bool cpu_supports_typed_conv(const struct command *command)
{
	const struct view *filters = command->in[CONV_FILTERS];

	return !is_float(command->in[CONV_IMAGE]->dtype) ||
	       (view_numel(filters) > MAX_WIDENED_FILTERS && filters->shape.dims[1] > 1 &&
		!suits_winograd(command));
}

int cpu_filter_panel_width(void)
{
	return gemm_kernel_for(LT_F32)->tile_columns;
}

static lt_status run_pass(const struct device *device, const struct command *command)
{
	static command_runner *const passes[] = {
		[CONV_FORWARD] = forward,
		[CONV_INPUT_GRAD] = input_grad,
		[CONV_WEIGHT_GRAD] = weight_grad,
	};
	lt_dtype dtype = command->out[0]->dtype;
	command_runner *pass = passes[command->conv.pass];

	if (!command->conv.is_typed && dtype != compute_dtype(dtype))
		return run_widened(device, command, compute_dtype(dtype), pass) ?:
			       epilogue_finish(device, command, NULL);
	return pass(device, command);
}

/* The methods keep a fixed order for frozen filters, so others pose as a frozen temporary. */
lt_status cpu_conv(const struct device *device, const struct command *command)
{
	const struct storage *storage = command->in[CONV_FILTERS]->storage;
	struct temporary filters;
	struct command fixed;

	if (!command->conv.has_fixed_order || storage_is_frozen(storage))
		return run_pass(device, command);
	filters = (struct temporary){
		*command->in[CONV_FILTERS],
		{ .base = storage->base, .bytes = storage->bytes, .device = storage->device }
	};
	filters.view.storage = &filters.storage;
	storage_freeze(&filters.storage);
	fixed = *command;
	fixed.in[CONV_FILTERS] = &filters.view;
	return run_pass(device, &fixed);
}
