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

#ifdef HAVE_MOVE_NOTIFY
#define invalidate_mappings move_notify
#endif

#ifdef HAVE_DMA_BUF_MOVE_NOTIFY
#define dma_buf_invalidate_mappings dma_buf_move_notify
#endif

/* Whether dma_buf_dynamic_attach() maps the buffer if only one of the two sides is dynamic. */
#ifdef HAVE_CACHED_MAPPING
#define TM_ATTACH_MAY_MAP true
#else
#define TM_ATTACH_MAY_MAP false
#endif

/* On older kernels an importer has no way to say that it lets go of a buffer that it has pinned. */
static inline bool tm_heeds_revocation(struct dma_buf_attachment *attachment)
{
#ifdef HAVE_ATTACH_REVOCABLE
	return dma_buf_attach_revocable(attachment);
#else
	return false;
#endif
}

static inline bool tm_is_coherent(struct device *dev)
{
#if !defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_DEVICE) && !defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_CPU) && \
	!defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_CPU_ALL)
	return true;
#elif defined(HAVE_DEV_DMA_COHERENT)
	return dev_dma_coherent(dev);
#else
	return dev->dma_coherent;
#endif
}

/* The hugetlb code's own page walker is the one that refuses a page in ZONE_MOVABLE. */
#ifdef HAVE_FOLLOW_HUGETLB_PAGE
#define TM_PIN_MOVES_HUGETLB false
#else
#define TM_PIN_MOVES_HUGETLB true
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
