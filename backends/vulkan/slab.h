/* SPDX-License-Identifier: MIT */
/* The allocator's blocks, cut from slabs because a driver may allow only 4096 allocations. */
#ifndef LT_BACKENDS_VULKAN_SLAB_H
#define LT_BACKENDS_VULKAN_SLAB_H

#include "vulkan/allocation.h"

lt_status slab_allocate(const struct job *job, size_t bytes, uint64_t *address);
void slab_free(struct gpu *gpu, uint64_t address);

#endif
