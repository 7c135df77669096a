/* SPDX-License-Identifier: MIT */
/* The caching allocator behind tensors. */
#ifndef LIBTENSOR_MEMORY_H
#define LIBTENSOR_MEMORY_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

typedef struct lt_memory_stats {
	size_t size; /* set by the caller, to sizeof(lt_memory_stats) */
	uint64_t used_bytes;
	uint64_t peak_used_bytes;
	uint64_t cached_bytes; /* free, and kept for the next request */
	uint64_t cache_limit_bytes;
	uint64_t allocations;
	uint64_t system_allocations; /* those that the cache could not serve */
} lt_memory_stats;

/* Each NUMA node and each GPU has its own pool: "cpu" does not include "cpu:0". */
LT_API lt_status lt_memory_get_stats(const char *device, lt_memory_stats *stats);

/* Gives the cached memory back to the system. */
LT_API lt_status lt_memory_trim(const char *device);

/*
 * With the default limit, a pool keeps its cache under `cache_limit_bytes`, and also keeps its used
 * and cached memory together to about twice `peak_used_bytes`. Any other limit is the only bound.
 */
LT_API lt_status lt_memory_set_cache_limit(const char *device, size_t bytes);

LT_END_DECLS

#endif
