// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Binding and unbinding. The driver has no table of ids, so only an administrator binds a device.
 */
#include <linux/dma-mapping.h>
#include <linux/idr.h>
#include <linux/iommu.h>
#include <linux/module.h>

#include "device.h"
#include "module.h"

#define TM_MAX_DEVICES 4096

static DEFINE_IDA(tm_minors);
static dev_t tm_first_devt;

static ssize_t isolation_show(struct device *dev, struct device_attribute *attribute, char *text)
{
	return sysfs_emit(text, "%s\n", tm_isolation_fault(to_pci_dev(dev->parent)) ?: "strict");
}
static DEVICE_ATTR_RO(isolation);

static struct attribute *tm_device_attrs[] = {
	&dev_attr_isolation.attr,
	NULL
};
ATTRIBUTE_GROUPS(tm_device);

static void tm_device_free(struct device *dev)
{
	struct tm_device *device = to_tm_device(dev);

	free_page((unsigned long)device->status);
	kfree(device->idle_config);
	iommu_group_put(device->group);
	pci_dev_put(device->bridge);
	pci_dev_put(device->pdev);
	xa_destroy(&device->mappings);
	mutex_destroy(&device->lock);
	ida_free(&tm_minors, MINOR(dev->devt));
	kfree(device);
}

struct class tm_class = {
	.name = KBUILD_MODNAME,
	.dev_groups = tm_device_groups,
	.dev_release = tm_device_free,
};

static struct tm_device *tm_device_new(struct pci_dev *pdev)
{
	struct tm_device *device;
	int minor;

	minor = ida_alloc_max(&tm_minors, TM_MAX_DEVICES - 1, GFP_KERNEL);
	if (minor < 0)
		return ERR_PTR(minor);
	device = kzalloc(sizeof(*device), GFP_KERNEL);
	if (!device) {
		ida_free(&tm_minors, minor);
		return ERR_PTR(-ENOMEM);
	}
	device->pdev = pci_dev_get(pdev);
	device->bridge = pci_dev_get(pci_upstream_bridge(pdev));
	device->group = iommu_group_get(&pdev->dev);
	device->bound = true;
	device->user = INVALID_UID;
	device->old_dma_parms = pdev->dma_parms;
	mutex_init(&device->lock);
	init_waitqueue_head(&device->wait);
	INIT_WORK(&device->stop_work, tm_stop_work);
	INIT_LIST_HEAD(&device->exports);
	init_rwsem(&device->bar_lock);
	xa_init_flags(&device->mappings, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	tm_bars_init(device);

	device_initialize(&device->dev);
	device->dev.class = &tm_class;
	device->dev.parent = &pdev->dev;
	device->dev.devt = tm_first_devt + minor;
	cdev_init(&device->cdev, &tm_device_fops);
	device->cdev.owner = THIS_MODULE;
	return device;
}

static int tm_device_add(struct tm_device *device)
{
	struct pci_dev *pdev = device->pdev;

	pci_save_state(pdev);
	device->idle_config = pci_store_saved_state(pdev);
	/* While a saved state is pending, the PCI core does not save one for a suspend. */
	pci_load_saved_state(pdev, NULL);
	device->status = (void *)get_zeroed_page(GFP_KERNEL);
	if (!device->idle_config || !device->status)
		return -ENOMEM;
	return dev_set_name(&device->dev, KBUILD_MODNAME "-%s", pci_name(pdev)) ?:
	       cdev_device_add(&device->cdev, &device->dev);
}

/* Release the regions last, as Documentation/PCI/pci.rst asks. */
static void tm_disable(struct pci_dev *pdev)
{
	pci_disable_device(pdev);
	pci_release_mem_regions(pdev);
}

static int tm_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct tm_device *device;
	int err;

	if (pdev->hdr_type != PCI_HEADER_TYPE_NORMAL)
		return -EINVAL;
	/*
	 * The driver of a physical function can affect its virtual functions, which someone else
	 * may be using.
	 */
	if (pci_num_vf(pdev))
		return -EBUSY;

	err = pci_enable_device_mem(pdev);
	if (err)
		return err;
	pci_clear_master(pdev);
	pci_intx(pdev, 0);
	err = pci_request_mem_regions(pdev, KBUILD_MODNAME);
	if (err) {
		pci_disable_device(pdev);
		return err;
	}

	device = tm_device_new(pdev);
	if (IS_ERR(device)) {
		err = PTR_ERR(device);
		goto disable;
	}
	pci_set_drvdata(pdev, device);
	err = tm_device_add(device);
	if (!err)
		return 0;

	put_device(&device->dev);
disable:
	tm_disable(pdev);
	return err;
}

/* Removal never waits for user space. An opener is left with a file on which every call fails. */
static void tm_remove(struct pci_dev *pdev)
{
	struct tm_device *device = pci_get_drvdata(pdev);

	cdev_device_del(&device->cdev, &device->dev);

	tm_lock(device);
	tm_take_back(device, TENSORMEM_STOP_REMOVED, tm_clean_in_remove);
	device->bound = false;
	mutex_unlock(&device->lock);
	cancel_work_sync(&device->stop_work);
	tm_group_stop_others(device);

	pdev->dma_parms = device->old_dma_parms;
	dma_set_mask(&pdev->dev, DMA_BIT_MASK(TM_DEFAULT_DMA_BITS));
	pci_intx(pdev, 1);
	tm_disable(pdev);
	put_device(&device->dev);
}

static struct pci_driver tm_driver = {
	.name = KBUILD_MODNAME,
	.probe = tm_probe,
	.remove = tm_remove,
	.shutdown = tm_shutdown,
	.err_handler = &tm_error_handlers,
	.driver.pm = &tm_pm_ops,
};

int __init tm_pci_register(void)
{
	int err;

	err = alloc_chrdev_region(&tm_first_devt, 0, TM_MAX_DEVICES, KBUILD_MODNAME);
	if (err)
		return err;
	err = class_register(&tm_class);
	if (err)
		goto unregister_region;
	err = pci_register_driver(&tm_driver);
	if (!err)
		return 0;

	class_unregister(&tm_class);
unregister_region:
	unregister_chrdev_region(tm_first_devt, TM_MAX_DEVICES);
	return err;
}

void tm_pci_unregister(void)
{
	pci_unregister_driver(&tm_driver);
	class_unregister(&tm_class);
	unregister_chrdev_region(tm_first_devt, TM_MAX_DEVICES);
	ida_destroy(&tm_minors);
}
