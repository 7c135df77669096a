/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The module's two parts: the control node, and the PCI driver. */
#ifndef TENSORMEM_MODULE_H
#define TENSORMEM_MODULE_H

#include <linux/types.h>

/* control.c */
extern struct miscdevice tm_control;

/* openers.c */
long tm_ioctl_count_openers(void __user *user);

/* pci.c */
int tm_pci_register(void);
void tm_pci_unregister(void);

#endif
