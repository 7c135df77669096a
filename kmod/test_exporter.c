// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * This module is only for the tests. Its dma-bufs behave as those of some other drivers do, none of
 * which drives a device that QEMU emulates: they must be pinned, as a GPU's must; their tables list
 * no pages; and unmapping one syncs it for the CPU. Any ioctl on /dev/test_exporter returns a
 * buffer of one page.
 */
#include <linux/dma-mapping.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "compat.h"

struct movable {
	struct page *page;
	int pins;	/* under the reservation lock */
};

struct movable_mapping {
	struct scatterlist with_page, without_page;
	struct sg_table table;	/* the importer gets this; it lists @without_page */
};

static int movable_pin(struct dma_buf_attachment *attachment)
{
	struct movable *buffer = attachment->dmabuf->priv;

	buffer->pins++;
	return 0;
}

static void movable_unpin(struct dma_buf_attachment *attachment)
{
	struct movable *buffer = attachment->dmabuf->priv;

	buffer->pins--;
}

static struct sg_table *movable_map(struct dma_buf_attachment *attachment,
				    enum dma_data_direction direction)
{
	struct movable_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL);
	struct movable *buffer = attachment->dmabuf->priv;

	WARN_ON(!buffer->pins);
	if (!mapping)
		return ERR_PTR(-ENOMEM);
	sg_init_table(&mapping->with_page, 1);
	sg_set_page(&mapping->with_page, buffer->page, PAGE_SIZE, 0);
	if (!dma_map_sg_attrs(attachment->dev, &mapping->with_page, 1, direction,
			      DMA_ATTR_SKIP_CPU_SYNC)) {
		kfree(mapping);
		return ERR_PTR(-ENOMEM);
	}
	sg_init_table(&mapping->without_page, 1);
	sg_dma_address(&mapping->without_page) = sg_dma_address(&mapping->with_page);
	sg_dma_len(&mapping->without_page) = PAGE_SIZE;
	mapping->table = (struct sg_table){ .sgl = &mapping->without_page, .nents = 1 };
	return &mapping->table;
}

static void movable_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
			  enum dma_data_direction direction)
{
	struct movable_mapping *mapping = container_of(table, struct movable_mapping, table);
	struct movable *buffer = attachment->dmabuf->priv;

	WARN_ON(!buffer->pins);
	dma_unmap_sg(attachment->dev, &mapping->with_page, 1, direction);
	kfree(mapping);
}

static int movable_mmap(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	struct movable *buffer = dmabuf->priv;

	return vm_map_pages(vma, &buffer->page, 1);
}

static void movable_free(struct movable *buffer)
{
	WARN_ON(buffer->pins);
	if (buffer->page)
		put_page(buffer->page);
	kfree(buffer);
}

static void movable_release(struct dma_buf *dmabuf)
{
	movable_free(dmabuf->priv);
}

static const struct dma_buf_ops movable_ops = {
	.pin = movable_pin,
	.unpin = movable_unpin,
	.map_dma_buf = movable_map,
	.unmap_dma_buf = movable_unmap,
	.mmap = movable_mmap,
	.release = movable_release,
};

static long exporter_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct movable *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;
	int fd;

	if (!buffer)
		return -ENOMEM;
	buffer->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	info.ops = &movable_ops;
	info.size = PAGE_SIZE;
	info.flags = O_RDWR;
	info.priv = buffer;
	dmabuf = buffer->page ? dma_buf_export(&info) : ERR_PTR(-ENOMEM);
	if (IS_ERR(dmabuf)) {
		movable_free(buffer);
		return PTR_ERR(dmabuf);
	}
	fd = dma_buf_fd(dmabuf, O_CLOEXEC);
	if (fd < 0)
		dma_buf_put(dmabuf);
	return fd;
}

static const struct file_operations exporter_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = exporter_ioctl,
};

static struct miscdevice exporter = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &exporter_fops,
};

module_misc_device(exporter);

MODULE_DESCRIPTION("An exporter of movable dma-bufs, for tensormem's tests");
MODULE_LICENSE("Dual MIT/GPL");
MODULE_IMPORT_NS(TM_DMA_BUF_NAMESPACE);
