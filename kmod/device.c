// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/tensormem-<pci address>: handing a device to its one opener, and taking it back. */
#include <linux/dma-mapping.h>
#include <linux/module.h>

#include "args.h"
#include "device.h"

#define TM_DEFAULT_DMA_BITS 32

static bool tm_is_resettable(const struct pci_dev *pdev)
{
	return pdev->reset_methods[0];
}

/*
 * Unbinding holds the PCI device's lock and then takes ours. A reset takes them in the other order,
 * so it may only trylock.
 */
static int tm_reset(struct tm_device *device)
{
	int err = pci_try_reset_function(device->pdev);

	return !err || err == -EAGAIN ? err : -EIO;
}

static int tm_hand_out(struct tm_device *device, struct file *file)
{
	struct pci_dev *pdev = device->pdev;
	int err;

	if (device->file)
		return -EBUSY;
	err = tm_check_isolation(pdev, file);
	if (!err && !device->clean && tm_is_resettable(pdev))
		err = tm_reset(device);
	if (!err)
		err = dma_set_mask(&pdev->dev, DMA_BIT_MASK(TM_DEFAULT_DMA_BITS));
	if (err)
		return err;

	/*
	 * Lift the limits on segments, so that an IOMMU maps a whole buffer as one range. At a
	 * boundary it would pad a segment, and so map whatever memory follows.
	 */
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	dma_set_seg_boundary(&pdev->dev, ULONG_MAX);
	pci_set_master(pdev);
	device->clean = false;
	device->was_opened = true;
	device->file = file;
	return 0;
}

/* The caller has made sure that no BAR is mapped. */
void tm_device_take_back(struct tm_device *device, int (*reset)(struct pci_dev *pdev))
{
	struct pci_dev *pdev = device->pdev;
	bool present = pci_device_is_present(pdev);

	/* The device may still hold bus addresses: stop it before the pages go back. */
	pci_clear_master(pdev);
	if (present)
		pci_wait_for_pending_transaction(pdev);
	tm_irqs_off(device);
	device->clean = present && tm_is_resettable(pdev) && !reset(pdev);
	tm_unmap_all(device);

	pdev->dma_parms = device->old_dma_parms;
	dma_set_mask(&pdev->dev, DMA_BIT_MASK(TM_DEFAULT_DMA_BITS));
	device->file = NULL;
}

/* The cdev holds a reference to the device for as long as the file lasts. */
static int tm_device_open(struct inode *inode, struct file *file)
{
	struct tm_device *device = container_of(inode->i_cdev, struct tm_device, cdev);
	int err = tm_lock_bound(device);

	if (err)
		return err;
	file->private_data = device;
	err = tm_hand_out(device, file);
	mutex_unlock(&device->lock);
	return err;
}

static int tm_device_release(struct inode *inode, struct file *file)
{
	struct tm_device *device = file->private_data;

	if (!tm_lock_bound(device)) {
		tm_device_take_back(device, pci_try_reset_function);
		mutex_unlock(&device->lock);
	}
	return 0;
}

static long tm_ioctl_device_info(struct tm_device *device, void __user *user)
{
	struct tensormem_device_info args;
	struct pci_dev *pdev;
	int i, err;

	err = tm_read(args, bars, 0, user) ?: tm_lock_bound(device);
	if (err)
		return err;
	pdev = device->pdev;
	args.vendor_id = pdev->vendor;
	args.device_id = pdev->device;
	args.class_code = pdev->class;
	args.node = dev_to_node(&pdev->dev);
	args.properties = (tm_isolation_fault(pdev) ? 0 : TENSORMEM_DEVICE_ISOLATED) |
			  (tm_is_resettable(pdev) ? TENSORMEM_DEVICE_RESETTABLE : 0);
	args.msi_vectors = max(pci_msi_vec_count(pdev), 0);
	args.msix_vectors = max(pci_msix_vec_count(pdev), 0);
	for (i = 0; i < TENSORMEM_BAR_COUNT; i++)
		args.bars[i] = (struct tensormem_bar){
			.length = device->bars[i].length,
			.properties = device->bars[i].properties,
		};
	mutex_unlock(&device->lock);
	return tm_write(user, args);
}

static long tm_ioctl_reset(struct tm_device *device, void __user *user)
{
	struct tensormem_reset args;
	int err = tm_read(args, flags, 0, user) ?: tm_lock_bound(device);

	if (err)
		return err;
	if (tm_is_resettable(device->pdev)) {
		/* On some machines it is fatal to access a device that is resetting. */
		tm_bars_set_state(device, TM_BARS_SUSPENDED);
		err = tm_reset(device);
		tm_bars_set_state(device, TM_BARS_LIVE);
	} else {
		err = -EOPNOTSUPP;
	}
	mutex_unlock(&device->lock);
	return err;
}

static long tm_device_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct tm_device *device = file->private_data;
	void __user *user = (void __user *)argument;

	switch (request) {
	case TENSORMEM_DEVICE_INFO:
		return tm_ioctl_device_info(device, user);
	case TENSORMEM_SET_DMA_MASK:
		return tm_ioctl_set_dma_mask(device, user);
	case TENSORMEM_MAP:
		return tm_ioctl_map(device, user);
	case TENSORMEM_UNMAP:
		return tm_ioctl_unmap(device, user);
	case TENSORMEM_SYNC:
		return tm_ioctl_sync(device, user);
	case TENSORMEM_SET_IRQS:
		return tm_ioctl_set_irqs(device, user);
	case TENSORMEM_RESET:
		return tm_ioctl_reset(device, user);
	default:
		return -ENOTTY;
	}
}

const struct file_operations tm_device_fops = {
	.owner = THIS_MODULE,
	.open = tm_device_open,
	.release = tm_device_release,
	.unlocked_ioctl = tm_device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = tm_bar_mmap,
};
