/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Every difference between the kernels that the module builds for. */
#ifndef TENSORMEM_COMPAT_H
#define TENSORMEM_COMPAT_H

#include <linux/dma-buf.h>
#include <linux/eventfd.h>
#include <linux/iommu.h>
#include <linux/irqdomain.h>
#include <linux/mm.h>

#include "probed.h"

#ifndef HAVE_VM_FLAGS_MOD
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
}
#endif

#ifndef HAVE_DMA_BUF_UNLOCKED
#define dma_buf_map_attachment_unlocked dma_buf_map_attachment
#define dma_buf_unmap_attachment_unlocked dma_buf_unmap_attachment
#endif

#ifndef HAVE_MOVE_NOTIFY
#define move_notify invalidate_mappings
#endif

static inline bool tm_msi_is_isolated(struct device *dev, struct iommu_group *group)
{
#ifdef HAVE_ISOLATED_MSI
	return iommu_group_has_isolated_msi(group);
#else
	return irq_domain_check_msi_remap() || device_iommu_capable(dev, IOMMU_CAP_INTR_REMAP);
#endif
}

#ifdef HAVE_EVENTFD_SIGNAL_COUNT
#define eventfd_signal(eventfd) eventfd_signal(eventfd, 1)
#endif

#ifdef HAVE_BARE_NAMESPACE
#define TM_DMA_BUF_NAMESPACE DMA_BUF
#else
#define TM_DMA_BUF_NAMESPACE "DMA_BUF"
#endif

#endif
