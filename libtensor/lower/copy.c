/* SPDX-License-Identifier: MIT */
/* Copies to and from GPUs. Only dense bytes cross; the GPU rearranges and converts. */
#include "lower/copy.h"

#include <string.h>

#include "lower/map.h"
#include "stream/allocate.h"
#include "stream/completion.h"
#include "stream/notes.h"
#include "stream/open.h"
#include "stream/recorder.h"
#include "stream/stream.h"
#include "stream/submit.h"

/*
 * In a capture, the bytes go to storage of their own, which each run copies to `target`. A run may
 * then write to `target` without losing them.
 */
static lt_status capture_bytes(const char *op, const struct view *target, const void *data)
{
	struct view kept = *target;
	lt_status status;

	kept.storage = device_allocate_now(target->storage->device, view_bytes(target));
	if (!kept.storage)
		return failed();
	status = fill_with_bytes(op, &kept, data) ?: copy_view(op, target, &kept);
	storage_release(kept.storage);
	return status;
}

lt_status fill_with_bytes(const char *op, const struct view *target, const void *data)
{
	const struct device *device = target->storage->device;

	if (is_fake(device) || !view_numel(target))
		return LT_OK;
	if (stream_notes(target->storage)->is_captured)
		return capture_bytes(op, target, data);
	if (device_memory_of(device))
		return device_memory_of(device)->upload(op, device, view_data(target), data,
							view_bytes(target));
	memcpy(view_data(target), data, view_bytes(target));
	return LT_OK;
}

/* Copies between dense views with the same strides, of which one is on the host. */
static lt_status move_bytes(const char *op, const struct view *target, const struct view *source)
{
	const struct command command = { COMMAND_TRANSFER, op, 1, 1, { source }, { target } };
	const struct view *host = device_memory_of(target->storage->device) ? source : target;

	/*
	 * This registers pinned memory with the driver. If the driver refuses, it copies through
	 * its own staging memory, which is only slower.
	 */
	is_pinned_for(host->storage, command_device(&command));
	return submit(&command);
}

static bool lie_alike(const struct view *a, const struct view *b)
{
	struct view moved = *b;

	moved.storage = a->storage;
	moved.offset = a->offset;
	return a->dtype == b->dtype && views_coincide(a, &moved) && view_is_dense(a);
}

static bool converts_on_host(const struct device *gpu, const struct view *a, const struct view *b)
{
	return (a->dtype == LT_F64) != (b->dtype == LT_F64) && !computes_f64(gpu);
}

/* Copies by way of `stage`. This function and the next two leave their temporaries in the scope. */
static lt_status through(const char *op, const struct view *target, const struct view *source,
			 const lt_tensor *stage)
{
	if (!stage)
		return failed();
	TRY(copy_view(op, stage->view, source));
	return copy_view(op, target, stage->view);
}

static lt_status upload(const char *op, const struct view *target, const struct view *source)
{
	if (lie_alike(target, source))
		return move_bytes(op, target, source);
	if (converts_on_host(target->storage->device, target, source))
		return through(op, target, source,
			       new_result_like(source->storage->device, source, target->dtype));
	return through(op, target, source,
		       new_result_like((view_is_dense(source) ? target : source)->storage->device,
				       source, source->dtype));
}

static lt_status download(const char *op, const struct view *target, const struct view *source)
{
	const struct view *layout = shape_equal(&target->shape, &source->shape) ? target : source;
	struct device *gpu = source->storage->device;
	lt_dtype dtype = (converts_on_host(gpu, target, source) ? source : target)->dtype;
	lt_tensor *arrived;

	/* A bool passes through a map, which turns any true byte into 1. */
	if (!lie_alike(source, layout) || source->dtype != dtype || source->dtype == LT_BOOL) {
		lt_tensor *ready = copy_into(op, new_result_like(gpu, layout, dtype), source);

		if (!ready)
			return failed();
		source = ready->view;
	}
	if (lie_alike(target, source) && !device_memory_of(target->storage->device))
		return move_bytes(op, target, source);
	arrived = new_result_like(host_for(target->storage->device), source, source->dtype);
	if (!arrived)
		return failed();
	TRY(move_bytes(op, arrived->view, source));
	return copy_view(op, target, arrived->view);
}

/*
 * Returns true if the calling thread itself will wait for the GPU, rather than a stream's thread or
 * a graph's run.
 */
static bool caller_waits(const struct view *target, const struct view *source)
{
	return device_memory_of(source->storage->device) && !thread_recorder &&
	       (!queued_stream_for(NULL) || is_borrowed(target->storage));
}

static lt_status transfer(const char *op, const struct view *target, const struct view *source)
{
	struct view distinct = *source;
	lt_status status;
	lt_scope scope;

	if (!view_numel(target))
		return LT_OK;
	if (caller_waits(target, source))
		TRY(interruptibly_await_gpu(op, source->storage->device));
	/* Elements that the broadcast repeats are transferred only once. */
	view_broadcast(&distinct, &target->shape);
	view_unbroadcast(&distinct, ALL_AXES);
	scope = op_scope_open(op);
	status = (device_memory_of(source->storage->device) ? download : upload)(op, target,
										 &distinct);
	lt_scope_close(scope);
	return status;
}

lt_status copy_view(const char *op, const struct view *target, const struct view *source)
{
	const struct device *to = target->storage->device, *from = source->storage->device;

	if (is_fake(to))
		return map_copy(op, target, source);
	TRY(check_has_values(op, source));
	if (to != from && from && (device_memory_of(to) || device_memory_of(from)))
		return transfer(op, target, source);
	return map_copy(op, target, source);
}
