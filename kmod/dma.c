// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mapping dma-bufs, this driver's or another's, for the device. */
#include <linux/dma-mapping.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "args.h"
#include "device.h"
#include "import.h"

#define TM_MIN_DMA_BITS 24

long tm_ioctl_set_dma_mask(struct tm_device *device, void __user *user)
{
	struct tensormem_dma_mask args;
	int err = tm_read(args, reserved, 0, user);

	if (err || args.reserved || args.bits < TM_MIN_DMA_BITS || args.bits > 64)
		return err ?: -EINVAL;
	err = tm_lock_running(device);
	if (err)
		return err;
	if (xa_empty(&device->mappings))
		err = dma_set_mask(&device->pdev->dev, GENMASK_ULL(args.bits - 1, 0));
	else
		err = -EBUSY;
	mutex_unlock(&device->lock);
	return err;
}

/* Merges entries that are adjacent on the bus. @segments must have room for every entry. */
u32 tm_list_segments(const struct sg_table *table, struct tensormem_segment *segments)
{
	struct tensormem_segment *last = NULL;
	struct scatterlist *entry;
	u32 count = 0;
	int i;

	for_each_sgtable_dma_sg(table, entry, i) {
		if (!last || last->bus_address + last->length != sg_dma_address(entry)) {
			last = &segments[count++];
			*last = (struct tensormem_segment){ .bus_address = sg_dma_address(entry) };
		}
		last->length += sg_dma_len(entry);
	}
	return count;
}

static struct tensormem_segment *tm_describe(struct tm_mapping *mapping, struct tensormem_map *args)
{
	struct tensormem_segment *segments;
	int err = tm_mapping_lock(mapping);

	if (err)
		return ERR_PTR(err);
	segments = kvmalloc_array(mapping->table->nents, sizeof(*segments), GFP_KERNEL_ACCOUNT);
	if (segments)
		args->segment_count = tm_list_segments(mapping->table, segments);
	args->properties = tm_mapping_needs_sync(mapping) ? TENSORMEM_MAPPING_NEEDS_SYNC : 0;
	tm_mapping_unlock(mapping);
	return segments ?: ERR_PTR(-ENOMEM);
}

/* Fills in @args, and returns the segments. */
static struct tensormem_segment *tm_map(struct tm_device *device, struct tensormem_map *args)
{
	struct tensormem_segment *segments;
	struct tm_mapping *mapping;
	u32 room = args->segment_count;
	int err;

	/* An administrator can make a strict domain lazy while it is in use. */
	err = tm_check_isolation(device->pdev, device->file);
	if (err)
		return ERR_PTR(err);
	mapping = tm_mapping_new(device, args->fd, args->flags & TENSORMEM_MAP_READ_ONLY);
	if (IS_ERR(mapping))
		return ERR_CAST(mapping);

	segments = tm_describe(mapping, args);
	err = PTR_ERR_OR_ZERO(segments);
	if (err)
		goto free_mapping;
	err = -EMSGSIZE;
	if (args->segment_count > room)
		goto free_segments;
	err = xa_alloc(&device->mappings, &args->id, mapping, XA_LIMIT(1, TENSORMEM_MAX_MAPPINGS),
		       GFP_KERNEL_ACCOUNT);
	if (!err)
		return segments;
	if (err == -EBUSY)
		err = -ENOSPC;

free_segments:
	kvfree(segments);
free_mapping:
	tm_mapping_free(mapping);
	return ERR_PTR(err);
}

static int tm_unmap(struct tm_device *device, u32 id)
{
	struct tm_mapping *mapping;
	int err = tm_lock_running(device);

	if (err)
		return err;
	mapping = xa_erase(&device->mappings, id);
	if (mapping)
		tm_mapping_free(mapping);
	mutex_unlock(&device->lock);
	return mapping ? 0 : -ENOENT;
}

long tm_ioctl_map(struct tm_device *device, void __user *user)
{
	struct tensormem_segment *segments;
	struct tensormem_map args;
	int err;

	err = tm_read(args, properties, TENSORMEM_MAP_READ_ONLY, user) ?: tm_lock_running(device);
	if (err)
		return err;
	args.id = 0;
	segments = tm_map(device, &args);
	mutex_unlock(&device->lock);
	if (segments == ERR_PTR(-EMSGSIZE))
		return tm_write(user, args) ?: -EMSGSIZE;
	if (IS_ERR(segments))
		return PTR_ERR(segments);

	if (copy_to_user(u64_to_user_ptr(args.segments), segments,
			 array_size(args.segment_count, sizeof(*segments))))
		err = -EFAULT;
	else
		err = tm_write(user, args);
	if (err)
		tm_unmap(device, args.id);
	kvfree(segments);
	return err;
}

long tm_ioctl_unmap(struct tm_device *device, void __user *user)
{
	struct tensormem_mapping args;
	int err = tm_read(args, reserved, 0, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	return tm_unmap(device, args.id);
}

long tm_ioctl_sync(struct tm_device *device, void __user *user)
{
	struct tensormem_mapping args;
	struct tm_mapping *mapping;
	int err = tm_read(args, reserved, TENSORMEM_SYNC_FOR_CPU | TENSORMEM_SYNC_FOR_DEVICE, user);

	if (err || args.reserved || hweight32(args.flags) != 1)
		return err ?: -EINVAL;
	err = tm_lock_running(device);
	if (err)
		return err;
	mapping = xa_load(&device->mappings, args.id);
	err = mapping ? tm_mapping_sync(mapping, args.flags & TENSORMEM_SYNC_FOR_CPU) : -ENOENT;
	mutex_unlock(&device->lock);
	return err;
}

void tm_unmap_all(struct tm_device *device)
{
	struct tm_mapping *mapping;
	unsigned long id;

	xa_for_each(&device->mappings, id, mapping) {
		xa_erase(&device->mappings, id);
		tm_mapping_free(mapping);
		cond_resched();
	}
}
