/* SPDX-License-Identifier: MIT */
/* Pages from the kernel, for the pools and the pinned buffers. */
#ifndef LT_MEMORY_PAGES_H
#define LT_MEMORY_PAGES_H

#include "core/util.h"
#include "memory/topology.h"

#define HUGE_PAGE (2 * MiB)

/*
 * Maps private zero pages, which munmap() gives back. `alignment` is a power of two. A mapping of
 * HUGE_PAGE or more is aligned to HUGE_PAGE, and asks for transparent huge pages. On failure this
 * returns NULL and sets errno, but records no error.
 */
void *pages_map(size_t bytes, size_t alignment);

/*
 * Keeps a mapping's pages on `node`. It returns 0 or an errno value, which is EIO if some pages
 * already lie elsewhere.
 */
int pages_bind(void *start, size_t bytes, int node);

/*
 * These also return 0 or an errno value. pages_move() binds the pages to `node`, and moves those
 * that lie elsewhere; with ANY_NODE it only removes the binding.
 */
int pages_move(void *start, size_t bytes, int node);
int pages_interleave(void *start, size_t bytes);

/* Adds to `count` the bytes of the range that are resident on `node`, which may be ANY_NODE. */
int pages_count_on(const char *start, size_t bytes, int node, int64_t *count);

/*
 * Fails, with the reason, if pages cannot be placed on `node`. It must have succeeded before
 * pages_ram_limit() or pages_memory_limit() is called.
 */
lt_status pages_check_node(int node);

/*
 * Returns the most RAM that the machine, the node and the control group let this process have. The
 * kernel grants mappings beyond that, and kills the process when it touches them.
 */
size_t pages_ram_limit(int node);

/* Returns pages_ram_limit() plus the swap that the machine has and the control group allows. */
size_t pages_memory_limit(int node);

#endif
