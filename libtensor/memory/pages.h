/* SPDX-License-Identifier: MIT */
/* Pages from the kernel, for the pools and the pinned buffers. */
#ifndef LT_MEMORY_PAGES_H
#define LT_MEMORY_PAGES_H

#include "core/util.h"
#include "memory/topology.h"

#define HUGE_PAGE (2 * MiB)

/*
 * Private zero pages, aligned to a power of two, that munmap() gives back. From HUGE_PAGE up they
 * are aligned to that, and transparent huge pages where offered. NULL sets errno only.
 */
void *pages_map(size_t bytes, size_t alignment);

/* Keeps a mapping's pages on `node`; gives an errno value, EIO if some already lie elsewhere. */
int pages_bind(void *start, size_t bytes, int node);

/* These give an errno value too. The first moves pages that lie elsewhere, unless ANY_NODE. */
int pages_move(void *start, size_t bytes, int node);
int pages_interleave(void *start, size_t bytes);

/* Adds to `count` the bytes of any range that are resident on `node`, or on any. */
int pages_count_on(const char *start, size_t bytes, int node, int64_t *count);

/* Whether pages can be placed on `node`, and if not, why. The two below need it to have passed. */
lt_status pages_check_node(int node);

/*
 * The RAM that this process can have at most, by the machine, the node and the control group. The
 * kernel grants mappings beyond that, and kills the process that touches them.
 */
size_t pages_ram_limit(int node);

/* The same, with the swap that the machine has and the control group allows. */
size_t pages_memory_limit(int node);

#endif
