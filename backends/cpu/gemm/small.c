/* SPDX-License-Identifier: MIT */
/* A matmul whose matrices are so small that planning and packing would cost more than the sums. */
#include "cpu/gemm/small.h"

#include "cpu/gemm/gemm_plan.h"
#include "cpu/runtime/team.h"

enum {
	/* These count multiply-adds of vectors: at most in a matrix, and at least in a task. */
	MAX_STEPS = 512,
	TASK_STEPS = 1 << 14,
	/*
	 * A narrow and shallow product, such as a rotation of many points, would leave most of a
	 * packed tile empty. So it may have more steps.
	 */
	NARROW_COLUMNS = 4,
	SHALLOW_DEPTH = 16,
	MAX_NARROW_STEPS = 1 << 16,
	/* A matrix has this many steps' worth of other costs. */
	MATRIX_STEPS = 16,
	/* The kernel takes this many matrices at a time. */
	RUN = 32,
};

enum { A, B, C, ADDEND, OPERANDS };

struct job {
	const struct gemm_kernel *kernel;
	struct gemm_batch batch; /* without its matrices */
	char *data[OPERANDS];
	struct axes matrices[OPERANDS];
	int64_t task_matrices;
};

static void multiply_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	struct gemm_batch batch = job->batch;
	struct gemm_rows *operands[] = { &batch.a, &batch.b, &batch.c, &batch.addend };
	int64_t first = task * job->task_matrices, offsets[OPERANDS][RUN];
	int64_t end = min64(first + job->task_matrices, job->matrices[C].count);

	for (; first < end; first += RUN) {
		batch.count = min64(RUN, end - first);
		for (int i = 0; i < ADDEND + !!job->data[ADDEND]; i++) {
			axes_offsets(&job->matrices[i], first, batch.count, offsets[i]);
			*operands[i] = (struct gemm_rows){ job->data[i], offsets[i] };
		}
		job->kernel->multiply_small(&batch);
	}
}

bool multiply_if_small(const struct device *device, const struct command *command)
{
	const struct view *a = command->in[0], *b = command->in[1], *c = command->out[0];
	const struct view *addend = command->input_count > 2 ? command->in[2] : NULL;
	const struct view *operands[] = { a, b, c, addend };
	const int row = c->shape.ndim - 2, column = row + 1;
	const int64_t rows = c->shape.dims[row], columns = c->shape.dims[column];
	const int64_t depth = a->shape.dims[column], size = dtypes[c->dtype].size;
	struct job job;
	int64_t steps, most = MAX_STEPS;

	job.kernel = gemm_kernel_for(c->dtype);
	if (columns > 1 && columns <= NARROW_COLUMNS && depth <= SHALLOW_DEPTH &&
	    b->strides[column] == 1)
		most = MAX_NARROW_STEPS;
	if (depth > FIXED_DEPTH_BLOCK || rows * columns > most * job.kernel->lanes ||
	    (addend && columns > 1 && addend->strides[column] != 1))
		return false;
	steps = rows * depth *
		(b->strides[column] == 1 ? ceil_div(columns, job.kernel->lanes) : columns);
	if (steps > most)
		return false;
	job.batch = (struct gemm_batch){ .rows = rows,
					 .columns = columns,
					 .depth = depth,
					 .a_row = a->strides[row] * size,
					 .a_step = a->strides[column] * size,
					 .b_step = b->strides[row] * size,
					 .b_column = b->strides[column] * size,
					 .addend_row = addend ? addend->strides[row] * size : 0 };
	for (int i = 0; i < OPERANDS; i++) {
		job.data[i] = operands[i] ? view_data(operands[i]) : NULL;
		if (operands[i])
			axes_of(&job.matrices[i], operands[i], 0, row);
	}
	job.task_matrices = ceil_div(TASK_STEPS, steps + MATRIX_STEPS);
	team_run(device->node, ceil_div(job.matrices[C].count, job.task_matrices), multiply_task,
		 &job);
	return true;
}
