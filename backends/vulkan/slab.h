/* SPDX-License-Identifier: MIT */
/* The allocator's blocks, cut from slabs because a driver may allow only 4096 allocations. */
#ifndef LT_BACKENDS_VULKAN_SLAB_H
#define LT_BACKENDS_VULKAN_SLAB_H

#include "gpu/gpu.h"
#include "vulkan/area.h"

/* Under the GPU's lock, but for `all`. */
struct slabs {
	struct area_set all;
	size_t bytes;
	struct slab_class {
		LIST_HEAD(, slab) with_room;
		size_t bytes;
	} classes[CLASS_COUNT];
};

lt_status slab_allocate(const struct job *job, size_t bytes, uint64_t *address);
void slab_free(struct gpu *gpu, uint64_t address);

#endif
