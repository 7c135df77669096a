/* SPDX-License-Identifier: MIT */
/* The caching allocator for host memory: a pool for each NUMA node, and one for any. */
#ifndef LT_MEMORY_POOL_H
#define LT_MEMORY_POOL_H

#include <libtensor/memory.h>

#include "memory/topology.h"

struct pool;

/* Fails, naming the cause, if memory cannot be placed on that node. Pools last for ever. */
struct pool *pool_of_node(int node);

/* At least cache-line aligned, not zeroed, and never NULL for 0 bytes. Trims before it gives up. */
void *pool_allocate(struct pool *pool, size_t bytes);

/* `bytes` as allocated. Any thread may call. */
void pool_free(struct pool *pool, void *block, size_t bytes);

/* A block that shares its pages with no other can go to another pool's node, and is then its. */
bool pool_gives_own_pages(size_t bytes);
lt_status pool_move(const char *op, struct pool *from, struct pool *to, void *block, size_t bytes);

void pool_get_stats(struct pool *pool, lt_memory_stats *stats);
void pool_trim(struct pool *pool);
void pool_trim_all(void);
void pool_set_cache_limit(struct pool *pool, size_t bytes);

#endif
