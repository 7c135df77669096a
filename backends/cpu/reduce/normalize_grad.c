/* SPDX-License-Identifier: MIT */
/*
 * The gradient of the normalize command. Each task sums the gradients of the weight and the bias
 * over its own rows. The tasks depend only on the shape, so the threads cannot change those sums.
 */
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"
#include "cpu/ukernels/reduce/normalize.h"

#define TASK_ELEMENTS 16384

/*
 * A task that sums for the weight takes enough rows to make its sums a small part of the work, and
 * few enough to keep their rounding errors small.
 */
#define MIN_SUMMED_ROWS 16
#define MAX_SUMMED_ROWS 256

enum { INPUT, GRAD, WEIGHT, INPUTS };

struct differentiating {
	struct normalized_gradients all; /* its sums are those of the first task */
	lt_dtype dtype;
	int64_t task_rows;
};

static void gradient_task(void *context, int64_t task, int worker)
{
	const struct differentiating *job = context;
	struct normalized_gradients lines = job->all;
	int64_t first = task * job->task_rows, size = dtypes[job->dtype].size;
	int64_t row_bytes = lines.length * size;

	lines.count = min64(job->task_rows, lines.count - first);
	lines.in += first * lines.in_stride * size;
	lines.grad += first * lines.grad_stride * size;
	lines.out += first * row_bytes;
	if (lines.weight_grad) {
		lines.weight_grad += 2 * task * row_bytes;
		lines.bias_grad = lines.weight_grad + row_bytes;
		memset(lines.weight_grad, 0, 2 * row_bytes);
	}
	normalize_kernels()->gradient[job->dtype](&lines);
}

/* Adds up the rows of `sums` [tasks, 2, length] whose middle index is `which`. */
static lt_status add_sums(const struct device *device, struct view sums, int which,
			  struct view total)
{
	struct program load = { .length = 1, .code = { { .op = OP_LOAD, .dtype = sums.dtype } } };

	view_narrow(&sums, 1, which, 1, 1);
	view_remove_axis(&sums, 1);
	view_insert_axis(&total, 0);
	return cpu_reduce(device, &(struct command){ COMMAND_REDUCE,
						     NULL,
						     1,
						     1,
						     { &sums },
						     { &total },
						     &load,
						     .fold = FOLD_SUM });
}

/* `in` holds the inputs, in the output's dtype and with dense rows. */
static lt_status differentiate(const struct device *device, const struct command *command,
			       const struct view *const *in, struct temporary *sums)
{
	const struct view *out = command->out[0];
	const int64_t rows = out->shape.dims[0], length = out->shape.dims[1];
	struct differentiating job = {
		{ command->normalize.norm, command->normalize.epsilon, rows, length,
		  view_data(in[INPUT]), view_data(in[GRAD]), in[INPUT]->strides[0],
		  in[GRAD]->strides[0], in[WEIGHT] ? view_data(in[WEIGHT]) : NULL, view_data(out) },
		out->dtype,
		ceil_div(TASK_ELEMENTS, length),
	};

	if (command->output_count > 1) {
		job.task_rows = min64(max64(job.task_rows, MIN_SUMMED_ROWS), MAX_SUMMED_ROWS);
		sums->view =
			(struct view){ .dtype = out->dtype,
				       .shape = LT_SHAPE(ceil_div(rows, job.task_rows), 2, length),
				       .strides = { 2 * length, length, 1 } };
		TRY(temporary_allocate(sums, device));
		job.all.weight_grad = view_data(&sums->view);
	}
	team_run(device->node, ceil_div(rows, job.task_rows), gradient_task, &job);
	for (int i = 1; i < command->output_count; i++)
		TRY(add_sums(device, sums->view, i - 1, *command->out[i]));
	return LT_OK;
}

lt_status cpu_normalize_grad(const struct device *device, const struct command *command)
{
	struct temporary copies[INPUTS] = { 0 }, sums = { 0 };
	const struct view *in[INPUTS] = { command->in[INPUT], command->in[GRAD],
					  command->input_count > WEIGHT ? command->in[WEIGHT] :
									  NULL };
	lt_dtype dtype = command->out[0]->dtype;
	lt_status status = LT_OK;

	for (int i = 0; i < INPUTS && in[i] && !status; i++) {
		if (in[i]->dtype == dtype && in[i]->strides[in[i]->shape.ndim - 1] == 1)
			continue;
		status = temporary_copy(&copies[i], device, in[i], dtype, (int[]){ 0, 1 });
		in[i] = &copies[i].view;
	}
	if (!status)
		status = differentiate(device, command, in, &sums);
	temporary_free(&sums, device);
	for (int i = 0; i < INPUTS; i++)
		temporary_free(&copies[i], device);
	return status;
}
