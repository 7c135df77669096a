/* SPDX-License-Identifier: MIT */
/* The machine as sysfs describes it. hwloc and libnuma would not survive a failed allocation. */
#include "memory/topology.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "core/error.h"
#include "core/util.h"

#define NODE_FOLDER "/sys/devices/system/node"
#define CACHE_FOLDER "/sys/devices/system/cpu/cpu0/cache"

struct machine {
	cpu_set_t given_cpus, node_cpus[MAX_NODES];
	uint64_t node_bytes[MAX_NODES];
	uint64_t nodes_with_cpus; /* a bit for each, whether or not the process may run there */
	struct cache_sizes caches;
};

static struct machine unread;
static const struct machine *_Atomic machine = &unread;

struct reader {
	char text[8192];
	int error; /* that kept it from a file which may well be there */
};

/* Any other error would come again, so the file is as good as missing. */
static bool may_pass(int error)
{
	return error == ENOMEM || error == EMFILE || error == ENFILE || error == EINTR ||
	       error == EIO;
}

/* A long file is read in windows that overlap by half, until one has the key clear of its end. */
static const char *find_in(struct reader *reader, int fd, const char *key)
{
	const ssize_t window = sizeof(reader->text) - 1;

	for (off_t offset = 0;; offset += window / 2) {
		ssize_t count = pread(fd, reader->text, window, offset);
		const char *found;

		if (count < 0)
			return NULL;
		reader->text[count] = '\0';
		found = strstr(reader->text, key);
		if (found && (count < window || found - reader->text <= window * 3 / 4))
			return found + strlen(key);
		if (count < window)
			return "";
	}
}

/* What follows `key` in a file. It is "" if either is missing, as in a bare chroot. */
__attribute__((format(printf, 3, 4))) static const char *read_after(struct reader *reader,
								    const char *key,
								    const char *path_format, ...)
{
	const char *found;
	va_list arguments;
	int fd;

	va_start(arguments, path_format);
	vsnprintf(reader->text, sizeof(reader->text), path_format, arguments);
	va_end(arguments);
	fd = open(reader->text, O_RDONLY | O_CLOEXEC);
	found = fd < 0 ? NULL : find_in(reader, fd, key);
	if (!found && may_pass(errno))
		reader->error = errno;
	if (fd >= 0)
		close(fd);
	return found ?: "";
}

/* Of a list such as "0-3,8". */
static cpu_set_t members(const char *list)
{
	cpu_set_t set = { 0 };

	for (char *end;; list = end + 1) {
		long first = strtol(list, &end, 10), last = first;

		if (end == list)
			return set;
		if (*end == '-')
			last = strtol(end + 1, &end, 10);
		for (; first <= min64(last, CPU_SETSIZE - 1); first++)
			CPU_SET(first, &set);
		if (*end != ',')
			return set;
	}
}

static uint64_t kibibytes(const char *text)
{
	return strtoull(text, NULL, 10) * KiB;
}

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

static void read_nodes(struct reader *reader, struct machine *found)
{
	cpu_set_t nodes = members(read_after(reader, "", NODE_FOLDER "/has_memory"));
	cpu_set_t allowed = members(read_after(reader, "Mems_allowed_list:", "/proc/self/status"));
	struct sysinfo whole;

	/* A kernel without NUMA has no such files, and all its memory is node 0. */
	if (!CPU_COUNT(&nodes)) {
		if (sysinfo(&whole))
			reader->error = errno;
		else
			found->node_bytes[0] = (uint64_t)whole.totalram * whole.mem_unit;
	}
	if (CPU_COUNT(&allowed))
		CPU_AND(&nodes, &nodes, &allowed);
	for (int node = 0; node < MAX_NODES; node++) {
		cpu_set_t *cpus = &found->node_cpus[node];
		const char *list;

		if (!CPU_ISSET(node, &nodes))
			continue;
		found->node_bytes[node] = kibibytes(
			read_after(reader, "MemTotal:", NODE_FOLDER "/node%d/meminfo", node));
		list = read_after(reader, "", NODE_FOLDER "/node%d/cpulist", node);
		if (found->node_bytes[node] && isdigit((unsigned char)*list))
			found->nodes_with_cpus |= UINT64_C(1) << node;
		*cpus = members(list);
		CPU_AND(cpus, cpus, &found->given_cpus);
	}
}

/* Those of the machine's first processor, so that blocking does not vary with the mask. */
static void read_caches(struct reader *reader, struct cache_sizes *caches)
{
	size_t *levels[] = { &caches->l1, &caches->l2, &caches->l3 };

	*caches = (struct cache_sizes){ 32 * KiB, 256 * KiB, 4 * MiB };
	for (int i = 0;; i++) {
		long level =
			strtol(read_after(reader, "", CACHE_FOLDER "/index%d/level", i), NULL, 10);

		if (level < 1 || level > (long)ARRAY_SIZE(levels))
			return;
		if (*read_after(reader, "", CACHE_FOLDER "/index%d/type", i) != 'I')
			*levels[level - 1] =
				kibibytes(read_after(reader, "", CACHE_FOLDER "/index%d/size", i)) ?:
					*levels[level - 1];
	}
}

/* Gives an errno value. */
static int read_machine(struct machine *found)
{
	struct reader reader = { .error = 0 };

	if (!read_affinity(&found->given_cpus))
		return errno;
	read_nodes(&reader, found);
	read_caches(&reader, &found->caches);
	return reader.error;
}

/* A failure leaves nothing behind, so the next call tries again. Of racing threads one wins. */
lt_status topology_load(void)
{
	const struct machine *none = &unread;
	struct machine *found;
	int error;

	if (machine != &unread)
		return LT_OK;
	found = calloc(1, sizeof(*found));
	error = found ? read_machine(found) : ENOMEM;
	if (error || !atomic_compare_exchange_strong(&machine, &none, found))
		free(found);
	return error ? fail_errno(error, NULL, "read the machine's topology") : LT_OK;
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
	return node >= 0 && node < MAX_NODES && machine->node_bytes[node];
}

bool topology_is_default_node(int node)
{
	return topology_has_node(node) &&
	       (!machine->nodes_with_cpus || machine->nodes_with_cpus >> node & 1);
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
	struct reader reader;
	const char *text = read_after(&reader, "", "/sys/bus/pci/devices/%s/numa_node", address);

	return *text ? (int)strtol(text, NULL, 10) : ANY_NODE;
}

int topology_node_near(const char *address)
{
	int node = topology_pci_node(address);

	return topology_node_count() > 1 && topology_is_default_node(node) ? node : ANY_NODE;
}
