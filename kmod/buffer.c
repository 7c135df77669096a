// SPDX-License-Identifier: GPL-2.0 OR MIT
/* What all buffers share, however they got their pages. */
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "buffer.h"

static DEFINE_MUTEX(all_buffers_lock);
static LIST_HEAD(all_buffers);

/*
 * Charges the pages before anything large is allocated, so that a request far past the limit fails
 * cheaply.
 */
struct tm_buffer *tm_buffer_new(u64 length, void (*put_pages)(struct tm_buffer *buffer))
{
	unsigned long count = length >> PAGE_SHIFT;
	struct tm_buffer *buffer;
	int err;

	if (!length || offset_in_page(length) || length > LONG_MAX)
		return ERR_PTR(-EINVAL);
	buffer = kzalloc(sizeof(*buffer), GFP_KERNEL_ACCOUNT);
	if (!buffer)
		return ERR_PTR(-ENOMEM);
	buffer->put_pages = put_pages;
	buffer->maker = get_task_pid(current, PIDTYPE_TGID);
	mutex_init(&buffer->lock);
	INIT_LIST_HEAD(&buffer->link);
	INIT_LIST_HEAD(&buffer->mappings);

	if (count > tm_memlock_limit())
		err = -EDQUOT;
	else if (count > totalram_pages())
		err = -ENOMEM;
	else
		err = tm_charge_up_to(&buffer->charge, count, tm_memlock_limit());
	if (err)
		goto free;

	/*
	 * The page array alone may exceed the cgroup's limit. Fail rather than invoke the OOM
	 * killer.
	 */
	buffer->pages = kvmalloc_array(count, sizeof(*buffer->pages),
				       GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (buffer->pages)
		return buffer;
	err = -ENOMEM;
free:
	tm_buffer_free(buffer);
	return ERR_PTR(err);
}

/* Records where the pages lie, and adds the buffer to the list of all buffers. */
void tm_buffer_complete(struct tm_buffer *buffer)
{
	unsigned long first = page_to_pfn(buffer->pages[0]), i;

	buffer->node = page_to_nid(buffer->pages[0]);
	buffer->properties |= TENSORMEM_BUFFER_CONTIGUOUS;
	for (i = 1; i < buffer->count; i++) {
		if (page_to_nid(buffer->pages[i]) != buffer->node)
			buffer->node = NUMA_NO_NODE;
		if (page_to_pfn(buffer->pages[i]) != first + i)
			buffer->properties &= ~TENSORMEM_BUFFER_CONTIGUOUS;
		cond_resched();
	}

	mutex_lock(&all_buffers_lock);
	list_add_tail(&buffer->link, &all_buffers);
	mutex_unlock(&all_buffers_lock);
}

void tm_buffer_free(struct tm_buffer *buffer)
{
	/* Release the pages first, so that the totals never show less than is held. */
	buffer->put_pages(buffer);

	mutex_lock(&all_buffers_lock);
	list_del(&buffer->link);
	tm_uncharge(&buffer->charge);
	mutex_unlock(&all_buffers_lock);

	kvfree(buffer->pages);
	put_pid(buffer->maker);
	mutex_destroy(&buffer->lock);
	kfree(buffer);
}

void tm_buffer_totals(unsigned long *buffers, u64 *bytes)
{
	struct tm_buffer *buffer;

	*buffers = 0;
	*bytes = 0;
	mutex_lock(&all_buffers_lock);
	list_for_each_entry(buffer, &all_buffers, link) {
		++*buffers;
		*bytes += tm_buffer_length(buffer);
	}
	mutex_unlock(&all_buffers_lock);
}

/*
 * The listing includes buffers that have no descriptor left, and that only a mapping or a device
 * still holds.
 */
void tm_buffer_list(struct seq_file *out, bool all_users)
{
	struct tm_buffer *buffer;

	mutex_lock(&all_buffers_lock);
	list_for_each_entry(buffer, &all_buffers, link) {
		bool allocated = buffer->properties & TENSORMEM_BUFFER_ALLOCATED;
		kuid_t uid = buffer->charge.cred->user->uid;

		if (!all_users && !uid_eq(uid, out->file->f_cred->uid))
			continue;
		seq_printf(out, "buffer:\tuid=%u pid=%d node=%d bytes=%llu charged=%llu kind=%s\n",
			   from_kuid_munged(seq_user_ns(out), uid), pid_vnr(buffer->maker),
			   buffer->node, tm_buffer_length(buffer),
			   (u64)buffer->charge.pages << PAGE_SHIFT,
			   allocated ? "allocated" : "pinned");
	}
	mutex_unlock(&all_buffers_lock);
}
