/* SPDX-License-Identifier: MIT */
/* The caching allocator for a GPU's memory. */
#include "gpu/allocator.h"

#include <stdlib.h>

#include "core/error.h"
#include "memory/cache_policy.h"

void allocator_set_up(struct allocator *allocator, size_t memory_bytes)
{
	allocator->default_cache_limit = memory_bytes / 2;
	allocator->stats = (lt_memory_stats){ .size = sizeof(lt_memory_stats),
					      .cache_limit_bytes = allocator->default_cache_limit };
	TAILQ_INIT(&allocator->oldest_first);
}

static struct block *uncache(struct allocator *allocator, struct block *block)
{
	LIST_REMOVE(block, in_class);
	TAILQ_REMOVE(&allocator->oldest_first, block, by_age);
	allocator->stats.cached_bytes -= block->class.bytes;
	return block;
}

void allocator_shrink(struct gpu *gpu, size_t bytes)
{
	struct allocator *allocator = &gpu->allocator;
	struct block *next = TAILQ_FIRST(&allocator->oldest_first);

	while (allocator->stats.cached_bytes > bytes) {
		struct block *block = next;

		next = TAILQ_NEXT(block, by_age);
		gpu->driver->free(gpu, uncache(allocator, block)->address);
		free(block);
	}
}

static void *fail_full(const struct job *job, size_t bytes)
{
	return fail_null(
		LT_ERR_MEMORY, job->op,
		"out of memory: cannot allocate %s on %s, where tensors already use %s of %s",
		bytes_text(bytes).text, job->gpu->device->name,
		bytes_text(job->gpu->allocator.stats.used_bytes).text,
		bytes_text(job->gpu->memory_bytes).text);
}

static struct block *new_block(const struct job *job, struct size_class class, size_t bytes)
{
	struct block *block = calloc(1, sizeof(*block));
	struct gpu *gpu = job->gpu;
	lt_status status;

	if (!block)
		return fail_null(LT_ERR_MEMORY, job->op, "out of memory");
	block->class = class;
	status = gpu->driver->allocate(job, class.bytes, &block->address);
	if (!status && !block->address) {
		allocator_shrink(gpu, 0);
		status = gpu->driver->allocate(job, class.bytes, &block->address);
	}
	if (status || !block->address) {
		free(block);
		return status ? NULL : fail_full(job, bytes);
	}
	gpu->allocator.stats.system_allocations++;
	return block;
}

/* Returns the smallest cached block of up to twice the size of `class`, or NULL. */
static struct block *borrow_block(struct allocator *allocator, struct size_class class)
{
	size_t last = min64(class.index + (1 << STEP_BITS), CLASS_COUNT - 1);

	for (size_t index = class.index + 1; index <= last; index++)
		if (!LIST_EMPTY(&allocator->cached[index]))
			return uncache(allocator, LIST_FIRST(&allocator->cached[index]));
	return NULL;
}

/*
 * Freeing a block waits for the GPU, so a full cache hands out a larger block instead if it has
 * one.
 */
static struct block *take_uncached(const struct job *job, struct size_class class, size_t bytes)
{
	struct allocator *allocator = &job->gpu->allocator;
	size_t allowance =
		cache_allowance(&allocator->stats, allocator->default_cache_limit, class.bytes);
	struct block *block =
		allocator->stats.cached_bytes > allowance ? borrow_block(allocator, class) : NULL;

	if (block)
		return block;
	/* The GPU cannot be waited for while a sequence is being recorded. */
	if (!job->gpu->sequence)
		allocator_shrink(job->gpu, allowance);
	return new_block(job, class, bytes);
}

struct block *allocator_take(const struct job *job, size_t bytes)
{
	struct allocator *allocator = &job->gpu->allocator;
	lt_memory_stats *stats = &allocator->stats;
	struct size_class class;
	struct block *block;

	if (bytes > job->gpu->memory_bytes)
		return fail_full(job, bytes);
	class = class_of(bytes);
	block = LIST_FIRST(&allocator->cached[class.index]);
	block = block ? uncache(allocator, block) : take_uncached(job, class, bytes);
	if (!block)
		return NULL;
	block->used_bytes = class.bytes;
	stats->allocations++;
	stats->used_bytes += class.bytes;
	if (stats->peak_used_bytes < stats->used_bytes)
		stats->peak_used_bytes = stats->used_bytes;
	return block;
}

void allocator_give(struct gpu *gpu, struct block *block)
{
	struct allocator *allocator = &gpu->allocator;

	allocator->stats.used_bytes -= block->used_bytes;
	allocator->stats.cached_bytes += block->class.bytes;
	LIST_INSERT_HEAD(&allocator->cached[block->class.index], block, in_class);
	TAILQ_INSERT_TAIL(&allocator->oldest_first, block, by_age);
	allocator_shrink(gpu, allocator->stats.cache_limit_bytes);
}
