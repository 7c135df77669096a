/* SPDX-License-Identifier: MIT */
/* The Chrome trace of commands that $LT_TRACE asks for. */
#ifndef LT_STREAM_TRACE_H
#define LT_STREAM_TRACE_H

#include "device/device.h"

extern atomic_bool is_tracing;

/* Before a device opens, and for one at a time. It does nothing once it has succeeded. */
lt_status trace_open(void);

/* Notes work that the calling thread began at `start_ns`, and has just finished with. */
void trace_span(const char *op, const struct view *result, const struct device *device,
		int64_t start_ns);

#endif
