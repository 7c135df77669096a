/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A PCI device that is bound to this driver. */
#ifndef TENSORMEM_DEVICE_H
#define TENSORMEM_DEVICE_H

#include <linux/cdev.h>
#include <linux/pci.h>
#include <linux/rwsem.h>
#include <linux/xarray.h>

#include "tensormem.h"

/**
 * struct tm_bar - a BAR, and how user space has it mapped
 * @device: its owner
 * @start: physical address
 * @length: in bytes
 * @properties: TENSORMEM_BAR_*
 * @vmas: how many mappings there are
 * @combined: the mappings are write-combined, and that memory type is reserved
 */
struct tm_bar {
	struct tm_device *device;
	resource_size_t start;
	resource_size_t length;
	u32 properties;
	unsigned int vmas;
	bool combined;
};

enum tm_bar_state {
	TM_BARS_LIVE,
	TM_BARS_SUSPENDED,	/* accesses wait for a reset to end */
	TM_BARS_GONE,		/* an access raises SIGBUS */
};

/**
 * struct tm_device - a bound device, which outlives its binding while a file is open
 * @dev: the class device, which counts the references
 * @cdev: its node
 * @lock: protects the fields down to @vector_count. It is never held across an access
 *	to user memory, which could stall an unplug for ever.
 * @pdev: NULL once unbound
 * @file: the one opener, or NULL
 * @clean: the device has been reset since it was last used
 * @was_opened: user space has opened the device
 * @mappings: struct tm_mapping, by id
 * @vectors: an eventfd for each interrupt
 * @vector_count: the number of @vectors
 * @bar_lock: nests inside @lock and mmap_lock; protects @bars and @bar_state
 * @bars: the BARs, as they were at probe
 * @bar_state: what an access to a BAR does
 * @old_dma_parms: the DMA parameters to restore for the next driver
 */
struct tm_device {
	struct device dev;
	struct cdev cdev;

	struct mutex lock;	/* taken before bar_lock and any buffer's lock */
	struct pci_dev *pdev;
	struct file *file;
	bool clean;
	bool was_opened;
	struct xarray mappings;
	struct eventfd_ctx **vectors;
	unsigned int vector_count;

	struct rw_semaphore bar_lock;
	struct tm_bar bars[TENSORMEM_BAR_COUNT];
	enum tm_bar_state bar_state;

	struct device_dma_parameters old_dma_parms;
};

/* Takes @lock, or returns -ENODEV without it if the device has been unbound. */
static inline int tm_lock_bound(struct tm_device *device)
{
	mutex_lock(&device->lock);
	if (device->pdev)
		return 0;
	mutex_unlock(&device->lock);
	return -ENODEV;
}

/* device.c */
extern const struct file_operations tm_device_fops;
void tm_device_take_back(struct tm_device *device, int (*reset)(struct pci_dev *pdev));

/*
 * In isolation.c. tm_isolation_fault() returns NULL if the device is isolated, and otherwise a word
 * that says why not.
 */
const char *tm_isolation_fault(struct pci_dev *pdev);
int tm_check_isolation(struct pci_dev *pdev, struct file *file);

/* dma.c */
long tm_ioctl_set_dma_mask(struct tm_device *device, void __user *user);
long tm_ioctl_map(struct tm_device *device, void __user *user);
long tm_ioctl_unmap(struct tm_device *device, void __user *user);
long tm_ioctl_sync(struct tm_device *device, void __user *user);
void tm_unmap_all(struct tm_device *device);
u32 tm_list_segments(const struct sg_table *table, struct tensormem_segment *segments);

/* bar.c */
void tm_bars_init(struct tm_device *device);
int tm_bar_mmap(struct file *file, struct vm_area_struct *vma);
void tm_bars_set_state(struct tm_device *device, enum tm_bar_state state);
struct tm_bar *tm_find_bar(struct tm_bar *bars, pgoff_t pgoff, unsigned long pages, bool *combined);

/* irq.c */
long tm_ioctl_set_irqs(struct tm_device *device, void __user *user);
void tm_irqs_off(struct tm_device *device);

#endif
