/* SPDX-License-Identifier: MIT */
/* Where a new tensor goes. */
#include "placement/place.h"

#include "core/options.h"
#include "core/util.h"
#include "memory/buffer.h"
#include "stream/notes.h"
#include "stream/open.h"
#include "stream/queue.h"
#include "stream/recorder.h"
#include "stream/stream.h"

lt_status read_placement(const char *op, const lt_placement *given, struct device *fallback,
			 struct place *place)
{
	lt_placement options = { 0 };

	TRY(WITH_ARG_NAMES("place", READ_OPTIONS(op, &options, given)));
	*place = (struct place){ options.stream ? options.stream->device : NULL, options.stream };
	if (options.device) {
		struct device *named = device_named(op, options.device);

		if (!named)
			return failed();
		if (place->device && place->device != named)
			return fail(LT_ERR_DEVICE, op,
				    "the placement names the device %s, but a stream of %s",
				    named->name, place->device->name);
		place->device = named;
	}
	if (!options.pinned_for) {
		if (!place->device)
			place->device = fallback ? fallback : current_device();
		return place->device ? LT_OK : failed();
	}

	place->pinned_for = WITH_ARG_NAMES("pinned_for", device_named(op, options.pinned_for));
	if (place->pinned_for && !place->device)
		place->device = cpu_device(place->pinned_for->node);
	if (!place->pinned_for || !place->device)
		return failed();
	if (!is_cpu(place->device))
		return fail(LT_ERR_DEVICE, op, "pinned memory is on cpu, not on %s",
			    place->device->name);
	return LT_OK;
}

static lt_tensor *new_pinned(const struct place *place, const lt_shape *shape, lt_dtype dtype)
{
	const struct device_memory *memory = device_memory_of(place->pinned_for);
	lt_tensor *result = NULL;
	lt_buffer *buffer;

	/*
	 * All runs of a graph would share one pinned buffer, and a graph's own temporaries need no
	 * pinning.
	 */
	if (thread_recorder)
		return fail_null(LT_ERR_STATE, "pin",
				 "pinned memory cannot be made in a capture (make it before)");
	buffer = buffer_new(max64(shape_numel(shape) * dtypes[dtype].size, 1), place->device->node,
			    &(lt_buffer_options){ 0 });
	if (buffer && (!memory || !memory->pin("pin", place->pinned_for, buffer)))
		result = lt_from_buffer(buffer, 0, *shape, dtype);
	lt_buffer_release(buffer);
	return result;
}

lt_tensor *new_in_place(const char *op, const struct place *place, const lt_shape *shape,
			lt_dtype dtype)
{
	lt_tensor *result = place->pinned_for ? new_pinned(place, shape, dtype) :
						new_exactly_on(place->device, shape, dtype, NULL);

	if (!result)
		rename_error(op);
	if (result && place->stream && place->stream->queue) {
		stream_notes(result->view->storage)->placed_on =
			queue_tail(queue_number(place->stream));
		stream_notes(result->view->storage)->is_tracked = true;
	}
	return result;
}

lt_tensor *new_checked(const char *op, const lt_shape *shape, lt_dtype dtype,
		       const lt_placement *given)
{
	struct place place;

	if (check_shape(op, shape) || check_dtype(op, dtype) ||
	    read_placement(op, given, NULL, &place))
		return NULL;
	return new_in_place(op, &place, shape, dtype);
}
