/* SPDX-License-Identifier: MIT */
/*
 * Scans take three steps: total each short run, scan the totals, and scan each run from its carry.
 */
#include "core/error.h"
#include "gpu/commands/commands.h"

#define RUN 16

static lt_status launch(struct job *job, const struct command *command,
			const struct operands *operands, const struct grid *runs,
			const struct view *totals)
{
	const struct view *out = command->out[0];
	struct kernel kernel;

	kernel_start(&kernel, scan_template, operands->count);
	kernel_set_program(&kernel, command->program, command->input_count, 1);
	kernel_set(&kernel, "FOLD", command->scan.fold);
	kernel_set(&kernel, "RUN", RUN);
	kernel_set_dtype(&kernel, "T", out->dtype);
	kernel_push(&kernel, operands->starts, operands->count);
	PUSH(&kernel, totals->storage ? view_address(totals) : 0,
	     totals->strides[command->scan.axis], out->shape.dims[command->scan.axis]);
	kernel_push_steps(&kernel, operands, command->scan.axis, RUN);
	return kernel_launch_grid(job, &kernel, runs, 4);
}

lt_status gpu_scan(struct job *job, const struct command *command)
{
	const struct view *out = command->out[0];
	const struct program load = { 1, .code = { { OP_LOAD, out->dtype } } };
	struct view totals = { .dtype = out->dtype, .shape = out->shape };
	int axis = command->scan.axis, target = command->input_count + 1, order[LT_MAX_RANK];
	struct operands operands, by_run;
	struct grid runs;

	operands_of_program(&operands, command, &out->shape);
	operands_add(&operands, out);
	operands_add(&operands, NULL)[axis] = 1;
	by_run = operands;
	for (int i = 0; i < operands.count; i++)
		by_run.strides[i][axis] *= RUN;
	totals.shape.dims[axis] = ceil_div(out->shape.dims[axis], RUN);
	view_axis_order(out, order);
	grid_of(&runs, &by_run, &totals.shape, ALL_AXES, order);

	if (totals.shape.dims[axis] > 1) {
		TRY(job_scratch(job, &totals, order));
		by_run = operands;
		by_run.starts[target] = 0;
		TRY(launch(job, command, &by_run, &runs, &totals));
		TRY(gpu_scan(job, &(struct command){ COMMAND_SCAN,
						     job->op,
						     1,
						     1,
						     { &totals },
						     { &totals },
						     &load,
						     .scan = command->scan }));
	}
	return launch(job, command, &operands, &runs, &totals);
}
