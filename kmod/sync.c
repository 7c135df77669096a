// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Syncing by bus address. dma_sync_sgtable_*() would look at the table's pages,
 * but an exporter need not list any, and the dma-buf core may scramble them for
 * as long as an importer holds the table.
 */
#include <linux/dma-mapping.h>
#include <linux/iommu.h>
#include <linux/pci.h>

#include "compat.h"
#include "sync.h"

bool tm_is_translated(struct device *dev)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return domain && iommu_is_dma_domain(domain);
}

bool tm_needs_sync(struct device *dev, const struct sg_table *table)
{
	struct scatterlist *entry;
	int i;

	/*
	 * Behind an IOMMU, dma_need_sync() may return true for every address. Only an untrusted
	 * device is ever given bounce buffers there.
	 */
	if (tm_is_translated(dev) && !(dev_is_pci(dev) && to_pci_dev(dev)->untrusted))
		return !tm_is_coherent(dev);
	for_each_sgtable_dma_sg(table, entry, i)
		if (dma_need_sync(dev, sg_dma_address(entry)))
			return true;
	return false;
}

/* Another driver's buffer may lie in its device's BAR, which has no cache lines to sync. */
static bool tm_is_ram(struct device *dev, dma_addr_t address)
{
	return !tm_is_translated(dev) ||
	       pfn_valid(PHYS_PFN(iommu_iova_to_phys(iommu_get_domain_for_dev(dev), address)));
}

/* Syncs one page at a time, because an IOMMU joins scattered pages into one segment. */
static void tm_sync_segment(struct device *dev, dma_addr_t address, size_t length,
			    enum dma_data_direction direction, bool for_cpu)
{
	while (length) {
		size_t piece = min_t(size_t, length, PAGE_SIZE - offset_in_page(address));

		if (!tm_is_ram(dev, address))
			return;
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
