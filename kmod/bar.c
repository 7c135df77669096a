// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mapping BARs into user space. Pages are inserted on fault, so that they can be revoked. */
#include <linux/io.h>
#include <linux/nospec.h>

#include "args.h"
#include "compat.h"
#include "device.h"

#define TM_BAR_PGOFF_SHIFT	(TENSORMEM_BAR_SHIFT - PAGE_SHIFT)
#define TM_COMBINED_SLOT	(TENSORMEM_BAR_COMBINED(0) >> TENSORMEM_BAR_SHIFT)

static pgoff_t tm_page_in_bar(pgoff_t pgoff)
{
	return pgoff & (BIT(TM_BAR_PGOFF_SHIFT) - 1);
}

void tm_bars_init(struct tm_device *device)
{
	int i;

	for (i = 0; i < TENSORMEM_BAR_COUNT; i++) {
		struct resource *resource = &device->pdev->resource[i];
		struct tm_bar *bar = &device->bars[i];

		bar->device = device;
		bar->start = resource->start;
		bar->length = pci_resource_len(device->pdev, i);
		/*
		 * A BAR that is smaller than a page may share that page with another device's BAR.
		 */
		if (resource->flags & IORESOURCE_MEM && resource->parent && bar->length &&
		    !offset_in_page(bar->start | bar->length))
			bar->properties |= TENSORMEM_BAR_MAPPABLE;
		if (resource->flags & IORESOURCE_PREFETCH)
			bar->properties |= TENSORMEM_BAR_PREFETCHABLE;
	}
}

/* Returns the BAR that an mmap() offset names, or NULL if that range cannot be mapped. */
struct tm_bar *tm_find_bar(struct tm_bar *bars, pgoff_t pgoff, unsigned long pages, bool *combined)
{
	unsigned long slot = pgoff >> TM_BAR_PGOFF_SHIFT, index = slot & ~TM_COMBINED_SLOT;
	u64 end = (u64)tm_page_in_bar(pgoff) + pages;
	struct tm_bar *bar;

	if (index >= TENSORMEM_BAR_COUNT)
		return NULL;
	bar = &bars[array_index_nospec(index, TENSORMEM_BAR_COUNT)];
	*combined = slot & TM_COMBINED_SLOT;
	if (!(bar->properties & TENSORMEM_BAR_MAPPABLE) ||
	    (*combined && !(bar->properties & TENSORMEM_BAR_PREFETCHABLE)))
		return NULL;
	return end <= bar->length >> PAGE_SHIFT && end <= BIT(TM_BAR_PGOFF_SHIFT) ? bar : NULL;
}

/* Returns NULL if there is no such BAR, or it cannot be mapped. */
struct tm_bar *tm_mappable_bar(struct tm_device *device, u32 index)
{
	struct tm_bar *bar;

	if (index >= TENSORMEM_BAR_COUNT)
		return NULL;
	bar = &device->bars[array_index_nospec(index, TENSORMEM_BAR_COUNT)];
	return bar->properties & TENSORMEM_BAR_MAPPABLE ? bar : NULL;
}

static void tm_bar_uncombine(struct tm_bar *bar)
{
	if (bar->combined)
		arch_io_free_memtype_wc(bar->start, bar->length);
	bar->combined = false;
}

static void tm_bar_vm_open(struct vm_area_struct *vma)
{
	struct tm_bar *bar = vma->vm_private_data;

	down_write(&bar->device->bar_lock);
	bar->vmas++;
	up_write(&bar->device->bar_lock);
}

static void tm_bar_vm_close(struct vm_area_struct *vma)
{
	struct tm_bar *bar = vma->vm_private_data;

	down_write(&bar->device->bar_lock);
	if (!--bar->vmas)
		tm_bar_uncombine(bar);
	up_write(&bar->device->bar_lock);
}

static vm_fault_t tm_bar_fault(struct vm_fault *vmf)
{
	struct tm_bar *bar = vmf->vma->vm_private_data;
	vm_fault_t result = VM_FAULT_SIGBUS;
	enum tm_bar_state state;

	down_read(&bar->device->bar_lock);
	state = bar->device->bar_state;
	if (state == TM_BARS_LIVE)
		result = vmf_insert_pfn(vmf->vma, vmf->address,
					PHYS_PFN(bar->start) + tm_page_in_bar(vmf->pgoff));
	else if (state == TM_BARS_GONE && bar->scratch)
		/* The scratch page is ordinary memory, and must keep that memory type. */
		result = vmf_insert_pfn_prot(vmf->vma, vmf->address, page_to_pfn(bar->scratch),
					     vm_get_page_prot(vmf->vma->vm_flags));
	up_read(&bar->device->bar_lock);
	if (state != TM_BARS_SUSPENDED)
		return result;

	/*
	 * Do not wait for the reset here: it takes locks that are ordered before mmap_lock. Return,
	 * which drops mmap_lock, and let the access fault again.
	 */
	schedule_timeout_killable(1);
	return VM_FAULT_NOPAGE;
}

static const struct vm_operations_struct tm_bar_vm_ops = {
	.open = tm_bar_vm_open,
	.close = tm_bar_vm_close,
	.fault = tm_bar_fault,
};

/* A page cannot have two memory types at once, so the first mapping decides the type. */
static int tm_bar_add_vma(struct tm_bar *bar, bool combined)
{
	if (bar->device->bar_state == TM_BARS_GONE)
		return -ENODEV;
	if (bar->vmas && bar->combined != combined)
		return -EBUSY;
	if (!bar->vmas && combined) {
		int err = arch_io_reserve_memtype_wc(bar->start, bar->length);

		if (err)
			return err;
	}
	bar->combined = combined;
	bar->vmas++;
	return 0;
}

int tm_bar_mmap(struct tm_device *device, struct vm_area_struct *vma)
{
	struct tm_bar *bar;
	bool combined;
	int err;

	bar = tm_find_bar(device->bars, vma->vm_pgoff, vma_pages(vma), &combined);
	if (!bar || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	down_write(&device->bar_lock);
	err = tm_bar_add_vma(bar, combined);
	up_write(&device->bar_lock);
	if (err)
		return err;

	vm_flags_mod(vma, VM_IO | VM_PFNMAP | VM_DONTEXPAND | VM_DONTDUMP, 0);
	vma->vm_page_prot = pgprot_decrypted(combined ? pgprot_writecombine(vma->vm_page_prot) :
							pgprot_noncached(vma->vm_page_prot));
	vma->vm_ops = &tm_bar_vm_ops;
	vma->vm_private_data = bar;
	return 0;
}

/* Unless @state is TM_BARS_LIVE, no page of a BAR is mapped when this returns. */
void tm_bars_set_state(struct tm_device *device, enum tm_bar_state state)
{
	int i;

	lockdep_assert_held(&device->lock);
	down_write(&device->bar_lock);
	device->bar_state = state;
	if (state != TM_BARS_LIVE && device->file)
		unmap_mapping_range(device->file->f_mapping, 0, TENSORMEM_STATUS_OFFSET, true);
	if (state == TM_BARS_GONE)
		for (i = 0; i < TENSORMEM_BAR_COUNT; i++)
			tm_bar_uncombine(&device->bars[i]);
	up_write(&device->bar_lock);
}

long tm_ioctl_no_sigbus(struct tm_device *device, void __user *user)
{
	struct tensormem_no_sigbus args;
	struct page *scratch;
	struct tm_bar *bar;
	int err = tm_read(args, reserved, 0, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	if (tm_stopped(device))
		return -ENODEV;
	bar = tm_mappable_bar(device, args.bar);
	if (!bar)
		return -EINVAL;
	scratch = alloc_page(GFP_KERNEL_ACCOUNT);
	if (!scratch)
		return -ENOMEM;
	memset(page_address(scratch), 0xff, PAGE_SIZE);

	down_write(&device->bar_lock);
	if (!bar->scratch)
		swap(bar->scratch, scratch);
	up_write(&device->bar_lock);
	if (scratch)
		__free_page(scratch);
	return 0;
}

/* The file is being released, so nothing maps the pages any more. */
void tm_bars_free_scratch(struct tm_device *device)
{
	struct tm_bar *bar;

	for (bar = device->bars; bar < device->bars + TENSORMEM_BAR_COUNT; bar++) {
		if (bar->scratch)
			__free_page(bar->scratch);
		bar->scratch = NULL;
	}
}
