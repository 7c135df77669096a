/* SPDX-License-Identifier: MIT */
/* The thread's current stream. */
#ifndef LT_STREAM_STREAM_H
#define LT_STREAM_STREAM_H

#include "device/device.h"

/* The device of the thread's current stream. */
struct device *current_device(void);

/* The current stream if it has a queue and serves `device`, which may be NULL for any; or NULL. */
lt_stream *queued_stream_for(const struct device *device);
lt_stream *swap_current_stream(lt_stream *stream);
void forget_current_stream(const lt_stream *stream);

#endif
