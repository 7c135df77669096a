/* SPDX-License-Identifier: MIT */
/* Finding devices by name. Each is opened on first use, and never closed. */
#ifndef LT_STREAM_OPEN_H
#define LT_STREAM_OPEN_H

#include "device/device.h"

struct device *device_named(const char *op, const char *device);
struct device *cpu_device(int node);

/*
 * Returns the device to give the caller's own memory, so that one command can copy between that and
 * `device`. `device` may be NULL.
 */
static inline struct device *host_for(struct device *device)
{
	return device && !device_memory_of(device) ? device : cpu_device(ANY_NODE);
}

#endif
