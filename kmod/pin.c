// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Buffers made of the caller's own memory. */
#include <linux/mm.h>
#include <linux/sched/signal.h>

#include "buffer.h"

/* After this many pages, the task may be rescheduled or killed. */
#define TM_PIN_BATCH 4096UL

static void tm_unpin(struct tm_buffer *buffer)
{
	bool dirty = !(buffer->properties & TENSORMEM_BUFFER_READ_ONLY);
	unsigned long done;

	for (done = 0; done < buffer->count; done += TM_PIN_BATCH) {
		unpin_user_pages_dirty_lock(buffer->pages + done,
					    min(buffer->count - done, TM_PIN_BATCH), dirty);
		cond_resched();
	}
}

/*
 * Private memory that has not been written maps a shared page, which the first write replaces.
 * Older kernels would pin the shared page, and miss the write, unless they are asked for a writable
 * pin. This also cuts @count down to the pages of one VMA.
 */
static bool tm_is_copied_on_write(unsigned long address, unsigned long *count)
{
	struct vm_area_struct *vma;
	bool copied = false;

	mmap_read_lock(current->mm);
	vma = vma_lookup(current->mm, address);
	if (vma) {
		copied = (vma->vm_flags & (VM_WRITE | VM_SHARED)) == VM_WRITE;
		*count = min(*count, (vma->vm_end - address) >> PAGE_SHIFT);
	}
	mmap_read_unlock(current->mm);
	return copied;
}

static int tm_pin_pages(struct tm_buffer *buffer, unsigned long address, unsigned long count,
			bool read_only)
{
	while (buffer->count < count) {
		unsigned long next = address + (buffer->count << PAGE_SHIFT);
		unsigned long batch = min(count - buffer->count, TM_PIN_BATCH);
		bool write = !read_only || tm_is_copied_on_write(next, &batch);
		int pinned = pin_user_pages_fast(next, batch,
						 FOLL_LONGTERM | (write ? FOLL_WRITE : 0),
						 buffer->pages + buffer->count);

		if (pinned <= 0)
			return pinned == -ENOMEM || pinned == -EINTR ? pinned : -EFAULT;
		buffer->count += pinned;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

/* Inspects the pages themselves, because the VMAs that led to them may be gone already. */
static int tm_inspect_pages(struct tm_buffer *buffer, bool read_only)
{
	struct folio *previous = NULL;
	unsigned long held = 0, i;

	buffer->properties |= TENSORMEM_BUFFER_MAPPABLE;
	for (i = 0; i < buffer->count; i++) {
		struct folio *folio = page_folio(buffer->pages[i]);
		bool in_memory_only = folio_test_swapbacked(folio) || folio_test_hugetlb(folio);

		if (folio == previous)
			continue;
		previous = folio;

		/* File systems cannot write back a page that changes without a fault. */
		if (!read_only && !in_memory_only && !folio_test_anon(folio) &&
		    READ_ONCE(folio->mapping))
			return -EFAULT;
		if (!in_memory_only || folio_test_anon(folio))
			buffer->properties &= ~TENSORMEM_BUFFER_MAPPABLE;
		/* A pin on one page holds the whole of its huge page. */
		held += folio_nr_pages(folio);
		cond_resched();
	}
	return tm_charge_up_to(&buffer->charge, held, tm_memlock_limit());
}

struct tm_buffer *tm_pin(u64 address, u64 length, bool read_only)
{
	struct tm_buffer *buffer;
	unsigned long end;
	int err;

	if (offset_in_page(address) || address > ULONG_MAX ||
	    check_add_overflow((unsigned long)address, (unsigned long)length, &end))
		return ERR_PTR(-EINVAL);
	buffer = tm_buffer_new(length, tm_unpin);
	if (IS_ERR(buffer))
		return buffer;

	/* Stay read-only until the pages are accepted, so that a refusal marks no page dirty. */
	buffer->properties = TENSORMEM_BUFFER_READ_ONLY;
	err = tm_pin_pages(buffer, address, length >> PAGE_SHIFT, read_only);
	if (!err)
		err = tm_inspect_pages(buffer, read_only);
	if (err) {
		tm_buffer_free(buffer);
		return ERR_PTR(err);
	}
	if (!read_only)
		buffer->properties &= ~TENSORMEM_BUFFER_READ_ONLY;
	tm_buffer_complete(buffer);
	return buffer;
}
