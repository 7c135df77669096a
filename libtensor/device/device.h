/* SPDX-License-Identifier: MIT */
/* Questions about a device that its back end answers. */
#ifndef LT_DEVICE_DEVICE_H
#define LT_DEVICE_DEVICE_H

#include "device/backend.h"

static inline bool is_fake(const struct device *device)
{
	return !device->pool;
}

static inline bool is_cpu(const struct device *device)
{
	return device->backend == &cpu_backend;
}

/* An op that has a composed form asks this before it submits a command with an optional feature. */
static inline bool device_supports(const struct device *device, const struct command *command)
{
	return !is_fake(device) && device->backend->supports(device, command);
}

/*
 * Returns NULL if the host can reach the device's memory, or if there is no device, as for a weak
 * scalar.
 */
static inline const struct device_memory *device_memory_of(const struct device *device)
{
	return device ? device->backend->memory : NULL;
}

/* Returns true if one command can use the memory of both devices. */
static inline bool devices_mix(const struct device *a, const struct device *b)
{
	return a == b || (a->backend == b->backend && !device_memory_of(a));
}

/* Returns true for a GPU that has work pending. */
static inline bool device_is_busy(const struct device *device)
{
	return device_memory_of(device) && !device_memory_of(device)->is_idle(device);
}

/* Waits for all the work that a GPU has been handed. Other devices have none pending. */
static inline lt_status device_synchronize(const char *op, const struct device *device)
{
	return device_memory_of(device) ? device_memory_of(device)->synchronize(op, device) : LT_OK;
}

/*
 * Returns true if `peer` can copy the storage directly. The first call also registers the buffer
 * with a GPU's driver. It records no error.
 */
static inline bool is_pinned_for(const struct storage *storage, const struct device *peer)
{
	return storage->pinned && (!device_memory_of(peer) ||
				   device_memory_of(peer)->try_to_pin(peer, storage->owner));
}

#endif
