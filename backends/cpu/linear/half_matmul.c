/* SPDX-License-Identifier: MIT */
/* A matmul of f16 or bf16, as linear commands, which widen no operand as a whole. */
#include "cpu/linear/half_matmul.h"

#include "core/error.h"
#include "cpu/linear/alone.h"
#include "cpu/map/epilogue.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"

enum { LEFT, WEIGHT, BIAS, RESULT, OPERANDS };

/* With this many matrices for each thread, a thread takes whole matrices. */
enum { MATRICES_PER_THREAD = 4 };

struct batch {
	const struct device *device;
	const struct command *command;
	struct view views[OPERANDS]; /* The weight is b, transposed. */
	char *scratch;
	int64_t worker_bytes;
};

/* The command points at the views, so the struct must not move. */
struct product {
	struct command command;
	struct view views[OPERANDS];
};

bool suits_half_matmul(const struct command *command)
{
	const struct view *b = command->in[1], *addend = command->in[2];
	int depth = b->shape.ndim - 2;

	/* A smaller b would be mostly padding. */
	return (b->dtype == LT_F16 || b->dtype == LT_BF16) && b->shape.dims[depth] >= PACKED_ROWS &&
	       b->shape.dims[depth + 1] >= PACKED_ROWS &&
	       (command->input_count == 2 || !addend->strides[depth] ||
		addend->shape.dims[depth] == 1);
}

static void describe_product(struct product *product, const struct batch *batch, int64_t matrix)
{
	const struct command *matmul = batch->command;
	struct view *views = product->views;
	bool has_bias = matmul->input_count > 2;

	for (int i = 0; i < OPERANDS; i++) {
		int64_t rest = matrix;

		views[i] = batch->views[i];
		for (int axis = views[i].shape.ndim - 3; axis >= 0; axis--) {
			int64_t extent = views[i].shape.dims[axis];

			view_narrow(&views[i], axis, rest % extent, 1, 1);
			rest /= extent;
			view_remove_axis(&views[i], axis);
		}
	}
	view_remove_axis(&views[BIAS], 0);
	product->command = (struct command){
		COMMAND_LINEAR,
		matmul->op,
		matmul->input_count,
		1,
		{ &views[LEFT], &views[WEIGHT], &views[BIAS] },
		{ &views[RESULT] },
		.linear = { plain_encoding(views[WEIGHT].dtype), .has_bias = has_bias },
	};
}

static void multiply_matrix(void *context, int64_t matrix, int worker)
{
	const struct batch *batch = context;
	struct product product;

	describe_product(&product, batch, matrix);
	linear_alone(batch->device, &product.command,
		     batch->scratch + worker * batch->worker_bytes);
}

static lt_status multiply_batch(struct batch *batch)
{
	const struct device *device = batch->device;
	const lt_shape *shape = &batch->views[RESULT].shape;
	int64_t count =
		shape_numel(shape) / shape->dims[shape->ndim - 2] / shape->dims[shape->ndim - 1];
	int64_t threads = team_size(device->node);
	struct product product;

	describe_product(&product, batch, 0);
	if (shape->ndim == 2) {
		product.command.epilogue = batch->command->epilogue;
		return cpu_linear(device, &product.command);
	}
	if (count < MATRICES_PER_THREAD * threads) {
		for (int64_t matrix = 0; matrix < count; matrix++) {
			describe_product(&product, batch, matrix);
			TRY(cpu_linear(device, &product.command));
		}
	} else {
		batch->worker_bytes = linear_alone_bytes(device, &product.command);
		batch->scratch = pool_allocate(device->pool, threads * batch->worker_bytes);
		if (!batch->scratch)
			return failed();
		team_run(device->node, count, multiply_matrix, batch);
		pool_free(device->pool, batch->scratch, threads * batch->worker_bytes);
	}
	return epilogue_finish(device, batch->command, NULL);
}

lt_status half_matmul(const struct device *device, const struct command *command)
{
	struct batch batch = { device,
			       command,
			       { *command->in[0], *command->in[1],
				 command->input_count > 2 ? *command->in[2] : *command->out[0],
				 *command->out[0] } };
	struct temporary copies[RESULT] = { 0 };
	int last = command->out[0]->shape.ndim - 1, row_major[LT_MAX_RANK];
	lt_status status = LT_OK;

	for (int axis = 0; axis <= last; axis++)
		row_major[axis] = axis;
	view_swap_axes(&batch.views[WEIGHT], last - 1, last);
	for (int i = 0; i < command->input_count && !status; i++) {
		struct view *view = &batch.views[i];

		if (view->strides[last] == 1 || (i == WEIGHT && view->strides[last - 1] == 1))
			continue;
		status = temporary_copy(&copies[i], device, view, view->dtype, row_major);
		*view = copies[i].view;
	}
	status = status ?: multiply_batch(&batch);
	for (int i = 0; i < command->input_count; i++)
		temporary_free(&copies[i], device);
	return status;
}
