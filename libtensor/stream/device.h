/* SPDX-License-Identifier: MIT */
/* Finding devices, and their memory. */
#ifndef LT_STREAM_DEVICE_H
#define LT_STREAM_DEVICE_H

#include "stream/backend.h"

/* Opens the device on first use. */
struct device *device_named(const char *op, const char *device);
struct device *cpu_device(int node);

static inline bool is_fake(const struct device *device)
{
	return !device->pool;
}

static inline bool is_cpu(const struct device *device)
{
	return device->backend == &cpu_backend;
}

static inline bool device_has(const struct device *device, enum command_kind kind)
{
	return device->backend->run[kind];
}

/* Whether one command can use the memory of both. */
static inline bool devices_mix(const struct device *a, const struct device *b)
{
	return a->backend == b->backend;
}

struct storage *device_allocate(struct device *device, size_t bytes);

/* Whether device_allocate() made it, so that no one else knows its memory. */
bool storage_is_pooled(const struct storage *storage);

#endif
