/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A buffer is an array of pinned or allocated pages, exported as a dma-buf. */
#ifndef TENSORMEM_BUFFER_H
#define TENSORMEM_BUFFER_H

#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/pid.h>

#include "account.h"
#include "tensormem.h"

struct dma_buf;
struct seq_file;

/**
 * struct tm_buffer - pinned or allocated pages
 * @pages: the array, with room for the whole buffer
 * @count: how many pages are held so far
 * @file_pages: how many of them belonged to a file when they were pinned
 * @properties: TENSORMEM_BUFFER_*
 * @node: the NUMA node of every page, or NUMA_NO_NODE
 * @put_pages: gives the @count pages back
 * @charge: the charge on the user who made the buffer
 * @maker: the process that made the buffer, for listings
 * @link: in the list of all buffers, once it is complete
 * @lock: protects @mappings
 * @mappings: a struct tm_attachment for each device that has the buffer mapped
 */
struct tm_buffer {
	struct page **pages;
	unsigned long count;
	unsigned long file_pages;
	u32 properties;
	int node;
	void (*put_pages)(struct tm_buffer *buffer);
	struct tm_charge charge;
	struct pid *maker;
	struct list_head link;
	struct mutex lock;	/* never held across an allocation */
	struct list_head mappings;
};

static inline u64 tm_buffer_length(const struct tm_buffer *buffer)
{
	return (u64)buffer->count << PAGE_SHIFT;
}

/* buffer.c */
struct tm_buffer *tm_buffer_new(u64 length, void (*put_pages)(struct tm_buffer *buffer));
void tm_buffer_complete(struct tm_buffer *buffer);
void tm_buffer_free(struct tm_buffer *buffer);
void tm_buffer_totals(unsigned long *buffers, u64 *bytes);
void tm_buffer_list(struct seq_file *out, bool all_users);

/* pin.c, allocate.c */
struct tm_buffer *tm_pin(u64 address, u64 length, bool read_only);
bool tm_is_detached(const struct tm_buffer *buffer);
struct tm_buffer *tm_allocate(u64 length, int node, bool contiguous);

#define TM_MAX_CONTIGUOUS_BYTES ((u64)MAX_ORDER_NR_PAGES << PAGE_SHIFT)

/* In export.c. Returns a descriptor that owns the buffer. On failure it frees the buffer. */
int tm_export(struct tm_buffer *buffer);

/* Returns NULL for another driver's dma-buf. */
struct tm_buffer *tm_buffer_of(struct dma_buf *dmabuf);

#endif
