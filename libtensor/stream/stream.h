/* SPDX-License-Identifier: MIT */
/* The thread's current stream. */
#ifndef LT_STREAM_STREAM_H
#define LT_STREAM_STREAM_H

#include "device/device.h"

/* This is NULL until the thread first needs a stream; see lt_current_stream(). */
extern _Thread_local lt_stream *current_stream;

/* Returns the device of the thread's current stream. */
struct device *current_device(void);

/*
 * Returns the current stream if it has a queue and serves `device`, or NULL. A NULL device means
 * any.
 */
static inline lt_stream *queued_stream_for(const struct device *device)
{
	lt_stream *stream = current_stream;

	return stream && stream->queue && (!device || devices_mix(stream->device, device)) ?
		       stream :
		       NULL;
}

lt_stream *swap_current_stream(lt_stream *stream);
void forget_current_stream(const lt_stream *stream);

#endif
