/* SPDX-License-Identifier: MIT */
/* Running a linear command inside a task of another command. */
#ifndef LT_BACKENDS_CPU_LINEAR_ALONE_H
#define LT_BACKENDS_CPU_LINEAR_ALONE_H

#include "device/backend.h"

/* Returns the scratch space that the command needs. That also serves it with fewer rows. */
int64_t linear_alone_bytes(const struct device *device, const struct command *command);

/* Runs a command that has no epilogue, on the calling thread. */
void linear_alone(const struct device *device, const struct command *command, char *scratch);

#endif
