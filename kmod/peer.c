// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A range of a BAR as a dma-buf, which other devices can reach until it is revoked. */
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/pci-p2pdma.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "args.h"
#include "compat.h"
#include "device.h"
#include "export.h"
#include "import.h"
#include "sync.h"

static bool allow_any_peer;
module_param(allow_any_peer, bool, 0644);
MODULE_PARM_DESC(allow_any_peer,
		 "Map a BAR for a device even if the kernel knows of no route between the two");

/**
 * struct tm_export - an exported range
 * @dmabuf: the dma-buf that owns this
 * @link: in the device's list, until it is revoked
 * @device: NULL once it is revoked; changes under both tm_exports_lock and the reservation lock
 * @start: physical address
 */
struct tm_export {
	struct dma_buf *dmabuf;
	struct list_head link;
	struct tm_device *device;
	phys_addr_t start;
};

/*
 * Protects every device's list of exports, and is taken before a reservation lock. The lists hold
 * no references: a listed dma-buf lasts because its release waits for this lock.
 */
static DEFINE_MUTEX(tm_exports_lock);

/* A BAR has no struct pages, and only an importer that allows peers can do without them. */
static int tm_peer_attach(struct dma_buf *dmabuf, struct dma_buf_attachment *importer)
{
	return importer->peer2peer ? 0 : -EOPNOTSUPP;
}

/* An importer that pins a buffer may expect to keep it for ever. */
static int tm_peer_pin(struct dma_buf_attachment *importer)
{
	return tm_is_own_importer(importer) || tm_heeds_revocation(importer) ? 0 : -EOPNOTSUPP;
}

static void tm_peer_unpin(struct dma_buf_attachment *importer)
{
}

/* Many host bridges drop what one device sends to another, and nothing reports the loss. */
static bool tm_has_route(struct pci_dev *provider, struct device *client)
{
	return READ_ONCE(allow_any_peer) || pci_p2pdma_distance(provider, client, false) >= 0;
}

/* Returns a table without pages, for one range of bus addresses. */
static struct sg_table *tm_table_of_range(struct device *dev, dma_addr_t address, size_t length)
{
	size_t longest = clamp_t(size_t, dma_get_max_seg_size(dev) & PAGE_MASK, PAGE_SIZE, SZ_2G);
	struct sg_table *table = kzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);
	struct scatterlist *entry;
	int i;

	if (!table || sg_alloc_table(table, DIV_ROUND_UP(length, longest), GFP_KERNEL_ACCOUNT)) {
		kfree(table);
		return NULL;
	}
	for_each_sgtable_dma_sg(table, entry, i) {
		sg_dma_address(entry) = address + i * longest;
		sg_dma_len(entry) = min(longest, length - i * longest);
	}
	return table;
}

/* Some importers ask for both directions whatever they mean to do. */
static enum dma_data_direction tm_peer_direction(const struct dma_buf *dmabuf,
						 enum dma_data_direction asked)
{
	return dmabuf->file->f_mode & FMODE_WRITE ? asked : DMA_TO_DEVICE;
}

static struct sg_table *tm_peer_map(struct dma_buf_attachment *importer,
				    enum dma_data_direction asked)
{
	struct dma_buf *dmabuf = importer->dmabuf;
	enum dma_data_direction direction = tm_peer_direction(dmabuf, asked);
	struct tm_export *export = dmabuf->priv;
	struct device *dev = importer->dev;
	struct sg_table *table;
	dma_addr_t address;

	dma_resv_assert_held(dmabuf->resv);
	if (!export->device)
		return ERR_PTR(-ESTALE);
	if (direction != asked && (asked != DMA_BIDIRECTIONAL || !tm_is_translated(dev)))
		return ERR_PTR(-EACCES);
	if (!tm_has_route(export->device->pdev, dev))
		return ERR_PTR(-EOPNOTSUPP);

	/* The DMA API lets a range be mapped several times only if that skips the CPU sync. */
	address = dma_map_resource(dev, export->start, dmabuf->size, direction,
				   DMA_ATTR_NO_WARN | DMA_ATTR_SKIP_CPU_SYNC);
	if (dma_mapping_error(dev, address))
		return ERR_PTR(-ENOMEM);
	table = tm_table_of_range(dev, address, dmabuf->size);
	if (table)
		return table;
	dma_unmap_resource(dev, address, dmabuf->size, direction, 0);
	return ERR_PTR(-ENOMEM);
}

static void tm_peer_unmap(struct dma_buf_attachment *importer, struct sg_table *table,
			  enum dma_data_direction asked)
{
	dma_unmap_resource(importer->dev, sg_dma_address(table->sgl), importer->dmabuf->size,
			   tm_peer_direction(importer->dmabuf, asked), 0);
	sg_free_table(table);
	kfree(table);
}

static void tm_peer_release(struct dma_buf *dmabuf)
{
	struct tm_export *export = dmabuf->priv;

	mutex_lock(&tm_exports_lock);
	list_del(&export->link);
	mutex_unlock(&tm_exports_lock);
	kfree(export);
}

static const struct dma_buf_ops tm_peer_ops = {
	.attach = tm_peer_attach,
	.pin = tm_peer_pin,
	.unpin = tm_peer_unpin,
	.map_dma_buf = tm_peer_map,
	.unmap_dma_buf = tm_peer_unmap,
	.release = tm_peer_release,
};

bool tm_is_bar_export(const struct dma_buf *dmabuf)
{
	return dmabuf->ops == &tm_peer_ops;
}

static struct dma_buf *tm_export_range(struct tm_device *device,
				       const struct tensormem_export *args)
{
	struct tm_bar *bar = tm_mappable_bar(device, args->bar);
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct tm_export *export;
	struct dma_buf *dmabuf;

	if (!bar || !args->length || offset_in_page(args->offset | args->length) ||
	    args->offset > bar->length || args->length > bar->length - args->offset ||
	    args->length > LONG_MAX)
		return ERR_PTR(-EINVAL);
	export = kzalloc(sizeof(*export), GFP_KERNEL_ACCOUNT);
	if (!export)
		return ERR_PTR(-ENOMEM);
	export->device = device;
	export->start = bar->start + args->offset;
	INIT_LIST_HEAD(&export->link);

	info.ops = &tm_peer_ops;
	info.size = args->length;
	info.flags = args->flags & TENSORMEM_EXPORT_READ_ONLY ? O_RDONLY : O_RDWR;
	info.priv = export;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		kfree(export);
		return dmabuf;
	}
	export->dmabuf = dmabuf;
	mutex_lock(&tm_exports_lock);
	list_add(&export->link, &device->exports);
	mutex_unlock(&tm_exports_lock);
	return dmabuf;
}

long tm_ioctl_export(struct tm_device *device, void __user *user)
{
	struct tensormem_export args;
	struct dma_buf *dmabuf;
	int err = tm_read(args, length, TENSORMEM_EXPORT_READ_ONLY, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	err = tm_lock_running(device);
	if (err)
		return err;
	dmabuf = tm_export_range(device, &args);
	mutex_unlock(&device->lock);
	return IS_ERR(dmabuf) ? PTR_ERR(dmabuf) : tm_install_fd(dmabuf);
}

static void tm_revoke(struct tm_export *export)
{
	struct dma_resv *resv = export->dmabuf->resv;

	lockdep_assert_held(&tm_exports_lock);
	list_del_init(&export->link);
	dma_resv_lock(resv, NULL);
	export->device = NULL;
	dma_buf_invalidate_mappings(export->dmabuf);
	/* An importer may finish the work that it has fenced already. */
	dma_resv_wait_timeout(resv, DMA_RESV_USAGE_BOOKKEEP, false, MAX_SCHEDULE_TIMEOUT);
	dma_resv_unlock(resv);
}

void tm_revoke_exports(struct tm_device *device)
{
	struct tm_export *export, *next;

	mutex_lock(&tm_exports_lock);
	list_for_each_entry_safe(export, next, &device->exports, link)
		tm_revoke(export);
	mutex_unlock(&tm_exports_lock);
}

long tm_ioctl_revoke(struct tm_device *device, void __user *user)
{
	struct tensormem_revoke args;
	struct tm_export *export;
	struct dma_buf *dmabuf;
	int err = tm_read(args, reserved, 0, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	if (tm_stopped(device))
		return -ENODEV;
	dmabuf = dma_buf_get(args.fd);
	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);

	export = tm_is_bar_export(dmabuf) ? dmabuf->priv : NULL;
	mutex_lock(&tm_exports_lock);
	if (export && export->device == device)
		tm_revoke(export);
	else
		err = -ENOENT;
	mutex_unlock(&tm_exports_lock);
	dma_buf_put(dmabuf);
	return err;
}
