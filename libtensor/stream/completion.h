/* SPDX-License-Identifier: MIT */
/* Learning that a GPU's work is done, without blocking in its driver. */
#ifndef LT_STREAM_COMPLETION_H
#define LT_STREAM_COMPLETION_H

#include "device/device.h"

/* Returns true for a GPU that has work pending. */
bool device_is_busy(const struct device *device);

/* Has the GPU's watcher thread wait for the work so far, and waits for that thread. */
lt_status wait_through_watcher(const char *op, struct device *device, int64_t deadline);

#endif
