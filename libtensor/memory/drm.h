/* SPDX-License-Identifier: MIT */
/* GPUs, through libdrm. */
#ifndef LT_MEMORY_DRM_H
#define LT_MEMORY_DRM_H

#include <libtensor/drm.h>
#include <sys/types.h>

/*
 * Fills in `gpu` for the GPU whose render node is `node`, or, if `node` is 0, whose PCI address is
 * in `gpu` already. If there is no such GPU, `gpu` is left alone and no error is recorded.
 */
void drm_locate(dev_t node, lt_drm_info *gpu);

/* Returns a GEM object's dma-buf, which the caller closes, or -1. */
int drm_export_dmabuf(const char *op, int drm_fd, uint32_t handle);

#endif
