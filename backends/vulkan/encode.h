/* SPDX-License-Identifier: MIT */
/* Writing command buffers. A barrier makes each command wait for all earlier ones on the queue. */
#ifndef LT_BACKENDS_VULKAN_ENCODE_H
#define LT_BACKENDS_VULKAN_ENCODE_H

#include "vulkan/allocation.h"

#define ARGUMENT_ALIGNMENT 16

/* A kernel's push constants. */
struct push_constants {
	uint64_t arguments;
	uint32_t blocks;
};

struct launch {
	VkPipeline pipeline;
	uint32_t blocks;
	const int64_t *words;
	size_t bytes;
};

struct buffer_offset {
	const struct allocation *allocation;
	size_t offset;
};

/* Makes a pool with `count` command buffers. The caller destroys the pool, even on failure. */
VkResult encode_make(struct vulkan *vk, VkCommandPool *pool, VkCommandBuffer *commands,
		     uint32_t count);
VkResult encode_begin(struct vulkan *vk, VkCommandBuffer commands, VkCommandBufferUsageFlags usage);
VkResult encode_end(struct vulkan *vk, VkCommandBuffer commands);

/* The caller must put the launch's words at the device address `arguments` before it runs. */
void encode_launch(struct vulkan *vk, VkCommandBuffer commands, const struct launch *launch,
		   uint64_t arguments);
void encode_copy(struct vulkan *vk, VkCommandBuffer commands, struct buffer_offset to,
		 struct buffer_offset from, size_t bytes);

#endif
