/* SPDX-License-Identifier: MIT */
/* The allocator's blocks, cut from slabs because a driver may allow only 4096 allocations. */
#include <stdlib.h>

#include "core/error.h"
#include "vulkan/queue.h"
#include "vulkan/slab.h"

#define SMALLEST_SLAB (256 * KiB)

/* A full-sized slab is 1/1024 of the memory. A block of over half that size gets its own slab. */
#define SLABS_IN_MEMORY 1024

/* A slab is one allocation, cut into blocks of one size class. */
struct slab {
	struct allocation allocation;
	struct size_class class;
	LIST_ENTRY(slab) link;
	uint32_t free_count;
	uint32_t free_blocks[];
};

static bool is_memory_full(VkResult result)
{
	return is_out_of_memory(result) || result == VK_ERROR_TOO_MANY_OBJECTS ||
	       result == VK_ERROR_MEMORY_MAP_FAILED;
}

/* Slabs are limited to the heap's size, although a driver might overflow into host memory. */
static VkResult add_slab(struct vulkan *vk, struct size_class class, uint32_t blocks)
{
	struct slabs *slabs = &vk->slabs;
	size_t bytes = blocks * class.bytes;
	struct slab *slab;
	VkResult result;

	if (bytes > vk->gpu.memory_bytes - slabs->bytes)
		return VK_ERROR_OUT_OF_DEVICE_MEMORY;
	slab = malloc(sizeof(*slab) + blocks * sizeof(*slab->free_blocks));
	if (!slab)
		return VK_ERROR_OUT_OF_HOST_MEMORY;
	result = allocation_create(vk, FOR_TENSORS, bytes, &slab->allocation);
	if (result || !allocation_set_add(&slabs->all, &slab->allocation)) {
		allocation_free(vk, &slab->allocation);
		free(slab);
		return result ?: VK_ERROR_OUT_OF_HOST_MEMORY;
	}
	slab->class = class;
	slab->free_count = blocks;
	for (uint32_t i = 0; i < blocks; i++)
		slab->free_blocks[i] = blocks - 1 - i;
	LIST_INSERT_HEAD(&slabs->classes[class.index].with_free_blocks, slab, link);
	slabs->classes[class.index].bytes += bytes;
	slabs->bytes += bytes;
	return VK_SUCCESS;
}

/* Each new slab doubles the memory of its size class, until slabs reach their full size. */
static VkResult grow(struct vulkan *vk, struct size_class class)
{
	size_t bytes = max64(min64((int64_t)vk->slabs.classes[class.index].bytes,
				   (int64_t)vk->gpu.memory_bytes / SLABS_IN_MEMORY),
			     SMALLEST_SLAB);
	uint32_t blocks = bytes / class.bytes;

	return blocks > 1 && !add_slab(vk, class, blocks) ? VK_SUCCESS : add_slab(vk, class, 1);
}

/* Returns the largest size class that the driver can allocate. */
static size_t largest_block(const struct vulkan *vk)
{
	uint64_t limit = vk->physical.largest_allocation;
	int shift = 63 - __builtin_clzll(limit) - STEP_BITS;

	return limit >> shift << shift;
}

lt_status slab_allocate(const struct job *job, size_t bytes, uint64_t *address)
{
	struct vulkan *vk = vulkan_of(job->gpu);
	struct size_class class = class_of(bytes);
	struct slab_class *slabs = &vk->slabs.classes[class.index];
	VkResult result = vk->timeline.failure;
	struct slab *slab;

	*address = 0;
	TRY(vulkan_check(job->op, vk, result));
	if (class.bytes > largest_block(vk))
		return fail(LT_ERR_MEMORY, job->op,
			    "cannot allocate %s on %s, whose driver limits one tensor to %s",
			    bytes_text(bytes).text, job->gpu->device->name,
			    bytes_text(largest_block(vk)).text);
	if (LIST_EMPTY(&slabs->with_free_blocks))
		result = grow(vk, class);
	if (result)
		return is_memory_full(result) ? LT_OK : vulkan_check(job->op, vk, result);
	slab = LIST_FIRST(&slabs->with_free_blocks);
	*address = slab->allocation.address + slab->free_blocks[--slab->free_count] * class.bytes;
	if (!slab->free_count)
		LIST_REMOVE(slab, link);
	return LT_OK;
}

/*
 * A block's next owner queues its work behind the last owner's, so only freeing a whole slab waits.
 */
void slab_free(struct gpu *gpu, uint64_t address)
{
	struct vulkan *vk = vulkan_of(gpu);
	struct slabs *slabs = &vk->slabs;
	struct slab *slab =
		container_of(allocation_set_find(&slabs->all, address, 1), struct slab, allocation);
	struct slab_class *class = &slabs->classes[slab->class.index];

	if (!slab->free_count)
		LIST_INSERT_HEAD(&class->with_free_blocks, slab, link);
	slab->free_blocks[slab->free_count++] =
		(address - slab->allocation.address) / slab->class.bytes;
	if (slab->free_count * slab->class.bytes < slab->allocation.bytes)
		return;
	LIST_REMOVE(slab, link);
	class->bytes -= slab->allocation.bytes;
	slabs->bytes -= slab->allocation.bytes;
	allocation_set_remove(&slabs->all, &slab->allocation);
	queue_finish(vk);
	allocation_free(vk, &slab->allocation);
	free(slab);
}
