// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What the kernel does to a bound device: error recovery, resets, sleep and shutdown. The driver
 * cannot save or repair what user space has set up in the device, so each of these stops it. None
 * waits for user space.
 */
#include "device.h"

/* The votes never hold up the other devices behind the same port. */
static pci_ers_result_t tm_error_detected(struct pci_dev *pdev, pci_channel_state_t state)
{
	tm_stop(pci_get_drvdata(pdev), TENSORMEM_STOP_ERROR);
	switch (state) {
	case pci_channel_io_normal:
		return PCI_ERS_RESULT_CAN_RECOVER;
	case pci_channel_io_frozen:
		return PCI_ERS_RESULT_NEED_RESET;
	default:
		return PCI_ERS_RESULT_DISCONNECT;
	}
}

/* A reset of the link leaves it to the driver to restore configuration space. */
static pci_ers_result_t tm_slot_reset(struct pci_dev *pdev)
{
	struct tm_device *device = pci_get_drvdata(pdev);

	/* After an error that was not fatal, the device may have been opened again already. */
	tm_stop(device, TENSORMEM_STOP_ERROR);
	pci_load_saved_state(pdev, device->idle_config);
	pci_restore_state(pdev);
	return PCI_ERS_RESULT_RECOVERED;
}

/* The core holds the device's lock until the reset is over, which keeps open() waiting. */
static void tm_reset_prepare(struct pci_dev *pdev)
{
	struct tm_device *device = pci_get_drvdata(pdev);

	if (!device->resetting)
		tm_stop(device, TENSORMEM_STOP_RESET);
}

const struct pci_error_handlers tm_error_handlers = {
	.error_detected = tm_error_detected,
	.slot_reset = tm_slot_reset,
	.reset_prepare = tm_reset_prepare,
};

/* Every device is prepared before any is suspended, so the device's peers are still awake. */
static int tm_prepare_for_sleep(struct device *dev)
{
	tm_stop(dev_get_drvdata(dev), TENSORMEM_STOP_SUSPEND);
	return 0;
}

/* Without this callback the PCI core would enable INTx, which has no handler. */
static int tm_resume(struct device *dev)
{
	pci_intx(to_pci_dev(dev), 0);
	return 0;
}

const struct dev_pm_ops tm_pm_ops = {
	.prepare = tm_prepare_for_sleep,
	.resume = tm_resume,
	.thaw = tm_resume,
	.restore = tm_resume,
};

/* After a kexec, the memory that the device knows of belongs to the next kernel. */
void tm_shutdown(struct pci_dev *pdev)
{
	tm_stop(pci_get_drvdata(pdev), TENSORMEM_STOP_SHUTDOWN);
}
