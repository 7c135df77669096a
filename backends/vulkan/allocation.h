/* SPDX-License-Identifier: MIT */
/*
 * Allocating and importing device memory. Each allocation has one VkBuffer that covers all of it.
 */
#ifndef LT_BACKENDS_VULKAN_ALLOCATION_H
#define LT_BACKENDS_VULKAN_ALLOCATION_H

#include "vulkan/context.h"

enum purpose {
	FOR_TENSORS, /* mapped only where that is as quick as the host's own memory */
	FOR_UPLOAD,  /* the host writes it and the device reads it */
	FOR_READBACK,
	PURPOSE_COUNT
};

size_t allocation_heap_bytes(const struct vulkan *vk, enum purpose purpose);

/*
 * These leave nothing behind if they fail. For an import, the caller sets `address` and `bytes`
 * first.
 */
VkResult allocation_create(struct vulkan *vk, enum purpose purpose, size_t bytes,
			   struct allocation *allocation);
VkResult allocation_import_host(struct vulkan *vk, struct allocation *allocation);
VkResult allocation_import_dmabuf(struct vulkan *vk, int dmabuf, struct allocation *allocation);

/* No queued work may still be using the allocation. A zeroed or failed one may safely be freed. */
void allocation_free(struct vulkan *vk, struct allocation *allocation);

bool allocation_set_add(struct allocation_set *set, struct allocation *allocation);
void allocation_set_remove(struct allocation_set *set, struct allocation *allocation);

/* Returns the allocation that contains the whole range, or NULL. The range must not be empty. */
struct allocation *allocation_set_find(struct allocation_set *set, uint64_t address, size_t bytes);

#endif
