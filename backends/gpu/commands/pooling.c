/* SPDX-License-Identifier: MIT */
/* Pooling. The gradient of max pooling first finds each window's largest element again. */
#include <stdlib.h>

#include "core/error.h"
#include "gpu/commands/commands.h"

static int64_t windows_per_element(const struct window *window, int side)
{
	return (window->kernel[side] - 1) * window->dilation[side] / window->stride[side] + 1;
}

static lt_status launch(struct job *job, enum pool_pass pass, const struct window *window,
			const struct view *source, const struct view *winners,
			const struct view *out)
{
	bool is_grad = pass == POOL_MAX_GRAD || pass == POOL_SUM_GRAD;
	const int64_t *x = (is_grad ? out : source)->shape.dims;
	struct operands operands;
	struct kernel kernel;
	struct grid grid;
	double sources = 1;

	operands_of(&operands, (const struct view *[]){ source, winners, out }, 3);
	for (int side = 0; side < WINDOW_AXES; side++) {
		operands.strides[0][2 + side] = operands.strides[1][2 + side] = 0;
		operands_add(&operands, NULL)[2 + side] = 1;
	}
	grid_of(&grid, &operands, &out->shape, ALL_AXES, channels_last);

	kernel_start(&kernel, pooling_template, operands.count);
	kernel_set(&kernel, "PASS", pass);
	kernel_set_dtype(&kernel, "X", source->dtype);
	kernel_push(&kernel, operands.starts, operands.count);
	PUSH(&kernel, x[1], x[3], x[4]);
	kernel.max_index = (double)view_numel(source);
	kernel.iterations = 0;
	for (int i = 0; i < WINDOW_AXES; i++) {
		int64_t extent = source->shape.dims[2 + i];
		int64_t step = extent > 1 ? source->strides[2 + i] : 0;
		int64_t steps =
			min64(extent, is_grad ? windows_per_element(window, i) : window->kernel[i]);

		PUSH(&kernel, extent, step, window->kernel[i], window->padding[i]);
		kernel_push_divisor(&kernel, window->stride[i]);
		kernel_push_divisor(&kernel, window->dilation[i]);
		/*
		 * A side's loop takes one more step, to end, each time that the outer sides step.
		 */
		kernel.iterations += sources * (double)(steps + 1);
		sources *= (double)steps;
		kernel.max_index += (double)llabs(step) * (double)extent +
				    (double)(window->kernel[i] + 1) * (double)window->dilation[i] +
				    2 * (double)(window->padding[i] + window->stride[i]);
	}
	return kernel_launch_grid(job, &kernel, &grid, 4);
}

lt_status gpu_pool(struct job *job, const struct command *command)
{
	const struct window *window = &command->pool.window;
	struct view winners = { .dtype = LT_I64, .shape = command->in[0]->shape };

	if (command->pool.pass != POOL_MAX_GRAD)
		return launch(job, command->pool.pass, window, command->in[0], NULL,
			      command->out[0]);
	TRY(job_scratch(job, &winners, channels_last));
	TRY(launch(job, POOL_ARGMAX, window, command->in[1], NULL, &winners));
	return launch(job, POOL_MAX_GRAD, window, command->in[0], &winners, command->out[0]);
}
