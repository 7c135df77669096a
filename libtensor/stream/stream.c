/* SPDX-License-Identifier: MIT */
/* Default streams, and each thread's current one. */
#include "stream/stream.h"

#include <stdlib.h>

#include "core/error.h"
#include "stream/open.h"

_Thread_local lt_stream *current_stream;

lt_stream *lt_default_stream(const char *device)
{
	struct device *found = device_named("default_stream", device);

	return found ? &found->default_stream : NULL;
}

lt_stream *lt_current_stream(void)
{
	if (!current_stream) {
		const char *name = getenv("LT_DEVICE");
		struct device *device =
			WITH_ARG_NAMES("", device_named("LT_DEVICE", name && *name ? name : "cpu"));

		current_stream = device ? &device->default_stream : NULL;
	}
	return current_stream;
}

struct device *current_device(void)
{
	lt_stream *stream = lt_current_stream();

	return stream ? stream->device : NULL;
}

lt_stream *swap_current_stream(lt_stream *stream)
{
	lt_stream *old = current_stream;

	current_stream = stream;
	return old;
}

void forget_current_stream(const lt_stream *stream)
{
	if (current_stream == stream)
		current_stream = &stream->device->default_stream;
}

lt_status lt_use_stream(lt_stream *stream)
{
	if (INVALID_ARG("use_stream", stream))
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
	return INVALID_ARG("stream_device", stream) ? NULL : stream->device->name;
}

void *lt_stream_handle(const lt_stream *stream)
{
	if (INVALID_ARG("stream_handle", stream))
		return NULL;
	if (!device_memory_of(stream->device) || !device_memory_of(stream->device)->stream_handle)
		return fail_null(LT_ERR_DEVICE, "stream_handle",
				 "a stream of %s has no native handle", stream->device->name);
	return device_memory_of(stream->device)->stream_handle(stream->device);
}
