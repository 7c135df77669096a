/* SPDX-License-Identifier: MIT */
/* What a device is, and what its back end must do. */
#ifndef LT_DEVICE_BACKEND_H
#define LT_DEVICE_BACKEND_H

#include <libtensor/buffer.h>
#include <libtensor/device.h>

#include "command/command.h"
#include "memory/pool.h"

struct lt_stream {
	struct device *device;
	struct queue *queue; /* NULL for a default stream */
};

struct device {
	char name[16], description[128];
	const struct backend *backend;
	/* The number after the colon in the device's name, or -1. */
	int number;
	/* The NUMA node that the device is, or is attached to; or ANY_NODE. */
	int node;
	/* The pool for the device's host memory. Only the fake device has none. */
	struct pool *pool;
	struct gpu *gpu;
	atomic_bool allows_tf32;
	lt_stream default_stream;
	/*
	 * A stream, made on first use, whose thread waits for the GPU so that other threads need
	 * not.
	 */
	lt_stream *_Atomic watcher;
};

/*
 * Runs the command, or queues it behind the device's other commands. Any number of threads may call
 * it.
 */
typedef lt_status command_runner(const struct device *device, const struct command *command);

enum sync_scope { OUR_WORK, ALL_WORK };

enum cache_request { CACHE_GET_STATS, CACHE_TRIM, CACHE_SET_LIMIT };

/*
 * The operations on memory that the host cannot reach. Each takes effect in order with the device's
 * commands.
 */
struct device_memory {
	/* Allocates the memory, and sets the storage's `base` and `owner`. */
	lt_status (*allocate)(struct storage *storage, size_t bytes);
	void (*free)(struct storage *storage);
	/*
	 * Carries out the request and fills in `stats`. CACHE_SET_LIMIT first reads the new limit
	 * from `stats`.
	 */
	lt_status (*manage_cache)(const char *op, const struct device *device,
				  enum cache_request request, lt_memory_stats *stats);

	/* An upload or a download has finished with the host's memory when it returns. */
	lt_status (*upload)(const char *op, const struct device *device, void *to, const void *from,
			    size_t bytes);
	lt_status (*download)(const char *op, const struct device *device, void *to,
			      const void *from, size_t bytes);

	lt_status (*synchronize)(const char *op, const struct device *device);
	/*
	 * Waits for our work on the device, or for all of this process's. It records no error,
	 * because code that frees memory calls it.
	 */
	bool (*try_synchronize)(const struct device *device, enum sync_scope scope);

	/* Returns true when no work is pending. A device that has failed counts as idle. */
	bool (*is_idle)(const struct device *device);

	lt_status (*check_range)(const char *op, const struct device *device, const void *data,
				 size_t bytes);
	/* These let copies use a pinned buffer directly. try_to_pin() records no error. */
	lt_status (*pin)(const char *op, const struct device *device, lt_buffer *buffer);
	bool (*try_to_pin)(const struct device *device, lt_buffer *buffer);

	void *(*stream_handle)(const struct device *device); /* optional */
};

/*
 * A sequencer records a fixed series of commands on fixed addresses, and replays it as one
 * submission.
 */
struct sequencer {
	bool (*can_record)(const struct command *command);
	/* Calls `issue`, and records the commands that it runs instead of running them. */
	lt_status (*record)(const char *op, const struct device *device,
			    lt_status (*issue)(void *context), void *context, void **sequence);
	lt_status (*play)(const char *op, const struct device *device, void *sequence);
	void (*forget)(const struct device *device, void *sequence);
};

struct backend {
	/*
	 * Optional. It is called before a device's first use, and may set `node` and `description`.
	 */
	lt_status (*open)(struct device *device);
	command_runner *run[COMMAND_KINDS];
	/*
	 * Says whether the device can run a command that uses an optional feature. It reads only
	 * the command's settings, program and inputs, since an op asks before it makes the outputs.
	 */
	bool (*supports)(const struct device *device, const struct command *command);
	/* This is NULL for a device that uses the host's memory. */
	const struct device_memory *memory;
	const struct sequencer *sequencer; /* optional */
	/* Optional. Keeps the calling thread's commands to these processors. */
	void (*confine)(const cpu_set_t *cores);
	/* Optional. Runs tasks 0 to count - 1 on the threads of `node`, and waits for them. */
	void (*parallel_for)(int node, int64_t count,
			     void (*task)(void *context, int64_t task, int worker), void *context);
	/* Optional. Returns how many filters lie side by side in a packed convolution's weight. */
	int (*filter_panel_width)(void);
};

extern const struct backend cpu_backend, reference_backend, cuda_backend, vulkan_backend;

/* The CPU back end answers these once its device is open. */
const char *cpu_isa_name(void);
int cpu_thread_count(void);
void cpu_limit_threads(int64_t count);

#endif
