/* SPDX-License-Identifier: MIT */
/* The Chrome trace of commands that $LT_TRACE asks for. */
#ifndef LT_STREAM_TRACE_H
#define LT_STREAM_TRACE_H

#include "device/device.h"

extern atomic_bool is_tracing;

/*
 * Opens the trace if $LT_TRACE asks for one and it is not open yet. The caller holds the lock for
 * opening devices.
 */
lt_status trace_open(void);

/* Adds an event for work that the calling thread began at `start_ns`, and has just finished. */
void trace_span(const char *op, const struct view *result, const struct device *device,
		int64_t start_ns);

#endif
