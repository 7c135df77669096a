/* SPDX-License-Identifier: MIT */
/* The machine as hwloc reports it. */
#include "memory/topology.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <limits.h>
#include <numaif.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/error.h"
#include "core/util.h"

/* More than hwloc needs, at the start and for each processor. */
#define HWLOC_BYTES MiB
#define HWLOC_BYTES_PER_CPU (32 * KiB)
#define HWLOC_DESCRIPTORS 4

/* A copy, so that nothing after the library's start rests on hwloc's allocations. */
struct machine {
	cpu_set_t given_cpus, node_cpus[MAX_NODES];
	uint64_t node_bytes[MAX_NODES];
	struct cache_sizes caches;
};

static struct machine unread;
static const struct machine *_Atomic machine = &unread;

/* Without these folders, as in a bare chroot, hwloc's Linux component complains on stderr. */
static bool sysfs_describes_cpus(void)
{
	glob_t found;

	if (glob("/sys/devices/system/cpu/cpu[0-9]*/topology", GLOB_NOSORT, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

/* hwloc does not survive every failed allocation, so it must not meet one. */
static bool hwloc_has_room(void)
{
	size_t room = HWLOC_BYTES + HWLOC_BYTES_PER_CPU * max64(1, sysconf(_SC_NPROCESSORS_CONF));
	void *probe = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return probe != MAP_FAILED && !munmap(probe, room);
}

/* Without descriptors it would find an empty machine. */
static bool hwloc_has_descriptors(void)
{
	int fds[HWLOC_DESCRIPTORS], count = 0;

	while (count < HWLOC_DESCRIPTORS && (fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
		count++;
	for (int i = 0; i < count; i++)
		close(fds[i]);
	return count == HWLOC_DESCRIPTORS || (errno != EMFILE && errno != ENFILE);
}

static int discover(hwloc_topology_t topology)
{
	hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
	/* The x86 component would move the calling thread to each processor in turn. */
	hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM |
						   HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
						   HWLOC_TOPOLOGY_FLAG_NO_DISTANCES |
						   HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
						   HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
	if (!sysfs_describes_cpus())
		hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      "linux");
	return hwloc_topology_load(topology);
}

/* The union over all threads: a caller that has pinned itself does not speak for the process. */
static bool read_affinity(cpu_set_t *cpus)
{
	DIR *threads;
	cpu_set_t own;

	if (sched_getaffinity(0, sizeof(*cpus), cpus))
		return false;
	threads = opendir("/proc/self/task");
	if (!threads)
		return true;
	for (const struct dirent *entry; (entry = readdir(threads));)
		if (!sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof(own), &own))
			CPU_OR(cpus, cpus, &own);
	closedir(threads);
	return true;
}

static void read_nodes(hwloc_topology_t topology, struct machine *found)
{
	hwloc_obj_t node = NULL;

	while ((node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node))) {
		cpu_set_t *cpus;

		if (node->os_index >= MAX_NODES)
			continue;
		found->node_bytes[node->os_index] = node->attr->numanode.local_memory;
		cpus = &found->node_cpus[node->os_index];
		hwloc_cpuset_to_glibc_sched_affinity(topology, node->cpuset, cpus, sizeof(*cpus));
		CPU_AND(cpus, cpus, &found->given_cpus);
	}
}

/* The machine's first cache of each level, so that blocking does not vary with the mask. */
static size_t cache_bytes(hwloc_topology_t topology, hwloc_obj_type_t level, size_t guess)
{
	hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0);

	return cache && cache->attr->cache.size ? cache->attr->cache.size : guess;
}

static void copy_topology(hwloc_topology_t topology, struct machine *found)
{
	*found = (struct machine){ .caches = {
					   cache_bytes(topology, HWLOC_OBJ_L1CACHE, 32 * KiB),
					   cache_bytes(topology, HWLOC_OBJ_L2CACHE, 256 * KiB),
					   cache_bytes(topology, HWLOC_OBJ_L3CACHE, 4 * MiB),
				   } };
	if (!read_affinity(&found->given_cpus))
		hwloc_cpuset_to_glibc_sched_affinity(topology,
						     hwloc_topology_get_allowed_cpuset(topology),
						     &found->given_cpus, sizeof(cpu_set_t));
	read_nodes(topology, found);
}

/* Gives an errno value. */
static int read_machine(struct machine *found)
{
	hwloc_topology_t topology;
	int error = 0;

	if (!hwloc_has_descriptors())
		return EMFILE;
	if (!hwloc_has_room() || hwloc_topology_init(&topology))
		return ENOMEM;
	if (discover(topology))
		error = errno ?: EINVAL;
	else
		copy_topology(topology, found);
	hwloc_topology_destroy(topology);
	return error;
}

/* hwloc passes over a file that it fails to read, as if the machine lacked what it describes. */
static bool lacks_a_node(const struct machine *found)
{
	unsigned long allowed[CPU_SETSIZE / LONG_WIDTH] = { 0 };

	get_mempolicy(NULL, allowed, CPU_SETSIZE, NULL, MPOL_F_MEMS_ALLOWED);
	for (int node = 0; node < MAX_NODES; node++)
		if (allowed[0] >> node & 1 && !found->node_bytes[node])
			return true;
	return false;
}

/* A failure leaves nothing behind, so the next call tries again. Of racing threads one wins. */
lt_status topology_load(void)
{
	const struct machine *none = &unread;
	struct machine *found;
	int error;

	if (machine != &unread)
		return LT_OK;
	found = malloc(sizeof(*found));
	error = found ? read_machine(found) : ENOMEM;
	if (found && (error || lacks_a_node(found)))
		error = read_machine(found);
	if (error || !atomic_compare_exchange_strong(&machine, &none, found))
		free(found);
	return error ? fail_errno(error, "read the machine's topology") : LT_OK;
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
	return node >= 0 && node < MAX_NODES && machine->node_bytes[node];
}

uint64_t topology_node_bytes(int node)
{
	return machine->node_bytes[node];
}

static const cpu_set_t *cpus_of(int node)
{
	return node != ANY_NODE && CPU_COUNT(&machine->node_cpus[node]) ?
		       &machine->node_cpus[node] :
		       &machine->given_cpus;
}

int topology_cpu_count(int node)
{
	return (int)max64(1, CPU_COUNT(cpus_of(node)));
}

bool topology_cpu_set(int node, cpu_set_t *set)
{
	if (!read_affinity(set))
		return false;
	CPU_AND(set, set, cpus_of(node));
	return CPU_COUNT(set);
}

const struct cache_sizes *topology_caches(void)
{
	return &machine->caches;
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
