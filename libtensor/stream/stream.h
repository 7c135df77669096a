/* SPDX-License-Identifier: MIT */
/* Handing commands to devices. */
#ifndef LT_STREAM_STREAM_H
#define LT_STREAM_STREAM_H

#include "device/device.h"

/* The device of the thread's current stream. */
struct device *current_device(void);

/* The current stream if it has a queue and serves `device`, which may be NULL for any; or NULL. */
lt_stream *queued_stream_for(const struct device *device);
lt_stream *swap_current_stream(lt_stream *stream);
void forget_current_stream(const lt_stream *stream);

/* Wait for what a GPU has been handed; the second reports nothing. */
lt_status device_synchronize(const char *op, const struct device *device);
void device_settle(const struct device *device);

/* Such storage is the caller's own memory, and lasts only for the call. */
static inline bool is_borrowed(const struct storage *storage)
{
	return !atomic_load_explicit(&storage->references, memory_order_relaxed);
}

/* Captures, queues or runs it. With empty outputs there is nothing to do. */
lt_status submit(const struct command *command);

/* That of its first output, or a transfer's GPU. */
struct device *command_device(const struct command *command);

/* Runs it now, in no order but the device's own; on `preferred` if that is a node that can. */
lt_status run_command(const struct command *command, const struct device *preferred);

/* WRITES, and OVERWRITES if nothing of the storage's old contents is left. */
unsigned access_of_output(const struct command *command, int output);

#endif
