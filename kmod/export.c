// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A buffer as other drivers and processes see it: a dma-buf. */
#include <linux/dma-mapping.h>
#include <linux/highmem.h>
#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>

#include "buffer.h"
#include "compat.h"
#include "export.h"
#include "import.h"
#include "sync.h"

struct tm_attachment {
	struct list_head link;
	struct device *dev;
	enum dma_data_direction direction;
	unsigned long unmap_attrs;
	struct tm_buffer *copy;	/* what is mapped in place of a read-only buffer, or NULL */
	struct sg_table table;
};

static bool tm_is_read_only(const struct tm_buffer *buffer)
{
	return buffer->properties & TENSORMEM_BUFFER_READ_ONLY;
}

static void tm_copy_pages(struct tm_buffer *to, const struct tm_buffer *from)
{
	unsigned long i;

	for (i = 0; i < from->count; i++) {
		memcpy_page(to->pages[i], 0, from->pages[i], 0, PAGE_SIZE);
		cond_resched();
	}
}

/*
 * A GPU's driver asks for a writable mapping of whatever it imports. It gets a read-only one if an
 * IOMMU enforces that, and if it allows peers, and so never touches the table's pages. Any other
 * gets a copy, which acts as a bounce buffer that is never copied back.
 */
static int tm_protect(struct tm_attachment *attachment, struct dma_buf_attachment *importer)
{
	struct tm_buffer *buffer = importer->dmabuf->priv, *copy;

	if (attachment->direction != DMA_BIDIRECTIONAL)
		return -EACCES;
	if (importer->peer2peer && tm_is_translated(importer->dev)) {
		attachment->direction = DMA_TO_DEVICE;
		return 0;
	}
	copy = tm_allocate(tm_buffer_length(buffer), NUMA_NO_NODE, false);
	if (IS_ERR(copy))
		return PTR_ERR(copy);
	tm_copy_pages(copy, buffer);
	attachment->copy = copy;
	return 0;
}

static void tm_attachment_free(struct tm_attachment *attachment)
{
	if (attachment->copy)
		tm_buffer_free(attachment->copy);
	kfree(attachment);
}

static struct sg_table *tm_map_dma_buf(struct dma_buf_attachment *importer,
				       enum dma_data_direction direction)
{
	struct tm_buffer *buffer = importer->dmabuf->priv;
	struct device *dev = importer->dev;
	size_t longest = min_t(size_t, dma_get_max_seg_size(dev), dma_max_mapping_size(dev));
	struct tm_attachment *attachment;
	struct page **pages;
	int err;

	attachment = kzalloc(sizeof(*attachment), GFP_KERNEL_ACCOUNT);
	if (!attachment)
		return ERR_PTR(-ENOMEM);
	attachment->dev = dev;
	attachment->direction = direction;
	/*
	 * This module's users sync explicitly, and the CPU may have written to the pages since, so
	 * their unmap must not sync. Other drivers rely on the unmap to bring back what their
	 * device wrote.
	 */
	if (tm_is_own_importer(importer))
		attachment->unmap_attrs = DMA_ATTR_SKIP_CPU_SYNC;
	if (tm_is_read_only(buffer) && direction != DMA_TO_DEVICE) {
		err = tm_protect(attachment, importer);
		if (err)
			goto free_attachment;
	}

	pages = attachment->copy ? attachment->copy->pages : buffer->pages;
	err = sg_alloc_table_from_pages_segment(&attachment->table, pages, buffer->count, 0,
						tm_buffer_length(buffer), max(longest, PAGE_SIZE),
						GFP_KERNEL_ACCOUNT);
	if (err)
		goto free_attachment;
	/*
	 * The DMA API lets pages be mapped several times only if the mapping skips the CPU sync.
	 * Every way of running out of bus addresses is reported as -ENOMEM.
	 */
	if (dma_map_sgtable(dev, &attachment->table, attachment->direction,
			    DMA_ATTR_NO_WARN | DMA_ATTR_SKIP_CPU_SYNC)) {
		err = -ENOMEM;
		goto free_table;
	}
	tm_sync(dev, &attachment->table, attachment->direction, false);

	mutex_lock(&buffer->lock);
	list_add(&attachment->link, &buffer->mappings);
	mutex_unlock(&buffer->lock);
	return &attachment->table;

free_table:
	sg_free_table(&attachment->table);
free_attachment:
	tm_attachment_free(attachment);
	return ERR_PTR(err);
}

static void tm_unmap_dma_buf(struct dma_buf_attachment *importer, struct sg_table *table,
			     enum dma_data_direction direction)
{
	struct tm_attachment *attachment = container_of(table, struct tm_attachment, table);
	struct tm_buffer *buffer = importer->dmabuf->priv;

	mutex_lock(&buffer->lock);
	list_del(&attachment->link);
	mutex_unlock(&buffer->lock);

	dma_unmap_sgtable(attachment->dev, table, attachment->direction, attachment->unmap_attrs);
	sg_free_table(table);
	tm_attachment_free(attachment);
}

static int tm_sync_mappings(struct tm_buffer *buffer, bool for_cpu)
{
	struct tm_attachment *each;

	mutex_lock(&buffer->lock);
	list_for_each_entry(each, &buffer->mappings, link) {
		if (each->copy && !for_cpu)
			tm_copy_pages(each->copy, buffer);
		tm_sync(each->dev, &each->table, each->direction, for_cpu);
	}
	mutex_unlock(&buffer->lock);
	return 0;
}

static int tm_begin_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	return tm_sync_mappings(dmabuf->priv, true);
}

static int tm_end_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	return tm_sync_mappings(dmabuf->priv, false);
}

static vm_fault_t tm_buffer_fault(struct vm_fault *vmf)
{
	struct tm_buffer *buffer = vmf->vma->vm_private_data;

	if (vmf->pgoff >= buffer->count)
		return VM_FAULT_SIGBUS;
	/* Pinned pages belong to another file, whose map counts must not include this mapping. */
	if (vmf->vma->vm_flags & VM_PFNMAP)
		return vmf_insert_pfn(vmf->vma, vmf->address,
				      page_to_pfn(buffer->pages[vmf->pgoff]));
	return vmf_insert_page(vmf->vma, vmf->address, buffer->pages[vmf->pgoff]);
}

static const struct vm_operations_struct tm_buffer_vm_ops = {
	.fault = tm_buffer_fault,
};

static int tm_mmap_dma_buf(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	struct tm_buffer *buffer = dmabuf->priv;
	bool allocated = buffer->properties & TENSORMEM_BUFFER_ALLOCATED;

	if (!(buffer->properties & TENSORMEM_BUFFER_MAPPABLE))
		return -ENODEV;
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;
	/*
	 * Checking the descriptor's mode is not enough, because an importer can map the buffer
	 * through its own file.
	 */
	if (tm_is_read_only(buffer) && vma->vm_flags & VM_WRITE)
		return -EACCES;

	vm_flags_mod(vma, VM_DONTEXPAND | VM_DONTDUMP | (allocated ? VM_MIXEDMAP : VM_PFNMAP),
		     tm_is_read_only(buffer) ? VM_MAYWRITE : 0);
	vma->vm_ops = &tm_buffer_vm_ops;
	vma->vm_private_data = buffer;
	return 0;
}

static void tm_release_dma_buf(struct dma_buf *dmabuf)
{
	tm_buffer_free(dmabuf->priv);
}

static const struct dma_buf_ops tm_dma_buf_ops = {
	.map_dma_buf = tm_map_dma_buf,
	.unmap_dma_buf = tm_unmap_dma_buf,
	.begin_cpu_access = tm_begin_cpu_access,
	.end_cpu_access = tm_end_cpu_access,
	.mmap = tm_mmap_dma_buf,
	.release = tm_release_dma_buf,
};

int tm_export(struct tm_buffer *buffer)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;

	info.ops = &tm_dma_buf_ops;
	info.size = tm_buffer_length(buffer);
	info.flags = tm_is_read_only(buffer) ? O_RDONLY : O_RDWR;
	info.priv = buffer;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		tm_buffer_free(buffer);
		return PTR_ERR(dmabuf);
	}
	return tm_install_fd(dmabuf);
}

struct tm_buffer *tm_buffer_of(struct dma_buf *dmabuf)
{
	return dmabuf->ops == &tm_dma_buf_ops ? dmabuf->priv : NULL;
}
