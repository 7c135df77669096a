/* SPDX-License-Identifier: MIT */
/*
 * The gradients of softmax and the norms. Each task sums the gradients of the weight and the bias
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

/* Makes room for each task's sums for the weight and the bias, as [tasks, 2, length]. */
static lt_status allocate_sums(struct temporary *sums, const struct device *device,
			       const struct view *weight_grad, int64_t tasks)
{
	int64_t length = view_numel(weight_grad);

	sums->view = (struct view){ .dtype = weight_grad->dtype,
				    .shape = LT_SHAPE(tasks, 2, length),
				    .strides = { 2 * length, length, 1 } };
	return temporary_allocate(sums, device);
}

/* Adds up the tasks' sums, into the command's outputs for the weight and the bias. */
static lt_status add_sums(const struct device *device, const struct command *command,
			  const struct view *sums)
{
	struct program load = { .length = 1, .code = { { .op = OP_LOAD, .dtype = sums->dtype } } };

	for (int i = 1; i < command->output_count; i++) {
		struct view rows = *sums, total = *command->out[i];

		view_narrow(&rows, 1, i - 1, 1, 1);
		view_remove_axis(&rows, 1);
		view_reshape(&total, &LT_SHAPE(1, view_numel(&total)));
		TRY(cpu_reduce(device, &(struct command){ COMMAND_REDUCE,
							  command->op,
							  1,
							  1,
							  { &rows },
							  { &total },
							  &load,
							  .fold = FOLD_SUM }));
	}
	return LT_OK;
}

static int64_t summed_rows(int64_t length)
{
	return min64(max64(ceil_div(TASK_ELEMENTS, length), MIN_SUMMED_ROWS), MAX_SUMMED_ROWS);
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
		job.task_rows = summed_rows(length);
		TRY(allocate_sums(sums, device, command->out[1], ceil_div(rows, job.task_rows)));
		job.all.weight_grad = view_data(&sums->view);
	}
	team_run(device->node, ceil_div(rows, job.task_rows), gradient_task, &job);
	return add_sums(device, command, &sums->view);
}

lt_status cpu_normalize_grad(const struct device *device, const struct command *command)
{
	struct temporary copies[INPUTS] = { 0 }, sums = { 0 };
	const struct view *in[INPUTS] = { command->in[INPUT], command->in[GRAD],
					  command->input_count > WEIGHT ? command->in[WEIGHT] :
									  NULL };
	lt_dtype dtype = command->out[0]->dtype;
	lt_status status = LT_OK;

	for (int i = 0; i < INPUTS && !status; i++) {
		if ((i == WEIGHT && !in[i]) ||
		    (in[i]->dtype == dtype && in[i]->strides[in[i]->shape.ndim - 1] == 1))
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

struct batch_job {
	struct batch_gradients all;
	lt_dtype dtype;
	int64_t channels, step; /* each task takes `step` channels, or that many rows */
	char *sums;		/* the tasks' sums, while those are being found */
};

static void skip_elements(struct batch_gradients *part, int64_t bytes)
{
	part->in += bytes;
	part->grad += bytes;
	part->out += bytes;
}

static void channels_task(void *context, int64_t task, int worker)
{
	const struct batch_job *job = context;
	const int size = dtypes[job->dtype].size;

	for (int64_t c = task * job->step; c < min64((task + 1) * job->step, job->channels); c++) {
		struct batch_gradients part = job->all;

		skip_elements(&part, c * part.length * size);
		part.mean += c * size;
		part.scale += c * size;
		part.gain += c * size;
		part.weight_grad += c * size;
		part.bias_grad += c * size;
		normalize_kernels()->channel_gradient[job->dtype](&part);
	}
}

static void columns_task(void *context, int64_t task, int worker)
{
	const struct batch_job *job = context;
	struct batch_gradients part = job->all;
	const int64_t row_bytes = part.length * dtypes[job->dtype].size;

	part.count = min64(job->step, part.count - task * job->step);
	skip_elements(&part, task * job->step * row_bytes);
	if (!job->sums) {
		normalize_kernels()->column_gradient[job->dtype](&part);
		return;
	}
	part.weight_grad = memset(job->sums + 2 * task * row_bytes, 0, 2 * row_bytes);
	part.bias_grad = part.weight_grad + row_bytes;
	normalize_kernels()->column_sums[job->dtype](&part);
}

static lt_status by_columns(const struct device *device, const struct command *command,
			    struct batch_job *job)
{
	struct temporary sums = { 0 };
	int64_t tasks;
	lt_status status;

	job->all.length = job->channels;
	job->step = summed_rows(job->channels);
	tasks = ceil_div(job->all.count, job->step);
	TRY(allocate_sums(&sums, device, command->out[1], tasks));
	job->sums = view_data(&sums.view);
	team_run(device->node, tasks, columns_task, job);
	status = add_sums(device, command, &sums.view);
	temporary_free(&sums, device);
	job->sums = NULL;
	if (!status)
		team_run(device->node, tasks, columns_task, job);
	return status;
}

/*
 * Where each channel has long runs, one task takes it through both passes while it is in the cache.
 */
lt_status cpu_batch_norm_grad(const struct device *device, const struct command *command)
{
	const struct view *const *in = command->in, *const *out = command->out;
	const int64_t outer = in[0]->shape.dims[0], channels = in[0]->shape.dims[1];
	const int64_t inner = in[0]->shape.dims[2];
	struct batch_job job = {
		{ outer, inner, channels * inner, outer * inner, view_data(in[0]), view_data(in[1]),
		  view_data(out[0]), view_data(in[2]), view_data(in[3]), view_data(in[4]),
		  view_data(out[1]), view_data(out[2]) },
		out[0]->dtype,
		channels,
		ceil_div(TASK_ELEMENTS, outer * inner),
	};

	if (inner == 1)
		return by_columns(device, command, &job);
	team_run(device->node, ceil_div(channels, job.step), channels_task, &job);
	return LT_OK;
}
