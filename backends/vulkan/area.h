/* SPDX-License-Identifier: MIT */
/* One allocation of the driver's, with a buffer over all of it. */
#ifndef LT_BACKENDS_VULKAN_AREA_H
#define LT_BACKENDS_VULKAN_AREA_H

#include "vulkan/context.h"

enum purpose {
	FOR_TENSORS, /* mapped only where that is as quick as the host's own memory */
	FOR_SENDING, /* the host writes it and the device reads it */
	FOR_RECEIVING,
	PURPOSE_COUNT
};

size_t area_heap_bytes(const struct vulkan *vk, enum purpose purpose);

/* These leave nothing behind if they fail. An import has its `address` and `bytes` already. */
VkResult area_allocate(struct vulkan *vk, enum purpose purpose, size_t bytes, struct area *area);
VkResult area_import_host(struct vulkan *vk, struct area *area);
VkResult area_import_dmabuf(struct vulkan *vk, int dmabuf, struct area *area);

/* No queued work may still use it. It may be one that was never made. */
void area_free(struct vulkan *vk, struct area *area);

bool area_set_add(struct area_set *set, struct area *area);
void area_set_remove(struct area_set *set, struct area *area);

/* The one that holds all of the range, which is not empty; or NULL. */
struct area *area_set_find(struct area_set *set, uint64_t address, size_t bytes);

#endif
