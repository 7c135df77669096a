/* SPDX-License-Identifier: MIT */
/* What a device is, and what its back end must do. */
#ifndef LT_STREAM_BACKEND_H
#define LT_STREAM_BACKEND_H

#include <libtensor/device.h>

#include "memory/pool.h"
#include "stream/command.h"

struct lt_stream {
	struct device *device;
};

struct device {
	char name[16];
	const struct backend *backend;
	int node;	   /* or ANY_NODE */
	struct pool *pool; /* for tensors and scratch space; NULL if the device has no memory */
	lt_stream default_stream;
};

/* Runs the command to its end. Any number of threads may call at once. */
typedef lt_status command_runner(const struct device *device, const struct command *command);

struct backend {
	lt_status (*open)(const struct device *device); /* optional; before a device's first use */
	command_runner *run[COMMAND_KINDS];
};

extern const struct backend cpu_backend, reference_backend;

#endif
