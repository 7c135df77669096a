/* SPDX-License-Identifier: MIT */
/* What all GPU back ends share, and what each must supply. */
#ifndef LT_BACKENDS_GPU_GPU_H
#define LT_BACKENDS_GPU_GPU_H

#include <libtensor/memory.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/queue.h>

#include "device/backend.h"
#include "memory/size_class.h"

struct gpu;

struct block {
	uint64_t address;
	struct size_class class;
	size_t used_bytes; /* the size class of the request, which may be below the block's own */
	LIST_ENTRY(block) in_class;
	TAILQ_ENTRY(block) by_age;
	struct block *next_scratch;
};

struct allocator {
	lt_memory_stats stats;
	size_t default_cache_limit;
	TAILQ_HEAD(, block) oldest_first;
	LIST_HEAD(, block) cached[CLASS_COUNT];
};

/* One call's work on a GPU. A job holds the GPU's lock. */
struct job {
	struct gpu *gpu;
	const char *op;
	struct block *scratch; /* freed when the job ends */
};

/* Recorded work, and the scratch blocks whose addresses the recording uses. */
struct sequence {
	void *recording;
	struct block *scratch;
};

struct binary {
	void *data; /* from malloc() */
	size_t bytes;
};

/* All the work that these functions start runs in one queue, in order. */
struct gpu_driver {
	const char *dialect;	   /* the source that goes before every kernel */
	const char *double_suffix; /* the suffix that makes a literal an f64 */
	/* Optional. Writes, after the dialect, the maths functions that `kernel` calls. */
	void (*write_math)(FILE *out, const char *kernel);
	lt_status (*compile)(const struct job *job, const char *source, struct binary *binary);
	lt_status (*load)(const struct job *job, const struct binary *binary, void **function);
	lt_status (*launch)(const struct job *job, void *function, uint32_t blocks,
			    const int64_t *words, int word_count);

	/* Sets *address to 0, and records no error, if the memory is full. */
	lt_status (*allocate)(const struct job *job, size_t bytes, uint64_t *address);
	/* Frees the memory, first waiting if queued work may still use it. This cannot fail. */
	void (*free)(struct gpu *gpu, uint64_t address);
	/* Returns true if the range, which is not empty, lies in this GPU's memory. */
	bool (*holds)(const struct device *device, uint64_t address, size_t bytes);

	/* Calls `issue`, and records the launches that it makes instead of running them. */
	lt_status (*record)(const struct job *job, lt_status (*issue)(void *context), void *context,
			    void **recording);
	lt_status (*play)(const struct job *job, void *recording);
	void (*forget)(struct gpu *gpu, void *recording);

	/*
	 * Optional. Runs a matmul in a library and sets *is_done, or leaves the matmul to
	 * product.c.
	 */
	lt_status (*matmul)(struct job *job, const struct command *command, bool *is_done);
};

struct gpu {
	const struct device *device;
	const struct gpu_driver *driver;
	char compiler[64]; /* names all that a binary depends on, apart from its source */
	int processors;
	size_t memory_bytes;
	bool lacks_f64; /* The GPU can hold and move an f64, but cannot compute with it. */
	/* The driver ends a thread's loops after this many iterations in all. 0 means no limit. */
	int64_t max_loop_iterations;

	/* A word of host memory that kernels set on finding a bad index. */
	volatile uint32_t *bad_index_flag;
	uint64_t bad_index_flag_address;

	pthread_mutex_t lock; /* recursive, because an error handler may call back in */
	struct allocator allocator;
	struct kernel_table *kernels;
	struct sequence *sequence; /* the sequence that is being recorded, or NULL */
};

/* These go in a back end's `struct backend`. */
extern const struct sequencer gpu_sequencer;
bool gpu_supports(const struct device *device, const struct command *command);
command_runner gpu_run;

#endif
