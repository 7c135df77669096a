/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A dma-buf, this driver's or another's, that is held in place and mapped for a device. */
#ifndef TENSORMEM_IMPORT_H
#define TENSORMEM_IMPORT_H

#include <linux/dma-buf.h>

struct tm_device;

/**
 * struct tm_mapping - a dma-buf that is mapped for a device
 * @device: the device
 * @attachment: we hold a reference to its dma-buf
 * @table: only its bus addresses may be read. It is under the dma-buf's reservation lock, and is
 *	NULL once the exporter has revoked it.
 * @direction: what the device may do
 * @pinned: the exporter has accepted a pin
 */
struct tm_mapping {
	struct tm_device *device;
	struct dma_buf_attachment *attachment;
	struct sg_table *table;
	enum dma_data_direction direction;
	bool pinned;
};

struct tm_mapping *tm_mapping_new(struct tm_device *device, int fd, bool read_only);

/* The buffer keeps the contents that the CPU sees: nothing is copied back from a bounce buffer. */
void tm_mapping_free(struct tm_mapping *mapping);

/* Takes the reservation lock, or returns -ENODEV without it if the table has been revoked. */
int tm_mapping_lock(struct tm_mapping *mapping);
void tm_mapping_unlock(struct tm_mapping *mapping);

/* The caller holds that lock. */
bool tm_mapping_needs_sync(const struct tm_mapping *mapping);

/* This takes the lock itself. */
int tm_mapping_sync(struct tm_mapping *mapping, bool for_cpu);

bool tm_is_own_importer(const struct dma_buf_attachment *attachment);

#endif
