/* SPDX-License-Identifier: MIT */
/* Copies to and from the host. A copy has finished with host memory when it returns. */
#ifndef LT_BACKENDS_VULKAN_TRANSFER_H
#define LT_BACKENDS_VULKAN_TRANSFER_H

#include <libtensor/buffer.h>

#include "vulkan/allocation.h"

VkResult transfers_create(struct vulkan *vk);
void transfers_destroy(struct vulkan *vk);

/* The range on the device must not be empty, and must lie within one block. */
VkResult transfer_upload(struct vulkan *vk, uint64_t to, const char *from, size_t bytes);
VkResult transfer_download(struct vulkan *vk, char *to, uint64_t from, size_t bytes);

/* Lets the device copy straight to and from the buffer, if the driver can import it. */
void transfer_import(struct vulkan *vk, lt_buffer *buffer);

#endif
