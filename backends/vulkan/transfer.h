/* SPDX-License-Identifier: MIT */
/* Copies to and from the host. None uses the host's memory after its call. */
#ifndef LT_BACKENDS_VULKAN_TRANSFER_H
#define LT_BACKENDS_VULKAN_TRANSFER_H

#include <libtensor/buffer.h>

#include "vulkan/area.h"

VkResult transfers_create(struct vulkan *vk);
void transfers_destroy(struct vulkan *vk);

/* The device's range is not empty, and lies in one block. */
VkResult transfer_upload(struct vulkan *vk, uint64_t to, const char *from, size_t bytes);
VkResult transfer_download(struct vulkan *vk, char *to, uint64_t from, size_t bytes);

/* Lets the device copy straight to and from the buffer, if the driver will. */
void transfer_import(struct vulkan *vk, lt_buffer *buffer);

#endif
