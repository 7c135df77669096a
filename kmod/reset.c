// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The resets that this driver makes. Those of others are in events.c. */
#include "args.h"
#include "device.h"

/*
 * A reset may go through the bridge, so the PCI core expects the bridge to be locked too. The core
 * holds these locks when it calls the driver, and so they come before the driver's own.
 */
void tm_lock_for_reset(struct tm_device *device)
{
	if (device->bridge)
		pci_dev_lock(device->bridge);
	pci_dev_lock(device->pdev);
	tm_lock(device);
}

void tm_unlock_after_reset(struct tm_device *device)
{
	mutex_unlock(&device->lock);
	pci_dev_unlock(device->pdev);
	if (device->bridge)
		pci_dev_unlock(device->bridge);
}

/*
 * The caller holds all three locks. A bus reset takes pci_bus_sem, under which error recovery takes
 * the driver's lock, so that one is dropped meanwhile.
 */
int tm_reset(struct tm_device *device)
{
	int err;

	WRITE_ONCE(device->resetting, true);
	mutex_unlock(&device->lock);
	err = pci_reset_function_locked(device->pdev);
	mutex_lock(&device->lock);
	WRITE_ONCE(device->resetting, false);
	wake_up_all(&device->wait);

	/*
	 * Only the attempt shows whether there is a way. The first function of a card lists a bus
	 * reset, which the PCI core then refuses because of the other functions.
	 */
	device->resettable = err != -ENOTTY;
	if (!device->resettable)
		return -EOPNOTSUPP;
	return err ? -EIO : 0;
}

/* Resets the device if that can be done, so that no one inherits the last user's queues. */
void tm_clean(struct tm_device *device)
{
	struct pci_dev *pdev = device->pdev;

	device->clean = !pci_channel_offline(pdev) && pci_device_is_present(pdev) &&
			!tm_reset(device);
}

/*
 * Removal holds the device's lock already, so it may only try for the bridge's. And resetting a
 * hot-plug slot takes a lock that the slot's driver may hold while it waits for this removal. A
 * function-level reset, which the kernel tries first, needs neither.
 */
void tm_clean_in_remove(struct tm_device *device)
{
	struct pci_dev *pdev = device->pdev, *bridge = device->bridge;
	bool in_hotplug_slot = pdev->slot && pdev->slot->hotplug;
	bool locked;

	if (!device->was_opened || device->clean)
		return;
	locked = bridge && pci_dev_trylock(bridge);
	if (!pcie_reset_flr(pdev, true) || (!in_hotplug_slot && (locked || !bridge))) {
		pci_cfg_access_lock(pdev);
		tm_clean(device);
		pci_cfg_access_unlock(pdev);
	}
	if (locked)
		pci_dev_unlock(bridge);
}

static int tm_reset_for_opener(struct tm_device *device)
{
	int err;

	if (tm_stopped(device))
		return -ENODEV;
	if (!device->resettable)
		return -EOPNOTSUPP;

	/* On some machines it is fatal to access a device that is resetting. */
	tm_bars_set_state(device, TM_BARS_SUSPENDED);
	tm_revoke_exports(device);
	err = tm_reset(device);
	tm_bars_set_state(device, TM_BARS_LIVE);
	if (!tm_stopped(device))
		return err;
	/* It was halted meanwhile, and the reset may have turned bus mastering on again. */
	tm_take_back(device, tm_stopped(device), NULL);
	return -ENODEV;
}

long tm_ioctl_reset(struct tm_device *device, void __user *user)
{
	struct tensormem_reset args;
	int err = tm_read(args, flags, 0, user);

	if (err)
		return err;
	tm_lock_for_reset(device);
	err = tm_reset_for_opener(device);
	tm_unlock_after_reset(device);
	return err;
}
