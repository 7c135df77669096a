/* SPDX-License-Identifier: MIT */
/* The part of the machine that this process may use. */
#ifndef LT_MEMORY_TOPOLOGY_H
#define LT_MEMORY_TOPOLOGY_H

#include <sched.h>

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

/* The nodes whose memory the process may use. Their numbers can have gaps. */
bool topology_has_node(int node);
uint64_t topology_node_bytes(int node);

/*
 * Those of them that are used without being named, and their count. A node that has no processors
 * (CXL or HBM memory) is left out, unless the process may use no other.
 */
bool topology_is_default_node(int node);
int topology_node_count(void);

/* Processors in the affinity mask. A node that has none of them is served by them all. */
const cpu_set_t *topology_cpus(int node);
int topology_cpu_count(int node);

/* Those processors, less any that the process has given up since; false if that is unknown. */
bool topology_cpu_set(int node, cpu_set_t *set);

const struct cache_sizes *topology_caches(void);

/*
 * The bytes of L2 that each busy core has to itself when `threads` threads run on `cpus`. Linux
 * puts threads on idle cores before it doubles up on a core's hardware threads. The answer varies
 * with the threads, so it must not decide the order of a sum.
 */
size_t topology_l2_share(const cpu_set_t *cpus, int threads);

/* The node of the PCI device at `address`, or ANY_NODE; the second only if it is worth choosing. */
int topology_pci_node(const char *address);
int topology_node_near(const char *address);

#endif
