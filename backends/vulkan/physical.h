/* SPDX-License-Identifier: MIT */
/* Which device a number means, and what it can do. */
#ifndef LT_BACKENDS_VULKAN_PHYSICAL_H
#define LT_BACKENDS_VULKAN_PHYSICAL_H

#include "device/backend.h"
#include "vulkan/api.h"

struct vulkan;

enum extension {
	EXTENSION_HOST_MEMORY,
	EXTENSION_MEMORY_FD,
	EXTENSION_DMABUF,
	EXTENSION_FOREIGN_QUEUE,
	EXTENSION_PORTABILITY, /* a device that offers it must be given it */
	FIRST_ONLY_ASKED,      /* the rest describe the device, and are not enabled */
	EXTENSION_DRM = FIRST_ONLY_ASKED,
	EXTENSION_PCI,
	EXTENSION_NVIDIA_CORES,
	EXTENSION_AMD_CORES,
	EXTENSION_COUNT
};

struct physical {
	VkPhysicalDevice handle;
	VkPhysicalDeviceProperties properties;
	VkPhysicalDeviceFloatControlsProperties floats;
	VkDriverId driver;
	VkPhysicalDeviceMemoryProperties memory;
	bool has[EXTENSION_COUNT], has_f64;
	uint32_t queue_family;
	uint64_t largest_allocation, import_alignment;
};

/* Fills in vk->physical, vk->gpu.processors, and the device's node and description. */
lt_status physical_find(struct device *device, struct vulkan *vk);
VkResult physical_open(struct vulkan *vk);

#endif
