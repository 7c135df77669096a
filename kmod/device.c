// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/tensormem-<pci address>: handing a device to its one opener. */
#include <linux/dma-mapping.h>
#include <linux/module.h>

#include "args.h"
#include "device.h"

static int tm_hand_out(struct tm_device *device, struct file *file)
{
	struct pci_dev *pdev = device->pdev;
	int err = device->clean ? 0 : tm_reset(device);

	if (!err || err == -EOPNOTSUPP)
		err = dma_set_mask(&pdev->dev, DMA_BIT_MASK(TM_DEFAULT_DMA_BITS));
	if (err)
		return err;

	/*
	 * Lift the limits on segments, so that an IOMMU maps a whole buffer as one range. At a
	 * boundary it would pad a segment, and so map whatever memory follows.
	 */
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	dma_set_seg_boundary(&pdev->dev, ULONG_MAX);
	WRITE_ONCE(device->status->stopped, 0);
	tm_bars_set_state(device, TM_BARS_LIVE);
	pci_set_master(pdev);
	device->running = true;
	device->clean = false;
	device->was_opened = true;
	device->file = file;
	return 0;
}

static int tm_open_locked(struct tm_device *device, struct file *file)
{
	int err;

	if (!device->bound || system_state > SYSTEM_RUNNING)
		return -ENODEV;
	if (device->file)
		return -EBUSY;
	if (pci_channel_offline(device->pdev))
		return -EAGAIN;
	device->isolated = !tm_isolation_fault(device->pdev);
	err = tm_check_isolation(device->pdev, file) ?: tm_group_claim(device, file->f_cred->euid);
	if (err)
		return err;
	err = tm_hand_out(device, file);
	if (err)
		tm_group_unclaim(device);
	return err;
}

/* The cdev holds a reference to the device for as long as the file lasts. */
static int tm_device_open(struct inode *inode, struct file *file)
{
	struct tm_device *device = container_of(inode->i_cdev, struct tm_device, cdev);
	int err;

	file->private_data = device;
	tm_lock_for_reset(device);
	err = tm_open_locked(device, file);
	tm_unlock_after_reset(device);
	return err;
}

static int tm_device_release(struct inode *inode, struct file *file)
{
	struct tm_device *device = file->private_data;

	tm_lock_for_reset(device);
	if (device->bound)
		tm_take_back(device, TM_STOP_CLOSED, tm_clean);
	tm_bars_free_scratch(device);
	tm_group_unclaim(device);
	device->file = NULL;
	tm_unlock_after_reset(device);
	return 0;
}

static int tm_device_mmap(struct file *file, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff == TENSORMEM_STATUS_OFFSET >> PAGE_SHIFT)
		return tm_status_mmap(file->private_data, vma);
	return tm_bar_mmap(file->private_data, vma);
}

static long tm_ioctl_device_info(struct tm_device *device, void __user *user)
{
	struct tensormem_device_info args;
	struct pci_dev *pdev;
	int i, err;

	err = tm_read(args, bars, 0, user) ?: tm_lock_running(device);
	if (err)
		return err;
	pdev = device->pdev;
	args.vendor_id = pdev->vendor;
	args.device_id = pdev->device;
	args.class_code = pdev->class;
	args.node = dev_to_node(&pdev->dev);
	args.properties = (tm_isolation_fault(pdev) ? 0 : TENSORMEM_DEVICE_ISOLATED) |
			  (device->resettable ? TENSORMEM_DEVICE_RESETTABLE : 0);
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
	case TENSORMEM_EXPORT:
		return tm_ioctl_export(device, user);
	case TENSORMEM_REVOKE:
		return tm_ioctl_revoke(device, user);
	case TENSORMEM_NO_SIGBUS:
		return tm_ioctl_no_sigbus(device, user);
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
	.mmap = tm_device_mmap,
	.poll = tm_stop_poll,
};
