/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ioctls of /dev/test_driver, which is only for the tests. */
#ifndef TENSORMEM_TEST_DRIVER_H
#define TENSORMEM_TEST_DRIVER_H

#include <linux/types.h>

/* Attaches the device to the dma-buf as a GPU's driver would, until the file is closed. */
#define TEST_DRIVER_IMPORT	0x100
/* Calls the shutdown method of the device's driver, and leaves the machine running. */
#define TEST_DRIVER_SHUT_DOWN	0x101

struct test_driver_request {
	char address[16];		/* of a PCI device */
	__s32 fd;
	__u32 allow_peers;
	__aligned_u64 bus_address;	/* out */
};

#endif
