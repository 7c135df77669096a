/* SPDX-License-Identifier: MIT */
/* The part of the machine that this process may use. */
#ifndef LT_MEMORY_TOPOLOGY_H
#define LT_MEMORY_TOPOLOGY_H

#include <libtensor/error.h>

/* No node in particular: pages go where they are first touched, work to any core. */
#define ANY_NODE (-1)

/* Node numbers are the kernel's, and below this. */
#define MAX_NODES 64

/* Data cache sizes in bytes, for blocking; sensible guesses where the machine does not say. */
struct cache_sizes {
	size_t l1, l2, l3;
};

/* Reads the machine on the first call; the functions below need it to have succeeded. */
lt_status topology_load(void);

int topology_node_count(void);
const struct cache_sizes *topology_caches(void);

#endif
