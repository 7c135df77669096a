// SPDX-License-Identifier: GPL-2.0 OR MIT
/* tensormem: pinned DMA buffers, and PCI devices driven from user space. */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "compat.h"
#include "module.h"

static int __init tm_init(void)
{
	int err = tm_pci_register();

	if (err)
		return err;
	err = misc_register(&tm_control);
	if (err)
		tm_pci_unregister();
	return err;
}
module_init(tm_init);

static void __exit tm_exit(void)
{
	misc_deregister(&tm_control);
	tm_pci_unregister();
}
module_exit(tm_exit);

MODULE_DESCRIPTION("Pinned DMA buffers, and PCI devices driven from user space");
MODULE_LICENSE("Dual MIT/GPL");
MODULE_IMPORT_NS(TM_DMA_BUF_NAMESPACE);
