/* SPDX-License-Identifier: MIT */
/* Learning that a GPU's work is done, without blocking in its driver. */
#ifndef LT_STREAM_COMPLETION_H
#define LT_STREAM_COMPLETION_H

#include "device/device.h"

/*
 * A GPU's driver cannot be interrupted, so call this before a call of it that waits. If the thread
 * has a check, this waits for the GPU's work in a way that can be. If not, it returns at once.
 */
lt_status interruptibly_await_gpu(const char *op, struct device *device);

#endif
