/* SPDX-License-Identifier: MIT */
/* Tensors that last for one command. */
#include "cpu/runtime/temporary.h"

#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/runtime/commands.h"

lt_status temporary_allocate(struct temporary *temporary, const struct device *device)
{
	struct view *view = &temporary->view;
	int64_t low, high = 0;

	view->storage = &temporary->storage;
	view->offset = 0;
	temporary->storage = (struct storage){ .device = (struct device *)device };
	if (view_numel(view) && !view_span(view, &low, &high))
		return fail(LT_ERR_MEMORY, NULL, "scratch space of shape %s: out of memory",
			    SHAPE_TEXT(&view->shape));
	temporary->storage.bytes = (size_t)high + CACHE_LINE;
	temporary->storage.base = pool_allocate(device->pool, temporary->storage.bytes);
	if (!temporary->storage.base)
		return failed();
	memset(temporary->storage.base + high, 0, CACHE_LINE);
	return LT_OK;
}

void temporary_free(struct temporary *temporary, const struct device *device)
{
	if (temporary->storage.base)
		pool_free(device->pool, temporary->storage.base, temporary->storage.bytes);
}

lt_status temporary_copy(struct temporary *temporary, const struct device *device,
			 const struct view *from, lt_dtype dtype, const int *order)
{
	struct view distinct = *from;

	for (int i = 0; i < from->shape.ndim - 1; i++)
		if (!from->strides[order[i]] && from->shape.dims[order[i]])
			distinct.shape.dims[order[i]] = 1;
	temporary->view = (struct view){ .dtype = dtype, .shape = distinct.shape };
	view_set_dense(&temporary->view, order);
	TRY(temporary_allocate(temporary, device));
	if (view_numel(from))
		TRY(cpu_copy(device, &temporary->view, &distinct));
	view_broadcast(&temporary->view, &from->shape);
	if (storage_is_frozen(from->storage))
		storage_freeze(&temporary->storage);
	return LT_OK;
}

lt_status run_widened(const struct device *device, const struct command *command, lt_dtype dtype,
		      command_runner *run)
{
	struct temporary in[MAX_INPUTS] = { 0 }, out = { .view = *command->out[0] };
	struct command wide = *command;
	lt_status status;

	out.view.dtype = dtype;
	wide.out[0] = &out.view;
	wide.epilogue = NULL;
	status = temporary_allocate(&out, device);
	for (int i = 0; i < command->input_count && !status; i++) {
		int order[LT_MAX_RANK];

		view_axis_order(command->in[i], order);
		status = temporary_copy(&in[i], device, command->in[i], dtype, order);
		wide.in[i] = &in[i].view;
	}
	if (!status)
		status = run(device, &wide);
	if (!status)
		status = cpu_copy(device, command->out[0], &out.view);
	for (int i = 0; i < command->input_count; i++)
		temporary_free(&in[i], device);
	temporary_free(&out, device);
	return status;
}
