// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Buffers made of the caller's own memory. */
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/semaphore.h>

#include "buffer.h"
#include "compat.h"

/* After this many pages, the task may be rescheduled or killed. */
#define TM_PIN_BATCH 4096UL
#define TM_PIN_TRIES 10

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

static bool tm_has_zone_movable(void)
{
	int node;

	for_each_online_node(node)
		if (populated_zone(&NODE_DATA(node)->node_zones[ZONE_MOVABLE]))
			return true;
	return false;
}

static bool tm_is_movable_hugetlb(unsigned long address)
{
	struct page *page;
	bool found;

	if (get_user_pages_fast_only(address, 1, 0, &page) != 1)
		return false;
	found = PageHuge(page) && is_zone_movable_page(page);
	put_page(page);
	return found;
}

static int tm_try_pin(unsigned long address, unsigned long count, unsigned int write,
		      struct page **pages)
{
	static struct semaphore turn = __SEMAPHORE_INITIALIZER(turn, 1);
	bool may_move = tm_has_zone_movable(), has_turn;
	int pinned;

	/* Older kernels cannot move a hugetlb page for a pin, and warn if they are asked to. */
	if (may_move && !TM_PIN_MOVES_HUGETLB) {
		if (tm_is_movable_hugetlb(address))
			return -ENOMEM;
		count = min(count, (PMD_SIZE - (address & ~PMD_MASK)) >> PAGE_SHIFT);
	}
	/*
	 * Two tasks that try to move the same pages keep each other from doing so, for seconds. So
	 * they take turns. The wait is bounded, because a fault can stall a turn for ever.
	 */
	has_turn = may_move && !down_timeout(&turn, HZ);
	pinned = pin_user_pages_fast(address, count, FOLL_LONGTERM | write, pages);
	if (has_turn)
		up(&turn);
	return pinned;
}

/* A long-term pin cannot be in ZONE_MOVABLE, which gives it two ways to fail needlessly. */
static int tm_pin_some(unsigned long address, unsigned long count, unsigned int write,
		       struct page **pages)
{
	int pinned = tm_try_pin(address, count, write, pages), tries;

	/* Its own faults cannot use a huge page that was reserved there, but other faults can. */
	if (pinned == -EFAULT && get_user_pages_fast(address, 1, write, pages) == 1) {
		put_page(pages[0]);
		pinned = tm_try_pin(address, count, write, pages);
	}
	/* A page cannot move while I/O, or anything else, holds a reference. */
	for (tries = 1; pinned == -ENOMEM && tries < TM_PIN_TRIES; tries++) {
		if (schedule_timeout_killable(1 + get_random_u32() % tries))
			break;
		pinned = tm_try_pin(address, count, write, pages);
	}
	return pinned;
}

static int tm_pin_pages(struct tm_buffer *buffer, unsigned long address, unsigned long count,
			bool read_only)
{
	while (buffer->count < count) {
		unsigned long next = address + (buffer->count << PAGE_SHIFT);
		unsigned long batch = min(count - buffer->count, TM_PIN_BATCH);
		bool write = !read_only || tm_is_copied_on_write(next, &batch);
		int pinned = tm_pin_some(next, batch, write ? FOLL_WRITE : 0,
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

static unsigned long tm_count_file_pages(const struct tm_buffer *buffer)
{
	unsigned long count = 0, i;

	for (i = 0; i < buffer->count; i++) {
		struct folio *folio = page_folio(buffer->pages[i]);

		count += !folio_test_anon(folio) && READ_ONCE(folio->mapping);
		cond_resched();
	}
	return count;
}

/* A pin keeps a page from being freed or moved, but not from being cut out of its file. */
bool tm_is_detached(const struct tm_buffer *buffer)
{
	return buffer->file_pages && tm_count_file_pages(buffer) < buffer->file_pages;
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
	buffer->file_pages = tm_count_file_pages(buffer);
	tm_buffer_complete(buffer);
	return buffer;
}
