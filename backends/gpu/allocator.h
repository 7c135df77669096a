/* SPDX-License-Identifier: MIT */
/* The caching allocator for a GPU's memory. Its callers hold the GPU's lock. */
#ifndef LT_BACKENDS_GPU_ALLOCATOR_H
#define LT_BACKENDS_GPU_ALLOCATOR_H

#include <libtensor/memory.h>
#include <sys/queue.h>

#include "memory/size_class.h"

struct gpu;
struct job;

struct block {
	uint64_t address;
	struct size_class class;
	size_t used_bytes; /* of the request that it serves, whose class may be smaller */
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

void allocator_set_up(struct allocator *allocator, size_t memory_bytes);

/* A block may still be in use by queued work, which comes before any that its new owner queues. */
struct block *allocator_take(const struct job *job, size_t bytes);
void allocator_give(struct gpu *gpu, struct block *block);

/* Gives the oldest cached blocks back to the driver, until at most `bytes` are left. */
void allocator_shrink(struct gpu *gpu, size_t bytes);

#endif
