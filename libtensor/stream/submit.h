/* SPDX-License-Identifier: MIT */
/* Handing commands to devices. */
#ifndef LT_STREAM_SUBMIT_H
#define LT_STREAM_SUBMIT_H

#include "device/device.h"

/* Captures, queues or runs the command, as the thread's current stream requires. */
lt_status submit(const struct command *command);

/* Returns the device of the command's first output, or the GPU of a transfer. */
struct device *command_device(const struct command *command);

/*
 * Runs the command now, without waiting for queued work. A `preferred` NUMA node runs it if it can.
 */
lt_status run_command(const struct command *command, const struct device *preferred);

/* Returns WRITES, with OVERWRITES if nothing of the storage's old contents will be left. */
unsigned access_of_output(const struct command *command, int output);

#endif
