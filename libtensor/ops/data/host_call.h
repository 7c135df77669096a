/* SPDX-License-Identifier: MIT */
/* A call of the program's own function, as a stream or a graph holds it. */
#ifndef LT_OPS_DATA_HOST_CALL_H
#define LT_OPS_DATA_HOST_CALL_H

#include <libtensor/extension.h>

#include "stream/work.h"

struct host_call {
	lt_host_function *function;
	void *context;
	size_t input_count, output_count;
	lt_host_options options; /* Its `name` is not kept. */
	char name[64];
	/*
	 * The tensor that the trace describes: the first output or, without outputs, the first
	 * input.
	 */
	struct view traced;
};

/* Copies the call, and its context if that has a size, to `room` of host_call_bytes(). */
struct host_call *host_call_copy(const struct host_call *call, void *room);
size_t host_call_bytes(const struct host_call *call);

/* `uses` has the inputs and then the outputs. `device` is the stream's. */
lt_status host_call_run(const struct host_call *call, const struct use *uses,
			const struct device *device);

#endif
