// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Attaching a device to a dma-buf. */
#include <linux/dma-resv.h>
#include <linux/slab.h>

#include "buffer.h"
#include "compat.h"
#include "device.h"
#include "import.h"
#include "sync.h"

/*
 * User space has given the bus addresses to the device, so the buffer cannot move: an exporter that
 * takes it away revokes it. Unmapping alone would not do, because the device would go on writing to
 * addresses that a later mapping may get.
 */
static void tm_invalidate(struct dma_buf_attachment *attachment)
{
	struct tm_mapping *mapping = attachment->importer_priv;

	if (!mapping->table)
		return;
	tm_halt(mapping->device, TENSORMEM_STOP_REVOKED);
	dma_buf_unmap_attachment(attachment, mapping->table, mapping->direction);
	mapping->table = NULL;
	/* The device's lock comes before the reservation lock, which the exporter holds. */
	schedule_work(&mapping->device->stop_work);
}

static const struct dma_buf_attach_ops tm_importer_ops = {
	.allow_peer2peer = true,
	.invalidate_mappings = tm_invalidate,
};

/* A static attachment has no ops to be known by. */
bool tm_is_own_importer(const struct dma_buf_attachment *attachment)
{
	const struct device_driver *driver = attachment->dev->driver;

	if (attachment->importer_ops)
		return attachment->importer_ops == &tm_importer_ops;
	return driver && driver->owner == THIS_MODULE;
}

static int tm_pin_and_map(struct tm_mapping *mapping)
{
	struct dma_buf_attachment *attachment = mapping->attachment;
	struct sg_table *table;
	long err = dma_buf_pin(attachment);

	/* An exporter that can only revoke its buffers may refuse every pin. */
	if (err && err != -EOPNOTSUPP)
		return err;
	mapping->pinned = !err;
	table = dma_buf_map_attachment(attachment, mapping->direction);
	if (IS_ERR(table))
		return PTR_ERR(table);
	mapping->table = table;
	/* The exporter may still be moving the contents to where they are now pinned. */
	err = dma_resv_wait_timeout(attachment->dmabuf->resv, DMA_RESV_USAGE_KERNEL, true,
				    MAX_SCHEDULE_TIMEOUT);
	return min(err, 0L);
}

/*
 * For a dynamic importer of a static exporter, older kernels map the buffer themselves, and make it
 * writable whatever was asked.
 */
static bool tm_may_attach_dynamically(const struct tm_mapping *mapping, struct dma_buf *dmabuf)
{
	return !TM_ATTACH_MAY_MAP || dmabuf->ops->pin || mapping->direction == DMA_BIDIRECTIONAL;
}

/* On failure, tm_unmap_and_detach() undoes what was done. */
static int tm_attach_and_map(struct tm_mapping *mapping, struct dma_buf *dmabuf)
{
	bool dynamic = tm_may_attach_dynamically(mapping, dmabuf);
	struct dma_buf_attachment *attachment;
	struct sg_table *table;
	int err;

	attachment = dma_buf_dynamic_attach(dmabuf, &mapping->device->pdev->dev,
					    dynamic ? &tm_importer_ops : NULL, mapping);
	if (IS_ERR(attachment))
		return PTR_ERR(attachment);
	mapping->attachment = attachment;
	if (dynamic) {
		dma_resv_lock(dmabuf->resv, NULL);
		err = tm_pin_and_map(mapping);
		dma_resv_unlock(dmabuf->resv);
		return err;
	}
	table = dma_buf_map_attachment_unlocked(attachment, mapping->direction);
	if (!IS_ERR(table))
		mapping->table = table;
	return PTR_ERR_OR_ZERO(table);
}

static void tm_unmap_and_detach(struct tm_mapping *mapping)
{
	struct dma_buf_attachment *attachment = mapping->attachment;

	if (!attachment)
		return;
	if (attachment->importer_ops) {
		dma_resv_lock(attachment->dmabuf->resv, NULL);
		if (mapping->table)
			dma_buf_unmap_attachment(attachment, mapping->table, mapping->direction);
		mapping->table = NULL;
		if (mapping->pinned)
			dma_buf_unpin(attachment);
		dma_resv_unlock(attachment->dmabuf->resv);
	} else if (mapping->table) {
		dma_buf_unmap_attachment_unlocked(attachment, mapping->table, mapping->direction);
	}
	dma_buf_detach(attachment->dmabuf, attachment);
}

struct tm_mapping *tm_mapping_new(struct tm_device *device, int fd, bool read_only)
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

	mapping->device = device;
	mapping->direction = read_only ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL;
	err = tm_attach_and_map(mapping, dmabuf);
	if (!err)
		return mapping;

	tm_unmap_and_detach(mapping);
	kfree(mapping);
put:
	dma_buf_put(dmabuf);
	return ERR_PTR(err);
}

void tm_mapping_free(struct tm_mapping *mapping)
{
	struct dma_buf *dmabuf = mapping->attachment->dmabuf;

	/*
	 * Another exporter's unmap may copy a bounce buffer back, so update the bounce buffer
	 * first.
	 */
	if (!tm_buffer_of(dmabuf) && mapping->direction != DMA_TO_DEVICE)
		tm_mapping_sync(mapping, false);
	tm_unmap_and_detach(mapping);
	dma_buf_put(dmabuf);
	kfree(mapping);
}

int tm_mapping_lock(struct tm_mapping *mapping)
{
	dma_resv_lock(mapping->attachment->dmabuf->resv, NULL);
	if (mapping->table)
		return 0;
	tm_mapping_unlock(mapping);
	return -ENODEV;
}

void tm_mapping_unlock(struct tm_mapping *mapping)
{
	dma_resv_unlock(mapping->attachment->dmabuf->resv);
}

bool tm_mapping_needs_sync(const struct tm_mapping *mapping)
{
	return !tm_is_bar_export(mapping->attachment->dmabuf) &&
	       tm_needs_sync(mapping->attachment->dev, mapping->table);
}

int tm_mapping_sync(struct tm_mapping *mapping, bool for_cpu)
{
	int err = tm_mapping_lock(mapping);

	if (err)
		return err;
	if (tm_mapping_needs_sync(mapping))
		tm_sync(mapping->attachment->dev, mapping->table, mapping->direction, for_cpu);
	tm_mapping_unlock(mapping);
	return 0;
}
