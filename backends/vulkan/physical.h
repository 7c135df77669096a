/* SPDX-License-Identifier: MIT */
/* Choosing the physical device for a device number, and querying what it can do. */
#ifndef LT_BACKENDS_VULKAN_PHYSICAL_H
#define LT_BACKENDS_VULKAN_PHYSICAL_H

#include "vulkan/context.h"

/* Fills in vk->physical, vk->gpu.processors, and the device's node and description. */
lt_status physical_find(struct device *device, struct vulkan *vk);
VkResult physical_open(struct vulkan *vk);

#endif
