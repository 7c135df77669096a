/* SPDX-License-Identifier: MIT */
/* Default streams, which hand each command to their device at once. */
#include "stream/stream.h"

#include <stdlib.h>

#include "core/error.h"
#include "stream/mirror.h"

static _Thread_local lt_stream *current_stream;

lt_stream *lt_default_stream(const char *device)
{
	struct device *found = device_named("default_stream", device);

	return found ? &found->default_stream : NULL;
}

lt_stream *lt_current_stream(void)
{
	if (!current_stream) {
		const char *name = getenv("LT_DEVICE");
		struct device *device = device_named("LT_DEVICE", name && *name ? name : "cpu");

		current_stream = device ? &device->default_stream : NULL;
	}
	return current_stream;
}

struct device *current_device(void)
{
	lt_stream *stream = lt_current_stream();

	return stream ? stream->device : NULL;
}

lt_status lt_use_stream(lt_stream *stream)
{
	if (ABSENT("use_stream", stream))
		return failed();
	current_stream = stream;
	return LT_OK;
}

lt_status lt_use_device(const char *device)
{
	struct device *found = device_named("use_device", device);

	return found ? lt_use_stream(&found->default_stream) : failed();
}

const char *lt_stream_device(const lt_stream *stream)
{
	return ABSENT("stream_device", stream) ? NULL : stream->device->name;
}

lt_status device_synchronize(const char *op, const struct device *device)
{
	return own_memory_of(device) ? own_memory_of(device)->synchronize(op, device) : LT_OK;
}

lt_status lt_stream_synchronize(lt_stream *stream)
{
	const char *op = "stream_synchronize";

	return ABSENT(op, stream) ? failed() : device_synchronize(op, stream->device);
}

void *lt_stream_handle(const lt_stream *stream)
{
	if (ABSENT("stream_handle", stream))
		return NULL;
	if (!own_memory_of(stream->device))
		return fail_null(LT_ERR_DEVICE, "stream_handle: a stream of %s has none",
				 stream->device->name);
	return own_memory_of(stream->device)->stream_handle(stream->device);
}

static lt_status run_with_mirrors(const struct device *device, const struct command *command)
{
	for (int i = 0; i < command->input_count; i++)
		TRY(mirror_before_use(command->op, command->in[i]->storage));
	for (int i = 0; i < command->output_count; i++)
		TRY(mirror_before_use(command->op, command->out[i]->storage));
	TRY(device->backend->run[command->kind](device, command));
	for (int i = 0; i < command->output_count; i++)
		TRY(mirror_after_write(command->op, command->out[i]->storage));
	return LT_OK;
}

lt_status submit(const struct command *command)
{
	const struct device *device = command->out[0]->storage->device;

	for (int i = 0; i < command->output_count; i++)
		atomic_fetch_add_explicit(&command->out[i]->storage->writes, 1,
					  memory_order_relaxed);
	if (is_fake(device) || !view_numel(command->out[0]))
		return LT_OK;
	if (own_memory_of(device))
		return run_with_mirrors(device, command);
	return device->backend->run[command->kind](device, command);
}
