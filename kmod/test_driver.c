// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * This module is only for the tests. It does to a device what other parts of the kernel would, and
 * keeps the guest's root file system alive through a suspend.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "test_driver.h"

static void ignore_move(struct dma_buf_attachment *attachment)
{
}

static const struct dma_buf_attach_ops peer_importer = {
	.allow_peer2peer = true,
	.invalidate_mappings = ignore_move,
};

static long import(struct file *file, struct device *dev, struct test_driver_request *request)
{
	struct dma_buf *dmabuf = dma_buf_get(request->fd);
	struct dma_buf_attachment *attachment;
	struct sg_table *table;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	attachment = dma_buf_dynamic_attach(dmabuf, dev,
					    request->allow_peers ? &peer_importer : NULL, NULL);
	if (IS_ERR(attachment)) {
		dma_buf_put(dmabuf);
		return PTR_ERR(attachment);
	}
	table = dma_buf_map_attachment_unlocked(attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(table)) {
		dma_buf_detach(dmabuf, attachment);
		dma_buf_put(dmabuf);
		return PTR_ERR(table);
	}
	attachment->importer_priv = table;
	file->private_data = attachment;
	request->bus_address = sg_dma_address(table->sgl);
	return 0;
}

static long shut_down(struct device *dev)
{
	device_lock(dev);
	dev->bus->shutdown(dev);
	device_unlock(dev);
	return 0;
}

static long driver_ioctl(struct file *file, unsigned int number, unsigned long argument)
{
	struct test_driver_request __user *user = (void __user *)argument;
	struct test_driver_request request;
	struct device *dev;
	long err = -ENOTTY;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	request.address[sizeof(request.address) - 1] = '\0';
	dev = bus_find_device_by_name(&pci_bus_type, NULL, request.address);
	if (!dev)
		return -ENODEV;
	if (number == TEST_DRIVER_IMPORT)
		err = file->private_data ? -EBUSY : import(file, dev, &request);
	else if (number == TEST_DRIVER_SHUT_DOWN)
		err = shut_down(dev);
	put_device(dev);
	return err ?: put_user(request.bus_address, &user->bus_address);
}

static int driver_open(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return 0;
}

static int driver_release(struct inode *inode, struct file *file)
{
	struct dma_buf_attachment *attachment = file->private_data;
	struct dma_buf *dmabuf;

	if (!attachment)
		return 0;
	dmabuf = attachment->dmabuf;
	dma_buf_unmap_attachment_unlocked(attachment, attachment->importer_priv, DMA_BIDIRECTIONAL);
	dma_buf_detach(dmabuf, attachment);
	dma_buf_put(dmabuf);
	return 0;
}

static const struct file_operations driver_fops = {
	.owner = THIS_MODULE,
	.open = driver_open,
	.release = driver_release,
	.unlocked_ioctl = driver_ioctl,
};

static struct miscdevice driver = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &driver_fops,
};

static int __init test_driver_init(void)
{
	struct pci_dev *pdev = NULL;

	/* 9p's virtio transport does not survive a suspend, so the suspend must pass it by. */
	while ((pdev = pci_get_device(PCI_VENDOR_ID_REDHAT_QUMRANET, PCI_ANY_ID, pdev)))
		dev_pm_syscore_device(&pdev->dev, true);
	return misc_register(&driver);
}
module_init(test_driver_init);

MODULE_DESCRIPTION("A stand-in for other drivers, for tensormem's tests");
MODULE_LICENSE("Dual MIT/GPL");
MODULE_IMPORT_NS(TM_DMA_BUF_NAMESPACE);
