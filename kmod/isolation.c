// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Checking that an IOMMU confines a device to the memory that its user maps for it. */
#include <linux/module.h>
#include <linux/security.h>

#include "compat.h"
#include "device.h"

static bool allow_unisolated;
module_param(allow_unisolated, bool, 0644);
MODULE_PARM_DESC(allow_unisolated,
		 "Let CAP_SYS_RAWIO open devices that no IOMMU isolates; taints the kernel");

static int tm_is_another(struct device *dev, void *own)
{
	return dev != own;
}

static const char *tm_group_fault(struct device *dev, struct iommu_group *group)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	if (!domain || !iommu_is_dma_domain(domain))
		return "passthrough";
	if (iommu_group_for_each_dev(group, dev, tm_is_another))
		return "shared-group";
	if (!tm_msi_is_isolated(dev, group))
		return "no-interrupt-remapping";
	/* A flush queue lets the device write to pages for a while after they are unmapped. */
	if (domain->type != IOMMU_DOMAIN_DMA)
		return "lazy";
	return NULL;
}

const char *tm_isolation_fault(struct pci_dev *pdev)
{
	struct iommu_group *group = iommu_group_get(&pdev->dev);
	const char *fault;

	if (!group)
		return "no-iommu";
	fault = tm_group_fault(&pdev->dev, group);
	iommu_group_put(group);
	return fault;
}

int tm_check_isolation(struct pci_dev *pdev, struct file *file)
{
	if (!tm_isolation_fault(pdev))
		return 0;
	/* An unisolated device can overwrite the kernel, which lockdown is there to prevent. */
	if (!READ_ONCE(allow_unisolated) || !file_ns_capable(file, &init_user_ns, CAP_SYS_RAWIO) ||
	    security_locked_down(LOCKDOWN_PCI_ACCESS))
		return -EPERM;
	add_taint(TAINT_USER, LOCKDEP_STILL_OK);
	return 0;
}
