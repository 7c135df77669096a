/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the exporter of buffers and the exporter of BARs share. */
#ifndef TENSORMEM_EXPORT_H
#define TENSORMEM_EXPORT_H

#include <linux/dma-buf.h>

/* Returns a descriptor that takes the caller's reference. On failure it drops the reference. */
static inline int tm_install_fd(struct dma_buf *dmabuf)
{
	int fd = dma_buf_fd(dmabuf, O_CLOEXEC);

	if (fd < 0)
		dma_buf_put(dmabuf);
	return fd;
}

#endif
