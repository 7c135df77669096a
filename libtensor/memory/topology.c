/* SPDX-License-Identifier: MIT */
/* The machine's nodes, cores and caches, copied from hwloc on first use. */
#include "memory/topology.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <limits.h>
#include <numaif.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "core/error.h"
#include "core/util.h"

/* hwloc has this many files and folders open at once, at most. */
#define HWLOC_DESCRIPTORS 4

static struct machine {
	cpu_set_t given_cpus, node_cpus[MAX_NODES];
	uint64_t node_bytes[MAX_NODES];
	uint64_t nodes_with_cpus; /* a bit for each, whether or not the process may run there */
	struct cache_sizes caches;
	/* For each processor, the lowest-numbered processor that shares its core, and its L2. */
	uint16_t core_of[CPU_SETSIZE], l2_of[CPU_SETSIZE];
} machine;

static atomic_bool is_loaded;
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;

/* The kernel wants room for every processor that the machine could have: at most 8,192. */
static bool read_thread_affinity(pid_t thread, cpu_set_t *cpus)
{
	cpu_set_t all[8192 / CPU_SETSIZE];

	if (sched_getaffinity(thread, sizeof(all), all))
		return false;
	*cpus = all[0];
	return true;
}

/* The union over all threads: a caller that has pinned itself does not speak for the process. */
static bool read_affinity(cpu_set_t *cpus)
{
	DIR *threads;
	cpu_set_t own;

	if (!read_thread_affinity(0, cpus))
		return false;
	threads = opendir("/proc/self/task");
	if (!threads)
		return true;
	for (const struct dirent *entry; (entry = readdir(threads));)
		if (read_thread_affinity((pid_t)strtol(entry->d_name, NULL, 10), &own))
			CPU_OR(cpus, cpus, &own);
	closedir(threads);
	return true;
}

/* hwloc misses a cpuset whose files a container hides, so the kernel is asked as well. */
static uint64_t allowed_nodes(hwloc_topology_t topology)
{
	uint64_t nodes = hwloc_bitmap_to_ulong(hwloc_topology_get_allowed_nodeset(topology));
	unsigned long mask[1024 / LONG_WIDTH]; /* the kernel has at most 1,024 nodes */

	if (hwloc_topology_is_thissystem(topology) &&
	    !get_mempolicy(NULL, mask, sizeof(mask) * CHAR_BIT, NULL, MPOL_F_MEMS_ALLOWED))
		nodes &= mask[0];
	return nodes;
}

/*
 * hwloc lists a GPU's memory with the processors near it. Those processors belong to a node with a
 * lower number, so the first node that lists a processor is taken to own it.
 */
static void copy_nodes(hwloc_topology_t topology)
{
	uint64_t allowed = allowed_nodes(topology);
	cpu_set_t owned = { 0 }, cpus, shared;
	struct sysinfo whole;

	for (int node = 0; node < MAX_NODES; node++) {
		hwloc_obj_t object = hwloc_get_numanode_obj_by_os_index(topology, node);

		if (!object)
			continue;
		hwloc_cpuset_to_glibc_sched_affinity(topology, object->cpuset, &cpus, sizeof(cpus));
		CPU_AND(&shared, &cpus, &owned);
		CPU_OR(&owned, &owned, &cpus);
		if (allowed >> node & 1)
			machine.node_bytes[node] = object->attr->numanode.local_memory;
		if (machine.node_bytes[node] && !hwloc_bitmap_iszero(object->cpuset) &&
		    !CPU_COUNT(&shared)) {
			machine.nodes_with_cpus |= UINT64_C(1) << node;
			CPU_AND(&machine.node_cpus[node], &cpus, &machine.given_cpus);
		}
	}
	/* Without /sys and /proc, as in a bare chroot, hwloc gives one node of an unknown size. */
	if (!hwloc_get_root_obj(topology)->total_memory && !sysinfo(&whole))
		machine.node_bytes[0] = (uint64_t)whole.totalram * whole.mem_unit;
}

/* Returns the lowest-numbered processor that shares an object of this type with `cpu`. */
static uint16_t first_sharer(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_obj_t cpu)
{
	hwloc_obj_t shared = hwloc_get_ancestor_obj_by_type(topology, type, cpu) ?: cpu;

	return (uint16_t)hwloc_bitmap_first(shared->cpuset);
}

static void copy_cores(hwloc_topology_t topology)
{
	hwloc_obj_t cpu = NULL;

	while ((cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)))
		if (cpu->os_index < CPU_SETSIZE) {
			machine.core_of[cpu->os_index] =
				first_sharer(topology, HWLOC_OBJ_CORE, cpu);
			machine.l2_of[cpu->os_index] =
				first_sharer(topology, HWLOC_OBJ_L2CACHE, cpu);
		}
}

/*
 * The machine's first cache of a level stands for all, so that blocking does not vary with the
 * mask.
 */
static size_t cache_size(hwloc_topology_t topology, hwloc_obj_type_t level, size_t guess)
{
	hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0);

	return cache && cache->attr->cache.size ? cache->attr->cache.size : guess;
}

/* Everything else is left unread: devices, distances, packages and instruction caches. */
static int load_needed_parts(hwloc_topology_t topology)
{
	static const hwloc_obj_type_t needed[] = { HWLOC_OBJ_CORE, HWLOC_OBJ_L1CACHE,
						   HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE };

	hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	/* hwloc keeps a node without processors in a group of its own. */
	hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
	for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
		hwloc_topology_set_type_filter(topology, needed[i], HWLOC_TYPE_FILTER_KEEP_ALL);
	/*
	 * DONT_CHANGE_BINDING leaves out the x86 pass, which would move the caller to each
	 * processor.
	 */
	hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
						   HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
						   HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
						   HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
						   HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
	return hwloc_topology_load(topology);
}

/*
 * Destroying the topology also ends hwloc's state for the process, so that Open MPI, which shares
 * hwloc, starts it afresh with its plugins. Returns an errno value.
 */
static int copy_from_hwloc(void)
{
	hwloc_topology_t topology;
	int error;

	if (hwloc_topology_init(&topology))
		return errno ?: ENOMEM;
	error = load_needed_parts(topology) ? errno ?: EINVAL : 0;
	if (!error) {
		copy_nodes(topology);
		copy_cores(topology);
		machine.caches =
			(struct cache_sizes){ cache_size(topology, HWLOC_OBJ_L1CACHE, 32 * KiB),
					      cache_size(topology, HWLOC_OBJ_L2CACHE, 256 * KiB),
					      cache_size(topology, HWLOC_OBJ_L3CACHE, 4 * MiB) };
	}
	hwloc_topology_destroy(topology);
	return error;
}

/*
 * hwloc takes these settings from the environment only. setenv() could free the array that another
 * thread's getenv() is reading, so `environ` points for a moment at a longer copy, which is never
 * freed. The user's own settings come first in that copy, and so they win. Returns an errno value.
 */
static int with_hwloc_settings(int (*run)(void))
{
	static char *const settings[] = {
		"HWLOC_PLUGINS_PATH=", /* its plugins would load X11, OpenCL and libxml2: 5 ms */
		"HWLOC_HIDE_ERRORS=2", /* a library must not print */
		/* a node without processors is given no neighbour's */
		"HWLOC_USE_NUMA_DISTANCES=0",
		"HWLOC_KEEP_NVIDIA_GPU_NUMA_NODES=1",
		NULL,
	};
	static char **volatile extended; /* a leak checker finds the copy here */
	char **original = environ;
	size_t count = 0;
	int error;

	while (original && original[count])
		count++;
	extended = malloc(count * sizeof(*original) + sizeof(settings));
	if (!extended)
		return ENOMEM;
	for (size_t i = 0; i < count + ARRAY_SIZE(settings); i++)
		extended[i] = i < count ? original[i] : settings[i - count];
	__atomic_store_n(&environ, extended, __ATOMIC_RELEASE);
	error = run();
	/* If another thread has changed the environment meanwhile, its change must stay. */
	if (environ == extended &&
	    (!count || !memcmp((void *)extended, (void *)original, count * sizeof(*original))))
		__atomic_store_n(&environ, original, __ATOMIC_RELEASE);
	return error;
}

/* hwloc takes a file that it cannot open for a missing one, and would describe another machine. */
static bool has_spare_descriptors(void)
{
	int fds[HWLOC_DESCRIPTORS], opened = 0;

	while (opened < HWLOC_DESCRIPTORS && (fds[opened] = eventfd(0, EFD_CLOEXEC)) >= 0)
		opened++;
	for (int i = 0; i < opened; i++)
		close(fds[i]);
	return opened == HWLOC_DESCRIPTORS;
}

/* After a failure the next call tries again. */
lt_status topology_load(void)
{
	int error = 0;

	if (is_loaded)
		return LT_OK;
	pthread_mutex_lock(&load_lock);
	if (!is_loaded) {
		error = has_spare_descriptors() && read_affinity(&machine.given_cpus) ?
				with_hwloc_settings(copy_from_hwloc) :
				errno;
		is_loaded = !error;
	}
	pthread_mutex_unlock(&load_lock);
	return error ? fail_errno(error, NULL, "read the machine's topology") : LT_OK;
}

static void before_fork(void)
{
	pthread_mutex_lock(&load_lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&load_lock);
}

/* A child must not inherit hwloc's own lock while it is held, nor the longer environment. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
}

int topology_node_count(void)
{
	int count = 0;

	for (int node = 0; node < MAX_NODES; node++)
		count += topology_is_default_node(node);
	return count ? count : 1;
}

bool topology_has_node(int node)
{
	return node >= 0 && node < MAX_NODES && machine.node_bytes[node];
}

bool topology_is_default_node(int node)
{
	return topology_has_node(node) &&
	       (!machine.nodes_with_cpus || machine.nodes_with_cpus >> node & 1);
}

uint64_t topology_node_bytes(int node)
{
	return machine.node_bytes[node];
}

const cpu_set_t *topology_cpus(int node)
{
	return node != ANY_NODE && CPU_COUNT(&machine.node_cpus[node]) ? &machine.node_cpus[node] :
									 &machine.given_cpus;
}

int topology_cpu_count(int node)
{
	return (int)max64(1, CPU_COUNT(topology_cpus(node)));
}

bool topology_cpu_set(int node, cpu_set_t *set)
{
	if (!read_affinity(set))
		return false;
	CPU_AND(set, set, topology_cpus(node));
	return CPU_COUNT(set);
}

const struct cache_sizes *topology_caches(void)
{
	return &machine.caches;
}

/* Counts the different values that `group_of` has for these processors. */
static int count_groups(const uint16_t *group_of, const cpu_set_t *cpus)
{
	cpu_set_t groups = { 0 };

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, cpus))
			CPU_SET(group_of[cpu], &groups);
	return (int)max64(1, CPU_COUNT(&groups));
}

size_t topology_l2_share(const cpu_set_t *cpus, int threads)
{
	int64_t busy_cores = min64(threads, count_groups(machine.core_of, cpus));

	return machine.caches.l2 / ceil_div(busy_cores, count_groups(machine.l2_of, cpus));
}

/* hwloc would enumerate the whole bus to answer this. */
int topology_pci_node(const char *address)
{
	char path[PATH_MAX], text[16] = "";
	int fd;

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/numa_node", address);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return ANY_NODE;
	if (read(fd, text, sizeof(text) - 1) < 0)
		*text = '\0';
	close(fd);
	return *text ? (int)strtol(text, NULL, 10) : ANY_NODE;
}

int topology_node_near(const char *address)
{
	int node = topology_pci_node(address);

	return topology_node_count() > 1 && topology_is_default_node(node) ? node : ANY_NODE;
}
