/* SPDX-License-Identifier: MIT */
/* Writing command buffers. Each command follows all before it on the queue. */
#ifndef LT_BACKENDS_VULKAN_ENCODE_H
#define LT_BACKENDS_VULKAN_ENCODE_H

#include "vulkan/area.h"

#define ARGUMENT_ALIGNMENT 16

/* A kernel's push constants. */
struct pushed {
	uint64_t arguments;
	uint32_t blocks;
};

struct launch {
	VkPipeline pipeline;
	uint32_t blocks;
	const int64_t *words;
	size_t bytes;
};

struct place_in {
	const struct area *area;
	size_t offset;
};

/* A pool, and `count` command buffers in it. The pool is the caller's to destroy in any case. */
VkResult encode_make(struct vulkan *vk, VkCommandPool *pool, VkCommandBuffer *commands,
		     uint32_t count);
VkResult encode_begin(struct vulkan *vk, VkCommandBuffer commands, VkCommandBufferUsageFlags usage);
VkResult encode_end(struct vulkan *vk, VkCommandBuffer commands);

/* The launch's words will be at `arguments` when it runs. */
void encode_launch(struct vulkan *vk, VkCommandBuffer commands, const struct launch *launch,
		   uint64_t arguments);
void encode_copy(struct vulkan *vk, VkCommandBuffer commands, struct place_in to,
		 struct place_in from, size_t bytes);

#endif
