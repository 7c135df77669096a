/* SPDX-License-Identifier: MIT */
/* Matmul, through the driver's library if that accepts it, and otherwise through product.c. */
#include "core/error.h"
#include "gpu/commands/commands.h"
#include "gpu/commands/product.h"

lt_status gpu_matmul(struct job *job, const struct command *command)
{
	static const struct view absent;
	const struct view *a = command->in[0], *b = command->in[1], *out = command->out[0];
	const struct view *addend = command->input_count > 2 ? command->in[2] : &absent;
	int row = out->shape.ndim - 2, column = row + 1;
	struct product product;
	bool is_done = false;

	if (job->gpu->driver->matmul)
		TRY(job->gpu->driver->matmul(job, command, &is_done));
	if (is_done)
		return LT_OK;
	product_start(&product, a, b, addend->storage ? addend : NULL, out);
	for (int i = row - 1; i >= 0; i--)
		ADD_AXIS(&product.batch, out->shape.dims[i], a->strides[i], b->strides[i],
			 addend->strides[i], out->strides[i]);
	ADD_AXIS(&product.rows, out->shape.dims[row], a->strides[row], 0, addend->strides[row],
		 out->strides[row]);
	ADD_AXIS(&product.columns, out->shape.dims[column], 0, b->strides[column],
		 addend->strides[column], out->strides[column]);
	ADD_AXIS(&product.depth, a->shape.dims[column], a->strides[column], b->strides[row]);
	return product_run(job, &product);
}
