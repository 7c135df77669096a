/* SPDX-License-Identifier: MIT */
/* Learning that a GPU's work is done, without blocking in its driver. */
#ifndef LT_STREAM_COMPLETION_H
#define LT_STREAM_COMPLETION_H

#include "device/device.h"

/*
 * Call this before a driver call that waits, since the driver cannot be interrupted. If the thread
 * has an interrupt check, this waits for the GPU's work in a way that the check can end. Otherwise
 * it returns at once.
 */
lt_status interruptibly_await_gpu(const char *op, struct device *device);

#endif
