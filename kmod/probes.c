// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Kbuild compiles this once for each PROBE_X, and defines HAVE_X if that works. */

#ifdef PROBE_VM_FLAGS_MOD
#include <linux/mm.h>
static __used void probe(struct vm_area_struct *vma)
{
	vm_flags_mod(vma, 0, 0);
}
#endif

#ifdef PROBE_DMA_BUF_UNLOCKED
#include <linux/dma-buf.h>
static __used void probe(struct dma_buf_attachment *attachment)
{
	dma_buf_unmap_attachment_unlocked(attachment, NULL, 0);
}
#endif

#ifdef PROBE_MOVE_NOTIFY
#include <linux/dma-buf.h>
static __used bool probe(const struct dma_buf_attach_ops *ops)
{
	return ops->move_notify;
}
#endif

#ifdef PROBE_DMA_BUF_MOVE_NOTIFY
#include <linux/dma-buf.h>
static __used void probe(struct dma_buf *dmabuf)
{
	dma_buf_move_notify(dmabuf);
}
#endif

#ifdef PROBE_CACHED_MAPPING
#include <linux/dma-buf.h>
static __used bool probe(const struct dma_buf_attachment *attachment)
{
	return attachment->sgt;
}
#endif

#ifdef PROBE_ATTACH_REVOCABLE
#include <linux/dma-buf.h>
static __used bool probe(struct dma_buf_attachment *attachment)
{
	return dma_buf_attach_revocable(attachment);
}
#endif

#ifdef PROBE_DEV_DMA_COHERENT
#include <linux/device.h>
static __used bool probe(struct device *dev)
{
	return dev_dma_coherent(dev);
}
#endif

#ifdef PROBE_FOLLOW_HUGETLB_PAGE
#include <linux/hugetlb.h>
static __used void *probe(void)
{
	return follow_hugetlb_page;
}
#endif

#ifdef PROBE_ISOLATED_MSI
#include <linux/iommu.h>
static __used bool probe(struct iommu_group *group)
{
	return iommu_group_has_isolated_msi(group);
}
#endif

#ifdef PROBE_EVENTFD_SIGNAL_COUNT
#include <linux/eventfd.h>
static __used void probe(struct eventfd_ctx *eventfd)
{
	eventfd_signal(eventfd, 1);
}
#endif

#ifdef PROBE_BARE_NAMESPACE
#include <linux/module.h>
MODULE_IMPORT_NS(DMA_BUF);
#endif
