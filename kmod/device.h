/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A PCI device that is bound to this driver. */
#ifndef TENSORMEM_DEVICE_H
#define TENSORMEM_DEVICE_H

#include <linux/cdev.h>
#include <linux/pci.h>
#include <linux/rwsem.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "tensormem.h"

#define TM_DEFAULT_DMA_BITS 32

struct dma_buf;

/**
 * struct tm_bar - a BAR, and how user space has it mapped
 * @device: its owner
 * @start: physical address
 * @length: in bytes
 * @properties: TENSORMEM_BAR_*
 * @vmas: how many mappings there are
 * @combined: the mappings are write-combined, and that memory type is reserved
 * @scratch: what the mappings show once the device has stopped, or NULL for SIGBUS
 */
struct tm_bar {
	struct tm_device *device;
	resource_size_t start;
	resource_size_t length;
	u32 properties;
	unsigned int vmas;
	bool combined;
	struct page *scratch;
};

enum tm_bar_state {
	TM_BARS_LIVE,
	TM_BARS_SUSPENDED,	/* accesses wait for a reset to end */
	TM_BARS_GONE,		/* an access raises SIGBUS, or goes to the scratch page */
};

/**
 * struct tm_device - a bound device, which outlives its binding while a file is open
 * @dev: the class device, which counts the references
 * @cdev: its node
 * @pdev: the PCI device, to which this holds a reference
 * @bridge: the bridge above it, likewise, or NULL
 * @group: its IOMMU group, likewise, or NULL
 * @idle_config: configuration space as it was at probe, with bus mastering off
 * @old_dma_parms: the DMA parameters to restore for the next driver
 * @resetting: this driver is resetting the device; changes under its PCI lock and @lock
 * @lock: protects the fields down to @vector_count. It is never held across an access
 *	to user memory, which could stall an unplug for ever, nor across a reset.
 * @bound: this driver still has the device
 * @file: the one opener, or NULL
 * @isolated: the device was isolated when it was opened
 * @running: the opener has not yet had everything taken back
 * @resettable: the last attempt to reset the device found a way to do it
 * @clean: the device has been reset since it was last used
 * @was_opened: user space has opened the device
 * @mappings: struct tm_mapping, by id
 * @vectors: an eventfd for each interrupt
 * @vector_count: the number of @vectors
 * @status: a page that the opener may map; only tm_halt() sets a reason in it
 * @wait: where poll() waits for that, and tm_lock() for the end of a reset
 * @stop_work: finishes a stop that began where @lock could not be taken
 * @user: the opener's user, or INVALID_UID; under the lock in isolation.c
 * @exports: the ranges of BARs that are not yet revoked; under the lock in peer.c
 * @bar_lock: nests inside @lock and mmap_lock; protects @bars and @bar_state
 * @bars: the BARs, as they were at probe
 * @bar_state: what an access to a BAR does
 *
 * The order of the locks is: the bridge's, the PCI device's, @lock, and then any other.
 */
struct tm_device {
	struct device dev;
	struct cdev cdev;
	struct pci_dev *pdev;
	struct pci_dev *bridge;
	struct iommu_group *group;
	struct pci_saved_state *idle_config;
	struct device_dma_parameters old_dma_parms;
	bool resetting;

	struct mutex lock;	/* taken before bar_lock and any buffer's lock */
	bool bound;
	struct file *file;
	bool isolated;
	bool running;
	bool resettable;
	bool clean;
	bool was_opened;
	struct xarray mappings;
	struct eventfd_ctx **vectors;
	unsigned int vector_count;

	struct tensormem_status *status;
	wait_queue_head_t wait;
	struct work_struct stop_work;
	kuid_t user;
	struct list_head exports;

	struct rw_semaphore bar_lock;
	struct tm_bar bars[TENSORMEM_BAR_COUNT];
	enum tm_bar_state bar_state;
};

static inline struct tm_device *to_tm_device(struct device *dev)
{
	return container_of(dev, struct tm_device, dev);
}

/* Returns 0, or the TENSORMEM_STOP_* for which the opener's device was stopped. */
static inline u32 tm_stopped(const struct tm_device *device)
{
	return READ_ONCE(device->status->stopped);
}

/* Takes @lock, outside any reset. A caller that holds the PCI device's lock never waits for one. */
static inline void tm_lock(struct tm_device *device)
{
	mutex_lock(&device->lock);
	while (device->resetting) {
		mutex_unlock(&device->lock);
		wait_event(device->wait, !READ_ONCE(device->resetting));
		mutex_lock(&device->lock);
	}
}

/* Takes @lock for the opener, or returns -ENODEV without it if the device has stopped. */
static inline int tm_lock_running(struct tm_device *device)
{
	tm_lock(device);
	if (!tm_stopped(device))
		return 0;
	mutex_unlock(&device->lock);
	return -ENODEV;
}

/* pci.c */
extern struct class tm_class;

/* device.c */
extern const struct file_operations tm_device_fops;

/* stop.c */
#define TM_STOP_CLOSED U32_MAX	/* a reason that no opener is left to see */

void tm_halt(struct tm_device *device, u32 reason);
void tm_take_back(struct tm_device *device, u32 reason, void (*reset)(struct tm_device *device));
void tm_stop(struct tm_device *device, u32 reason);
void tm_stop_work(struct work_struct *work);
__poll_t tm_stop_poll(struct file *file, struct poll_table_struct *wait);
int tm_status_mmap(struct tm_device *device, struct vm_area_struct *vma);

/* reset.c */
void tm_lock_for_reset(struct tm_device *device);
void tm_unlock_after_reset(struct tm_device *device);
int tm_reset(struct tm_device *device);
void tm_clean(struct tm_device *device);
void tm_clean_in_remove(struct tm_device *device);
long tm_ioctl_reset(struct tm_device *device, void __user *user);

/* events.c */
extern const struct pci_error_handlers tm_error_handlers;
extern const struct dev_pm_ops tm_pm_ops;
void tm_shutdown(struct pci_dev *pdev);

/*
 * In isolation.c. tm_isolation_fault() returns NULL if the device is isolated, and otherwise a word
 * that says why not.
 */
const char *tm_isolation_fault(struct pci_dev *pdev);
int tm_check_isolation(struct pci_dev *pdev, struct file *file);
int tm_group_claim(struct tm_device *device, kuid_t user);
void tm_group_unclaim(struct tm_device *device);
void tm_group_stop_others(struct tm_device *device);

/* dma.c */
long tm_ioctl_set_dma_mask(struct tm_device *device, void __user *user);
long tm_ioctl_map(struct tm_device *device, void __user *user);
long tm_ioctl_unmap(struct tm_device *device, void __user *user);
long tm_ioctl_sync(struct tm_device *device, void __user *user);
void tm_unmap_all(struct tm_device *device);
u32 tm_list_segments(const struct sg_table *table, struct tensormem_segment *segments);

/* bar.c */
void tm_bars_init(struct tm_device *device);
int tm_bar_mmap(struct tm_device *device, struct vm_area_struct *vma);
struct tm_bar *tm_mappable_bar(struct tm_device *device, u32 index);
long tm_ioctl_no_sigbus(struct tm_device *device, void __user *user);
void tm_bars_free_scratch(struct tm_device *device);
void tm_bars_set_state(struct tm_device *device, enum tm_bar_state state);
struct tm_bar *tm_find_bar(struct tm_bar *bars, pgoff_t pgoff, unsigned long pages, bool *combined);

/* peer.c */
long tm_ioctl_export(struct tm_device *device, void __user *user);
long tm_ioctl_revoke(struct tm_device *device, void __user *user);
void tm_revoke_exports(struct tm_device *device);
bool tm_is_bar_export(const struct dma_buf *dmabuf);

/* irq.c */
long tm_ioctl_set_irqs(struct tm_device *device, void __user *user);
void tm_irqs_off(struct tm_device *device);

#endif
