// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Checking that an IOMMU confines a device to the memory that its user maps for it. */
#include <linux/module.h>
#include <linux/security.h>

#include "compat.h"
#include "device.h"
#include "sync.h"

static bool allow_unisolated;
module_param(allow_unisolated, bool, 0644);
MODULE_PARM_DESC(allow_unisolated,
		 "Let CAP_SYS_RAWIO open devices that no IOMMU isolates; taints the kernel");

/* Protects the user of every device. */
static DEFINE_MUTEX(tm_users_lock);

static int tm_is_node_of(struct device *node, const void *dev)
{
	return node->parent == dev;
}

/* The devices of a group share their mappings. A bridge makes none, and does no DMA of its own. */
static int tm_is_foreign(struct device *dev, void *own)
{
	struct device *node;

	if (dev == own || (dev_is_pci(dev) && pci_is_bridge(to_pci_dev(dev))))
		return false;
	node = class_find_device(&tm_class, NULL, dev, tm_is_node_of);
	put_device(node);
	return !node;
}

static const char *tm_group_fault(struct device *dev, struct iommu_group *group)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	if (!tm_is_translated(dev))
		return "passthrough";
	if (iommu_group_for_each_dev(group, dev, tm_is_foreign))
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

static bool tm_share_group(const struct tm_device *a, const struct tm_device *b)
{
	return a != b && a->group && a->group == b->group;
}

static int tm_has_another_user(struct device *node, void *claimant)
{
	struct tm_device *device = claimant, *other = to_tm_device(node);

	return tm_share_group(device, other) && uid_valid(other->user) &&
	       !uid_eq(other->user, device->user);
}

/* Each device of a group can reach the others' buffers, so the group has one user at a time. */
int tm_group_claim(struct tm_device *device, kuid_t user)
{
	bool taken;

	mutex_lock(&tm_users_lock);
	device->user = user;
	taken = class_for_each_device(&tm_class, NULL, device, tm_has_another_user);
	if (taken)
		device->user = INVALID_UID;
	mutex_unlock(&tm_users_lock);
	return taken ? -EBUSY : 0;
}

void tm_group_unclaim(struct tm_device *device)
{
	mutex_lock(&tm_users_lock);
	device->user = INVALID_UID;
	mutex_unlock(&tm_users_lock);
}

static int tm_stop_if_exposed(struct device *node, void *leaving)
{
	struct tm_device *other = to_tm_device(node);

	if (tm_share_group(leaving, other)) {
		tm_lock(other);
		if (other->isolated)
			tm_take_back(other, TENSORMEM_STOP_GROUP, NULL);
		mutex_unlock(&other->lock);
	}
	return 0;
}

/* @device is leaving, and the rest of its group could reach the memory of its next driver. */
void tm_group_stop_others(struct tm_device *device)
{
	class_for_each_device(&tm_class, NULL, device, tm_stop_if_exposed);
}
