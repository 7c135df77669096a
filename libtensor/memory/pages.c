/* SPDX-License-Identifier: MIT */
/* Mapping pages and placing them on a node. */
#include "memory/pages.h"

#include <errno.h>
#include <limits.h>
#include <numaif.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/cgroup.h"

#define PAGES_PER_QUERY 256

_Static_assert(MAX_NODES <= sizeof(long) * CHAR_BIT, "one word holds a set of nodes");

/* `ram_limit` is set last, so it is 0 until all three are known. */
static _Atomic int64_t ram_limit, swap_limit, combined_limit;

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

/*
 * This uses mbind(), a bare system call, because libnuma's numa_*() functions print or exit on
 * failure.
 */
static int set_policy(void *start, size_t bytes, int policy, unsigned long nodes, unsigned flags)
{
	/* The kernel reads one bit fewer than it is told. */
	return mbind(start, bytes, policy, &nodes, MAX_NODES + 1, flags) ? errno : 0;
}

int pages_bind(void *start, size_t bytes, int node)
{
	return node == ANY_NODE ? 0 :
				  set_policy(start, bytes, MPOL_BIND, 1UL << node, MPOL_MF_STRICT);
}

int pages_move(void *start, size_t bytes, int node)
{
	if (node == ANY_NODE)
		return set_policy(start, bytes, MPOL_DEFAULT, 0, 0);
	return set_policy(start, bytes, MPOL_BIND, 1UL << node, MPOL_MF_MOVE | MPOL_MF_STRICT);
}

int pages_interleave(void *start, size_t bytes)
{
	unsigned long nodes = 0;

	for (int node = 0; node < MAX_NODES; node++)
		nodes |= (unsigned long)topology_is_default_node(node) << node;
	return set_policy(start, bytes, MPOL_INTERLEAVE, nodes, 0);
}

/* Given no nodes to move them to, move_pages() says where the pages are. */
int pages_count_on(const char *start, size_t bytes, int node, int64_t *count)
{
	const char *end = start + bytes;
	size_t page = getpagesize();

	while (start < end) {
		void *pages[PAGES_PER_QUERY];
		int64_t lengths[PAGES_PER_QUERY];
		int nodes[PAGES_PER_QUERY], asked = 0;

		for (; asked < PAGES_PER_QUERY && start < end; start += lengths[asked++]) {
			pages[asked] = (char *)start - (uintptr_t)start % page;
			lengths[asked] = min64(page - (uintptr_t)start % page, end - start);
		}
		if (move_pages(0, asked, pages, NULL, nodes, 0))
			return errno;
		for (int i = 0; i < asked; i++)
			if (node == ANY_NODE ? nodes[i] >= 0 : nodes[i] == node)
				*count += lengths[i];
	}
	return 0;
}

static lt_status read_limits(void)
{
	struct sysinfo system;
	struct memory_limits limits;

	TRY(cgroup_memory_limits(&limits));
	/* A sandbox may forbid the call. */
	if (sysinfo(&system)) {
		limits.swap = 0;
	} else {
		limits.ram = min64(limits.ram, (int64_t)system.totalram * system.mem_unit);
		limits.swap = min64(limits.swap, (int64_t)system.totalswap * system.mem_unit);
	}
	swap_limit = limits.swap;
	combined_limit = limits.combined;
	ram_limit = min64(min64(limits.ram, limits.combined), INT64_MAX / 2);
	return LT_OK;
}

lt_status pages_check_node(int node)
{
	void *probe;
	int error;

	if (!ram_limit)
		TRY(read_limits());
	if (node == ANY_NODE)
		return LT_OK;
	TRY(topology_load());
	if (!topology_has_node(node))
		return fail(LT_ERR_UNAVAILABLE, NULL,
			    "cpu:%d: this process may use no NUMA node %d with memory", node, node);
	probe = pages_map(1, 1);
	if (!probe)
		return fail_errno(errno, NULL, "cpu:%d", node);
	error = pages_bind(probe, 1, node);
	munmap(probe, 1);
	if (error == EPERM || error == EACCES || error == ENOSYS) {
		record_error(LT_ERR_UNAVAILABLE, error, NULL,
			     "cpu:%d: mbind is not allowed here (use the device \"cpu\", or give "
			     "the container CAP_SYS_NICE)",
			     node);
		return LT_ERR_UNAVAILABLE;
	}
	return error ? fail_errno(error, NULL, "cpu:%d: mbind", node) : LT_OK;
}

size_t pages_ram_limit(int node)
{
	return node == ANY_NODE ? ram_limit : min64(ram_limit, topology_node_bytes(node));
}

size_t pages_memory_limit(int node)
{
	return min64(pages_ram_limit(node) + swap_limit, combined_limit);
}
