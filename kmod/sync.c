// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Syncing by bus address. dma_sync_sgtable_*() would look at the table's pages,
 * but an exporter need not list any, and the dma-buf core may scramble them for
 * as long as an importer holds the table.
 */
#include <linux/dma-map-ops.h>
#include <linux/dma-mapping.h>
#include <linux/iommu.h>
#include <linux/pci.h>

#include "sync.h"

bool tm_needs_sync(struct device *dev, const struct sg_table *table)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);
	struct scatterlist *entry;
	int i;

	/*
	 * Behind an IOMMU, dma_need_sync() may return true for every address. Only an untrusted
	 * device is ever given bounce buffers there.
	 */
	if (domain && iommu_is_dma_domain(domain) &&
	    !(dev_is_pci(dev) && to_pci_dev(dev)->untrusted))
		return !dev_is_dma_coherent(dev);
	for_each_sgtable_dma_sg(table, entry, i)
		if (dma_need_sync(dev, sg_dma_address(entry)))
			return true;
	return false;
}

/* Syncs one page at a time, because an IOMMU joins scattered pages into one segment. */
static void tm_sync_segment(struct device *dev, dma_addr_t address, size_t length,
			    enum dma_data_direction direction, bool for_cpu)
{
	while (length) {
		size_t piece = min_t(size_t, length, PAGE_SIZE - offset_in_page(address));

		if (for_cpu)
			dma_sync_single_for_cpu(dev, address, piece, direction);
		else
			dma_sync_single_for_device(dev, address, piece, direction);
		address += piece;
		length -= piece;
		cond_resched();
	}
}

void tm_sync(struct device *dev, const struct sg_table *table, enum dma_data_direction direction,
	     bool for_cpu)
{
	struct scatterlist *entry;
	int i;

	if (!tm_needs_sync(dev, table))
		return;
	for_each_sgtable_dma_sg(table, entry, i)
		tm_sync_segment(dev, sg_dma_address(entry), sg_dma_len(entry), direction, for_cpu);
}
