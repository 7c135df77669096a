/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Syncing mapped memory between the CPU and a device, for caches and bounce buffers. */
#ifndef TENSORMEM_DMA_SYNC_H
#define TENSORMEM_DMA_SYNC_H

#include <linux/dma-direction.h>
#include <linux/scatterlist.h>

struct device;

/* Returns whether an IOMMU translates, and so checks, the device's DMA. */
bool tm_is_translated(struct device *dev);

/* Both functions read only the table's bus addresses. */
bool tm_needs_sync(struct device *dev, const struct sg_table *table);
void tm_sync(struct device *dev, const struct sg_table *table, enum dma_data_direction direction,
	     bool for_cpu);

#endif
