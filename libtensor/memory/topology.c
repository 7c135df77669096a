/* SPDX-License-Identifier: MIT */
/* The machine as hwloc reports it. */
#include "memory/topology.h"

#include <errno.h>
#include <glob.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static int load_error;
static hwloc_topology_t machine;
static hwloc_bitmap_t given_cpus;
static hwloc_bitmap_t node_cpus[MAX_NODES]; /* NULL for a node with none of given_cpus */
static uint64_t node_bytes[MAX_NODES];
static struct cache_sizes caches = { 32 * KiB, 256 * KiB, 4 * MiB };

/* Without these folders, as in a bare chroot, hwloc's Linux component complains on stderr. */
static bool sysfs_describes_cpus(void)
{
	glob_t found;

	if (glob("/sys/devices/system/cpu/cpu[0-9]*/topology", GLOB_NOSORT, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

static int discover(void)
{
	if (hwloc_topology_init(&machine))
		return -1;
	hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
	/* The x86 component would move the calling thread to each processor in turn. */
	hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
						  HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
						  HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
						  HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
						  HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
	if (!sysfs_describes_cpus())
		hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      "linux");
	return hwloc_topology_load(machine);
}

/* The union over all threads: a caller that has pinned itself does not speak for the process. */
static hwloc_bitmap_t read_affinity(void)
{
	hwloc_bitmap_t cpus = hwloc_bitmap_alloc();

	if (cpus && hwloc_get_cpubind(machine, cpus, HWLOC_CPUBIND_PROCESS) &&
	    hwloc_get_cpubind(machine, cpus, HWLOC_CPUBIND_THREAD))
		hwloc_bitmap_copy(cpus, hwloc_topology_get_allowed_cpuset(machine));
	return cpus;
}

static int read_nodes(void)
{
	hwloc_obj_t node = NULL;

	while ((node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node))) {
		unsigned number = node->os_index;

		if (number >= MAX_NODES)
			continue;
		node_bytes[number] = node->attr->numanode.local_memory;
		if (!hwloc_bitmap_intersects(node->cpuset, given_cpus))
			continue;
		node_cpus[number] = hwloc_bitmap_alloc();
		if (!node_cpus[number] ||
		    hwloc_bitmap_and(node_cpus[number], node->cpuset, given_cpus))
			return -1;
	}
	return 0;
}

/* The machine's first cache of each level, so that blocking does not vary with the mask. */
static void read_cache(hwloc_obj_type_t level, size_t *size)
{
	hwloc_obj_t cache = hwloc_get_obj_by_type(machine, level, 0);

	if (cache && cache->attr->cache.size)
		*size = cache->attr->cache.size;
}

static void load(void)
{
	if (!discover())
		given_cpus = read_affinity();
	if (!given_cpus || read_nodes()) {
		load_error = errno ? errno : EINVAL;
		return;
	}
	read_cache(HWLOC_OBJ_L1CACHE, &caches.l1);
	read_cache(HWLOC_OBJ_L2CACHE, &caches.l2);
	read_cache(HWLOC_OBJ_L3CACHE, &caches.l3);
}

lt_status topology_load(void)
{
	pthread_once(&load_once, load);
	return load_error ? fail_errno(load_error, "read the machine's topology") : LT_OK;
}

int topology_node_count(void)
{
	int count = 0;

	for (int node = 0; node < MAX_NODES; node++)
		count += topology_has_node(node);
	return count ? count : 1;
}

bool topology_has_node(int node)
{
	return node >= 0 && node < MAX_NODES && node_bytes[node];
}

uint64_t topology_node_bytes(int node)
{
	return node_bytes[node];
}

static hwloc_const_bitmap_t cpus_of(int node)
{
	return node != ANY_NODE && node_cpus[node] ? node_cpus[node] : given_cpus;
}

int topology_cpu_count(int node)
{
	return (int)max64(1, hwloc_bitmap_weight(cpus_of(node)));
}

bool topology_cpu_set(int node, cpu_set_t *set)
{
	hwloc_bitmap_t cpus = read_affinity();
	bool known = cpus && !hwloc_bitmap_and(cpus, cpus, cpus_of(node)) &&
		     !hwloc_bitmap_iszero(cpus) && hwloc_bitmap_last(cpus) < CPU_SETSIZE;

	if (known)
		hwloc_cpuset_to_glibc_sched_affinity(machine, cpus, set, sizeof(*set));
	hwloc_bitmap_free(cpus);
	return known;
}

const struct cache_sizes *topology_caches(void)
{
	return &caches;
}

int topology_pci_node(const char *address)
{
	char path[PATH_MAX], text[16];
	int node = ANY_NODE;
	FILE *file;

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/numa_node", address);
	file = fopen(path, "re");
	if (!file)
		return node;
	if (fgets(text, sizeof(text), file))
		node = (int)strtol(text, NULL, 10);
	fclose(file);
	return node;
}

int topology_node_near(const char *address)
{
	int node = topology_pci_node(address);

	return topology_node_count() > 1 && topology_has_node(node) ? node : ANY_NODE;
}
