// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Attaching a device to a dma-buf. */
#include <linux/dma-resv.h>
#include <linux/slab.h>

#include "buffer.h"
#include "compat.h"
#include "import.h"
#include "sync.h"

/* A pinned buffer does not move, so there is nothing to do. */
static void tm_move_notify(struct dma_buf_attachment *attachment)
{
}

static const struct dma_buf_attach_ops tm_pinning_importer = {
	.move_notify = tm_move_notify,
};

static bool tm_is_movable(const struct dma_buf *dmabuf)
{
	return dmabuf->ops->pin;
}

static struct sg_table *tm_pin_and_map(struct dma_buf_attachment *attachment,
				       enum dma_data_direction direction)
{
	struct dma_resv *resv = attachment->dmabuf->resv;
	struct sg_table *table;
	long err;

	dma_resv_lock(resv, NULL);
	err = dma_buf_pin(attachment);
	if (err)
		goto unlock;
	table = dma_buf_map_attachment(attachment, direction);
	err = PTR_ERR_OR_ZERO(table);
	if (err)
		goto unpin;
	/* The exporter may still be moving the contents to where they are now pinned. */
	err = dma_resv_wait_timeout(resv, DMA_RESV_USAGE_KERNEL, true, MAX_SCHEDULE_TIMEOUT);
	if (err >= 0) {
		dma_resv_unlock(resv);
		return table;
	}

	dma_buf_unmap_attachment(attachment, table, direction);
unpin:
	dma_buf_unpin(attachment);
unlock:
	dma_resv_unlock(resv);
	return ERR_PTR(err);
}

static void tm_unmap_and_unpin(struct tm_mapping *mapping)
{
	struct dma_resv *resv = mapping->attachment->dmabuf->resv;

	dma_resv_lock(resv, NULL);
	dma_buf_unmap_attachment(mapping->attachment, mapping->table, mapping->direction);
	dma_buf_unpin(mapping->attachment);
	dma_resv_unlock(resv);
}

/*
 * If only one of importer and exporter is dynamic, the dma-buf core maps the buffer itself, and
 * makes it writable whatever was asked. So attach dynamically only to a dynamic exporter.
 */
static int tm_attach_and_map(struct tm_mapping *mapping, struct dma_buf *dmabuf,
			     struct device *dev)
{
	bool movable = tm_is_movable(dmabuf);
	struct dma_buf_attachment *attachment;

	attachment = dma_buf_dynamic_attach(dmabuf, dev, movable ? &tm_pinning_importer : NULL,
					    NULL);
	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	mapping->attachment = attachment;
	mapping->table = movable ? tm_pin_and_map(attachment, mapping->direction) :
			 dma_buf_map_attachment_unlocked(attachment, mapping->direction);
	if (IS_ERR(mapping->table))
		dma_buf_detach(dmabuf, attachment);
	return PTR_ERR_OR_ZERO(mapping->table);
}

struct tm_mapping *tm_mapping_new(struct device *dev, int fd, bool read_only)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);
	struct tm_mapping *mapping;
	int err;

	if (IS_ERR(dmabuf))
		return ERR_CAST(dmabuf);
	/* The device must not get more access than the descriptor grants. */
	err = -EACCES;
	if (!(dmabuf->file->f_mode & FMODE_READ) ||
	    (!read_only && !(dmabuf->file->f_mode & FMODE_WRITE)))
		goto put;
	err = -ENOMEM;
	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	if (!mapping)
		goto put;

	mapping->direction = read_only ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL;
	err = tm_attach_and_map(mapping, dmabuf, dev);
	if (!err)
		return mapping;

	kfree(mapping);
put:
	dma_buf_put(dmabuf);
	return ERR_PTR(err);
}

void tm_mapping_free(struct tm_mapping *mapping)
{
	struct dma_buf_attachment *attachment = mapping->attachment;
	struct dma_buf *dmabuf = attachment->dmabuf;

	/*
	 * Another exporter's unmap may copy a bounce buffer back, so update the bounce buffer
	 * first.
	 */
	if (!tm_buffer_of(dmabuf) && mapping->direction != DMA_TO_DEVICE)
		tm_sync(attachment->dev, mapping->table, mapping->direction, false);
	if (tm_is_movable(dmabuf))
		tm_unmap_and_unpin(mapping);
	else
		dma_buf_unmap_attachment_unlocked(attachment, mapping->table, mapping->direction);
	dma_buf_detach(dmabuf, attachment);
	dma_buf_put(dmabuf);
	kfree(mapping);
}
