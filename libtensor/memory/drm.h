/* SPDX-License-Identifier: MIT */
/* GPUs, through libdrm. */
#ifndef LT_MEMORY_DRM_H
#define LT_MEMORY_DRM_H

#include <libtensor/drm.h>
#include <sys/types.h>

/*
 * Fills in `gpu` for the one with that render node, or else with the PCI address that `gpu` has.
 * If there is none, `gpu` is left alone and no error is recorded.
 */
void drm_locate(dev_t node, lt_drm_info *gpu);

/* A GEM object's dma-buf, for the caller to close; or -1. */
int drm_export_dmabuf(const char *op, int drm_fd, uint32_t handle);

#endif
