/* SPDX-License-Identifier: MIT */
/* How much free memory a caching allocator keeps, on the host or on a GPU. */
#ifndef LT_MEMORY_CACHE_POLICY_H
#define LT_MEMORY_CACHE_POLICY_H

#include <libtensor/memory.h>

#include "core/util.h"

/* The cache may always hold this much, so that a small program keeps all its blocks. */
#define CACHE_SLACK_BYTES (16 * MiB)

/*
 * Returns the most that may stay cached once `bytes` more are in use. Used and cached memory
 * together are kept to twice the peak of used memory, unless the program has chosen its own limit.
 */
static inline size_t cache_allowance(const lt_memory_stats *stats, size_t default_limit,
				     size_t bytes)
{
	uint64_t used = stats->used_bytes + bytes;

	if (stats->cache_limit_bytes != default_limit)
		return stats->cache_limit_bytes;
	return 2 * max64(stats->peak_used_bytes, used) - used + CACHE_SLACK_BYTES;
}

#endif
