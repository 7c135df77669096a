/* SPDX-License-Identifier: MIT */
/* Writing command buffers. A barrier makes each command wait for all earlier ones on the queue. */
#include "vulkan/encode.h"

#define STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define COPY_ACCESS (VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)

VkResult encode_make(struct vulkan *vk, VkCommandPool *pool, VkCommandBuffer *commands,
		     uint32_t count)
{
	const VkCommandPoolCreateInfo info = {
		VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
		.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
		.queueFamilyIndex = vk->physical.queue_family
	};
	VkCommandPool made;

	VK_TRY(vk->api.vkCreateCommandPool(vk->device, &info, NULL, &made));
	*pool = made;
	return vk->api.vkAllocateCommandBuffers(
		vk->device,
		&(VkCommandBufferAllocateInfo){ VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
						.commandPool = made, .commandBufferCount = count },
		commands);
}

VkResult encode_begin(struct vulkan *vk, VkCommandBuffer commands, VkCommandBufferUsageFlags usage)
{
	return vk->api.vkBeginCommandBuffer(
		commands, &(VkCommandBufferBeginInfo){ VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
						       .flags = usage });
}

/* The host's writes need no barrier, because submitting makes them visible. */
static void barrier(struct vulkan *vk, VkCommandBuffer commands, VkPipelineStageFlags stage,
		    VkAccessFlags access)
{
	const VkMemoryBarrier memory = { VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, WRITES, access };

	vk->api.vkCmdPipelineBarrier(commands, STAGES, stage, 0, 1, &memory, 0, NULL, 0, NULL);
}

VkResult encode_end(struct vulkan *vk, VkCommandBuffer commands)
{
	barrier(vk, commands, VK_PIPELINE_STAGE_HOST_BIT,
		VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
	return vk->api.vkEndCommandBuffer(commands);
}

/* Every device allows 65535 by 65535 workgroups, which is more blocks than a launch can have. */
void encode_launch(struct vulkan *vk, VkCommandBuffer commands, const struct launch *launch,
		   uint64_t arguments)
{
	const struct push_constants push_constants = { arguments, launch->blocks };
	int64_t longest = vk->physical.properties.limits.maxComputeWorkGroupCount[0];
	int64_t rows = max64(ceil_div(launch->blocks, longest), 1);

	barrier(vk, commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
		VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
	vk->api.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, launch->pipeline);
	vk->api.vkCmdPushConstants(commands, vk->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
				   sizeof(push_constants), &push_constants);
	vk->api.vkCmdDispatch(commands, ceil_div(launch->blocks, rows), rows, 1);
}

/*
 * A dma-buf belongs to its other users, so our queue acquires it for each copy and releases it
 * after.
 */
static void transfer_ownership(struct vulkan *vk, VkCommandBuffer commands,
			       const struct allocation *allocation, uint32_t from_family,
			       uint32_t to_family)
{
	const VkBufferMemoryBarrier buffer = { VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
					       .srcAccessMask = COPY_ACCESS,
					       .dstAccessMask = COPY_ACCESS,
					       .srcQueueFamilyIndex = from_family,
					       .dstQueueFamilyIndex = to_family,
					       .buffer = allocation->buffer,
					       .size = VK_WHOLE_SIZE };

	if (allocation->is_dmabuf)
		vk->api.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
					     VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 1, &buffer,
					     0, NULL);
}

void encode_copy(struct vulkan *vk, VkCommandBuffer commands, struct buffer_offset to,
		 struct buffer_offset from, size_t bytes)
{
	const struct allocation *shared =
		to.allocation->is_dmabuf ? to.allocation : from.allocation;

	barrier(vk, commands, VK_PIPELINE_STAGE_TRANSFER_BIT, COPY_ACCESS);
	transfer_ownership(vk, commands, shared, VK_QUEUE_FAMILY_FOREIGN_EXT,
			   vk->physical.queue_family);
	vk->api.vkCmdCopyBuffer(commands, from.allocation->buffer, to.allocation->buffer, 1,
				&(VkBufferCopy){ from.offset, to.offset, bytes });
	transfer_ownership(vk, commands, shared, vk->physical.queue_family,
			   VK_QUEUE_FAMILY_FOREIGN_EXT);
}
