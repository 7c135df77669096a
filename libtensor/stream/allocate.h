/* SPDX-License-Identifier: MIT */
/* Storage in a device's memory. */
#ifndef LT_STREAM_ALLOCATE_H
#define LT_STREAM_ALLOCATE_H

#include "device/device.h"

/* In a capture, the storage gets an address but no memory. */
struct storage *device_allocate(struct device *device, size_t bytes);

/* This gives real memory even in a capture. */
struct storage *device_allocate_now(struct device *device, size_t bytes);

/* Returns true if device_allocate() made the storage, and nobody else has its address. */
bool storage_is_pooled(const struct storage *storage);

#endif
