/* SPDX-License-Identifier: MIT */
/* Handing commands to devices. */
#ifndef LT_STREAM_STREAM_H
#define LT_STREAM_STREAM_H

#include "stream/device.h"

/* The device of the thread's current stream. */
struct device *current_device(void);

lt_status device_synchronize(const char *op, const struct device *device);

/* Runs it on the device of its first output. With empty outputs there is nothing to do. */
lt_status submit(const struct command *command);

#endif
