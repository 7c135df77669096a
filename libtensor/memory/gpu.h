/* SPDX-License-Identifier: MIT */
/* GPUs, through libdrm. */
#ifndef LT_MEMORY_GPU_H
#define LT_MEMORY_GPU_H

#include <libtensor/gpu.h>
#include <sys/types.h>

/*
 * Fills in `gpu` for the one with that render node, or else with the PCI address that `gpu` has.
 * If there is none, `gpu` is left alone and no error is recorded.
 */
void gpu_locate(dev_t node, lt_gpu_info *gpu);

/* A GEM object's dma-buf, for the caller to close; or -1. */
int gpu_export_dmabuf(const char *op, int drm_fd, uint32_t handle);

#endif
