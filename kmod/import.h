/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A dma-buf, this driver's or another's, that is held in place and mapped for a device. */
#ifndef TENSORMEM_IMPORT_H
#define TENSORMEM_IMPORT_H

#include <linux/dma-buf.h>

struct tm_mapping {
	struct dma_buf_attachment *attachment;	/* we hold a reference to its dma-buf */
	struct sg_table *table;			/* only its bus addresses may be read */
	enum dma_data_direction direction;
};

struct tm_mapping *tm_mapping_new(struct device *dev, int fd, bool read_only);

/* The buffer keeps the contents that the CPU sees: nothing is copied back from a bounce buffer. */
void tm_mapping_free(struct tm_mapping *mapping);

#endif
