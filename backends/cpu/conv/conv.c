/* SPDX-License-Identifier: MIT */
/* The convolution command: each pass, put in the form of a correlation. */
#include "core/error.h"
#include "cpu/conv/correlate.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/depthwise_forms.h"
#include "cpu/conv/phases.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/temporary.h"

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

static lt_status forward(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->out[0], *command->in[0],
				   filters_of(command->in[1], command->conv.groups) };
	struct temporary bias = { 0 };
	struct epilogue prepared;
	lt_status status;

	forward_sliding(job.sliding, &command->conv.window, &job.out);
	/*
	 * The epilogue can run block by block only if the method makes whole pixels of the output.
	 */
	if ((command->conv.groups == 1 || is_depthwise(&job.filters)) && !runs_suit(&job))
		job.epilogue = epilogue_of(&prepared, command, 1);
	status = take_bias(&job, &bias, device, command) ?: correlate(device, &job);
	temporary_free(&bias, device);
	return status ?: epilogue_finish(device, command, job.epilogue);
}

static lt_status input_grad(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->out[0], *command->in[0],
				   filters_of(command->in[1], command->conv.groups) };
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

lt_status cpu_conv(const struct device *device, const struct command *command)
{
	static command_runner *const passes[] = {
		[CONV_FORWARD] = forward,
		[CONV_INPUT_GRAD] = input_grad,
		[CONV_WEIGHT_GRAD] = weight_grad,
	};
	lt_dtype dtype = command->out[0]->dtype;
	command_runner *pass = passes[command->conv.pass];

	if (dtype != compute_dtype(dtype))
		return run_widened(device, command, compute_dtype(dtype), pass) ?:
			       epilogue_finish(device, command, NULL);
	return pass(device, command);
}
