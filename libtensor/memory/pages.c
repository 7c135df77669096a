/* SPDX-License-Identifier: MIT */
/* Mapping pages and placing them on a node. */
#include "memory/pages.h"

#include <errno.h>
#include <limits.h>
#include <numaif.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/cgroup.h"

#define LONG_BITS (sizeof(long) * CHAR_BIT)

static pthread_once_t limits_once = PTHREAD_ONCE_INIT;
static int64_t ram_limit = INT64_MAX / 2, swap_total;

void *pages_map(size_t bytes, size_t alignment)
{
	size_t page = getpagesize(), spare, head;
	char *start;

	alignment = max64(alignment, bytes >= HUGE_PAGE ? HUGE_PAGE : page);
	bytes = round_up(bytes, page);
	spare = alignment - page;
	start = mmap(NULL, bytes + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (start == MAP_FAILED)
		return NULL;
	head = -(uintptr_t)start & (alignment - 1);
	if (head)
		munmap(start, head);
	start += head;
	if (spare > head)
		munmap(start + bytes, spare - head);
	if (bytes >= HUGE_PAGE)
		madvise(start, bytes, MADV_HUGEPAGE);
	return start;
}

/* mbind() is libnuma's bare system call; its numa_*() functions print or exit on failure. */
int pages_bind(void *start, size_t bytes, int node)
{
	unsigned long mask[MAX_NODES / LONG_BITS] = { 0 };

	if (node == ANY_NODE)
		return 0;
	mask[node / LONG_BITS] = 1UL << node % LONG_BITS;
	/* The kernel reads one bit fewer than it is told. */
	return mbind(start, bytes, MPOL_BIND, mask, MAX_NODES + 1, MPOL_MF_STRICT) ? errno : 0;
}

lt_status pages_check_node(int node)
{
	void *probe;
	int error;

	if (node == ANY_NODE)
		return LT_OK;
	TRY(topology_load());
	if (!topology_has_node(node))
		return fail(LT_ERR_UNAVAILABLE,
			    "cpu:%d: this process may use no NUMA node %d with memory", node, node);
	probe = pages_map(1, 1);
	if (!probe)
		return fail_errno(errno, "cpu:%d", node);
	error = pages_bind(probe, 1, node);
	munmap(probe, 1);
	if (error == EPERM || error == EACCES || error == ENOSYS) {
		record_error(LT_ERR_UNAVAILABLE, error,
			     "cpu:%d: mbind is not allowed here (use the device \"cpu\", or give "
			     "the container CAP_SYS_NICE)",
			     node);
		return LT_ERR_UNAVAILABLE;
	}
	return error ? fail_errno(error, "cpu:%d: mbind", node) : LT_OK;
}

static void read_limits(void)
{
	struct sysinfo system;

	if (!sysinfo(&system)) {
		ram_limit = (int64_t)system.totalram * system.mem_unit;
		swap_total = (int64_t)system.totalswap * system.mem_unit;
	}
	ram_limit = min64(ram_limit, cgroup_memory_limit());
}

size_t pages_ram_limit(int node)
{
	pthread_once(&limits_once, read_limits);
	return node == ANY_NODE ? ram_limit : min64(ram_limit, topology_node_bytes(node));
}

size_t pages_swap_total(void)
{
	pthread_once(&limits_once, read_limits);
	return swap_total;
}
