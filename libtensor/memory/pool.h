/* SPDX-License-Identifier: MIT */
/* The caching allocator for host memory: a pool for each NUMA node, and one for ANY_NODE. */
#ifndef LT_MEMORY_POOL_H
#define LT_MEMORY_POOL_H

#include <libtensor/memory.h>

#include "memory/topology.h"

struct pool;

/* Fails, naming the cause, if memory cannot be placed on that node. A pool is never freed. */
struct pool *pool_of_node(int node);

/*
 * Returns a block that is aligned to at least a cache line and is not zeroed, even for 0 bytes. It
 * empties all the pools' caches before it gives up.
 */
void *pool_allocate(struct pool *pool, size_t bytes);

/* `bytes` must be the size that was allocated. Any thread may free a block. */
void pool_free(struct pool *pool, void *block, size_t bytes);

/*
 * pool_gives_own_pages() returns whether a block of this size shares its pages with no other.
 * pool_move() moves such a block to the node of the pool `to`, which then owns it.
 */
bool pool_gives_own_pages(size_t bytes);
lt_status pool_move(const char *op, struct pool *from, struct pool *to, void *block, size_t bytes);

void pool_get_stats(struct pool *pool, lt_memory_stats *stats);
void pool_trim(struct pool *pool);
void pool_trim_all(void);
void pool_set_cache_limit(struct pool *pool, size_t bytes);

#endif
