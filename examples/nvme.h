/* SPDX-License-Identifier: MIT */
/* A read-only NVMe driver for a disk's first namespace. A failure ends the program. */
#ifndef NVME_H
#define NVME_H

#include <libtensor/tensor.h>

struct controller;

struct nvme {
	lt_pci *pci;
	char model[41];
	uint64_t blocks;
	size_t block_bytes;
	size_t max_read_bytes; /* the most that one command reads */
	uint64_t reads;	       /* how many read commands have run */
	struct controller *controller;
};

/* The library's error handler must exit: no call here is checked. */
void nvme_open(struct nvme *disk, const char *address);

/*
 * Fills the mapping with the disk's blocks from `block` on. The mapping must be whole blocks, and
 * start at a multiple of 4 bytes. Where DMA is coherent, this makes no system call.
 */
void nvme_read(struct nvme *disk, uint64_t block, lt_mapping *target);

/* Disables the controller, and then frees its memory. It may be called again, or at exit. */
void nvme_close(struct nvme *disk);

#endif
