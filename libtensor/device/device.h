/* SPDX-License-Identifier: MIT */
/* Finding devices, and their memory. */
#ifndef LT_DEVICE_DEVICE_H
#define LT_DEVICE_DEVICE_H

#include "device/backend.h"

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

static inline bool device_normalizes(const struct device *device, int64_t length)
{
	return device_has(device, COMMAND_NORMALIZE) &&
	       length >= device->backend->normalized.shortest &&
	       length <= (device->backend->normalized.longest ?: INT64_MAX);
}

/* NULL if the host can reach the device's memory, or if there is no device, as for a weak scalar.
 */
static inline const struct own_memory *own_memory_of(const struct device *device)
{
	return device ? device->backend->memory : NULL;
}

/* For the steps towards a result of `dtype`: f64, unless only they need it and the device lacks it.
 */
static inline lt_dtype widest_float(const struct device *device, lt_dtype dtype)
{
	return device->lacks_f64 && dtypes[dtype].kind == KIND_FLOAT && dtype != LT_F64 ? LT_F32 :
											  LT_F64;
}

/* Whether one command can use the memory of both. */
static inline bool devices_mix(const struct device *a, const struct device *b)
{
	return a == b || (a->backend == b->backend && !own_memory_of(a));
}

/* The device on which the caller's own memory meets tensors of `device`, which may be NULL. */
static inline struct device *host_for(struct device *device)
{
	return device && !own_memory_of(device) ? device : cpu_device(ANY_NODE);
}

/* What work on `node`, or on ANY_NODE, reads for it. */
static inline struct storage *storage_near(struct storage *storage, int node)
{
	return storage->replicas && node != ANY_NODE ? storage->replicas[node] ?: storage : storage;
}

/* In a capture, only the second gives real memory. */
struct storage *device_allocate(struct device *device, size_t bytes);
struct storage *device_allocate_now(struct device *device, size_t bytes);

/* Whether device_allocate() made it, so that no one else knows its memory. */
bool storage_is_pooled(const struct storage *storage);

#endif
