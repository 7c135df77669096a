/* SPDX-License-Identifier: MIT */
/* GPUs, through libdrm. */
#ifndef LT_MEMORY_GPU_H
#define LT_MEMORY_GPU_H

#include <libtensor/gpu.h>

/* A GEM object's dma-buf, for the caller to close; or -1. */
int gpu_export_dmabuf(const char *op, int drm_fd, uint32_t handle);

#endif
