// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Buffers made of new pages. */
#include <linux/cpuset.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>

#include "buffer.h"

/* Long runs make short scatterlists, and let an IOMMU use its large pages. */
#define TM_RUN_PAGES min_t(unsigned long, SZ_2M >> PAGE_SHIFT, MAX_ORDER_NR_PAGES)

static void tm_free_pages(struct tm_buffer *buffer)
{
	unsigned long i;

	for (i = 0; i < buffer->count; i++) {
		put_page(buffer->pages[i]);
		cond_resched();
	}
}

/* Appends @count consecutive pages. Each has its own refcount, so that it can be mapped. */
static bool tm_add_run(struct tm_buffer *buffer, unsigned long count, int node, gfp_t effort)
{
	gfp_t gfp = GFP_HIGHUSER | __GFP_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | effort;
	unsigned int order = order_base_2(count);
	unsigned long i;
	struct page *run;

	if (node == NUMA_NO_NODE)
		run = alloc_pages(gfp, order);
	else
		run = alloc_pages_node(node, gfp | __GFP_THISNODE, order);
	if (!run)
		return false;

	split_page(run, order);
	for (i = 0; i < 1UL << order; i++) {
		if (i < count)
			buffer->pages[buffer->count++] = run + i;
		else
			put_page(run + i);
	}
	return true;
}

/* __GFP_RETRY_MAYFAIL reclaims memory, but fails rather than invoke the OOM killer. */
static int tm_add_pages(struct tm_buffer *buffer, unsigned long count, int node)
{
	bool try_runs = true;

	while (buffer->count < count) {
		if (fatal_signal_pending(current))
			return -EINTR;
		try_runs = try_runs && count - buffer->count >= TM_RUN_PAGES &&
			   tm_add_run(buffer, TM_RUN_PAGES, node, __GFP_NORETRY);
		if (!try_runs && !tm_add_run(buffer, 1, node, __GFP_RETRY_MAYFAIL))
			return -ENOMEM;
		cond_resched();
	}
	return 0;
}

static bool tm_may_use_node(int node)
{
	return node >= 0 && node < nr_node_ids && node_state(node, N_MEMORY) &&
	       node_isset(node, cpuset_current_mems_allowed);
}

struct tm_buffer *tm_allocate(u64 length, int node, bool contiguous)
{
	unsigned long count = length >> PAGE_SHIFT;
	struct tm_buffer *buffer;
	int err;

	if (contiguous && length > TM_MAX_CONTIGUOUS_BYTES)
		return ERR_PTR(-EINVAL);
	if (node != NUMA_NO_NODE && !tm_may_use_node(node))
		return ERR_PTR(-ENODEV);
	buffer = tm_buffer_new(length, tm_free_pages);
	if (IS_ERR(buffer))
		return buffer;

	buffer->properties = TENSORMEM_BUFFER_ALLOCATED | TENSORMEM_BUFFER_MAPPABLE;
	if (contiguous)
		err = tm_add_run(buffer, count, node, __GFP_RETRY_MAYFAIL) ? 0 : -ENOMEM;
	else
		err = tm_add_pages(buffer, count, node);
	if (err) {
		tm_buffer_free(buffer);
		return ERR_PTR(err);
	}
	tm_buffer_complete(buffer);
	return buffer;
}
