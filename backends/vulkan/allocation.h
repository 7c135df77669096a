/* SPDX-License-Identifier: MIT */
/*
 * Allocating and importing device memory. Each allocation has one VkBuffer that covers all of it.
 */
#ifndef LT_BACKENDS_VULKAN_ALLOCATION_H
#define LT_BACKENDS_VULKAN_ALLOCATION_H

#include "vulkan/context.h"

enum purpose {
	FOR_TENSORS, /* mapped only where that is as quick as the host's own memory */
	FOR_SENDING, /* the host writes it and the device reads it */
	FOR_RECEIVING,
	PURPOSE_COUNT
};

size_t area_heap_bytes(const struct vulkan *vk, enum purpose purpose);

/*
 * These leave nothing behind if they fail. For an import, the caller sets `address` and `bytes`
 * first.
 */
VkResult area_allocate(struct vulkan *vk, enum purpose purpose, size_t bytes, struct area *area);
VkResult area_import_host(struct vulkan *vk, struct area *area);
VkResult area_import_dmabuf(struct vulkan *vk, int dmabuf, struct area *area);

/* No queued work may still be using the allocation. A zeroed or failed one may safely be freed. */
void area_free(struct vulkan *vk, struct area *area);

bool area_set_add(struct area_set *set, struct area *area);
void area_set_remove(struct area_set *set, struct area *area);

/* Returns the allocation that contains the whole range, or NULL. The range must not be empty. */
struct area *area_set_find(struct area_set *set, uint64_t address, size_t bytes);

#endif
