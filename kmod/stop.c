// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The one path by which a device is taken from its opener, and how the opener is told. */
#include <linux/dma-mapping.h>
#include <linux/poll.h>

#include "compat.h"
#include "device.h"

/*
 * Ends the device's DMA, and then tells the opener. It takes no lock, so that a dma-buf's exporter
 * can call it. tm_take_back() must follow.
 */
void tm_halt(struct tm_device *device, u32 reason)
{
	struct pci_dev *pdev = device->pdev;

	pci_clear_master(pdev);
	if (pci_device_is_present(pdev))
		pci_wait_for_pending_transaction(pdev);
	cmpxchg(&device->status->stopped, 0, reason);
	wake_up_all(&device->wait);
}

/* @reset, unless it is NULL, runs while the memory that the device knows of is still in place. */
void tm_take_back(struct tm_device *device, u32 reason, void (*reset)(struct tm_device *device))
{
	lockdep_assert_held(&device->lock);
	if (device->running) {
		/* The device may still hold bus addresses: stop it before the pages go back. */
		tm_halt(device, reason);
		tm_bars_set_state(device, TM_BARS_GONE);
		tm_revoke_exports(device);
		tm_irqs_off(device);
		device->running = false;
	}
	if (reset)
		reset(device);
	tm_unmap_all(device);
}

void tm_stop(struct tm_device *device, u32 reason)
{
	tm_lock(device);
	tm_take_back(device, reason, NULL);
	mutex_unlock(&device->lock);
}

void tm_stop_work(struct work_struct *work)
{
	struct tm_device *device = container_of(work, struct tm_device, stop_work);

	tm_lock(device);
	/* The device may have been closed and opened again since the work was queued. */
	if (tm_stopped(device))
		tm_take_back(device, tm_stopped(device), NULL);
	mutex_unlock(&device->lock);
}

__poll_t tm_stop_poll(struct file *file, struct poll_table_struct *wait)
{
	struct tm_device *device = file->private_data;

	poll_wait(file, &device->wait, wait);
	return tm_stopped(device) ? EPOLLIN | EPOLLRDNORM | EPOLLHUP : 0;
}

int tm_status_mmap(struct tm_device *device, struct vm_area_struct *vma)
{
	if (vma_pages(vma) != 1 || !(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	if (vma->vm_flags & VM_WRITE)
		return -EACCES;
	vm_flags_mod(vma, VM_DONTEXPAND, VM_MAYWRITE);
	return remap_pfn_range(vma, vma->vm_start, PHYS_PFN(virt_to_phys(device->status)),
			       PAGE_SIZE, vma->vm_page_prot);
}
