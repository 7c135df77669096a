/* SPDX-License-Identifier: MIT */
/*
 * Allocating and importing device memory. Each allocation has one VkBuffer that covers all of it.
 */
#include <fcntl.h>
#include <search.h>
#include <unistd.h>

#include "vulkan/allocation.h"

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define MAPPABLE (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define CACHED VK_MEMORY_PROPERTY_HOST_CACHED_BIT
#define ANY_TYPE UINT32_MAX

#define COPY_USAGE (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)
#define KERNEL_USAGE \
	(VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)

/* Each purpose has a preferred kind of memory, and a fallback that every device has. */
static const VkMemoryPropertyFlags choices[PURPOSE_COUNT][2] = {
	[FOR_TENSORS] = { LOCAL | MAPPABLE | CACHED, LOCAL },
	[FOR_UPLOAD] = { LOCAL | MAPPABLE, MAPPABLE },
	[FOR_READBACK] = { MAPPABLE | CACHED, MAPPABLE },
};

/*
 * Returns the first suitable memory type, since drivers list the plainer and faster types first.
 * Types with any other flag are skipped, because those flags need device features.
 */
static int find_type(const struct vulkan *vk, uint32_t allowed, VkMemoryPropertyFlags wanted)
{
	const VkPhysicalDeviceMemoryProperties *memory = &vk->physical.memory;

	for (uint32_t type = 0; type < memory->memoryTypeCount; type++) {
		VkMemoryPropertyFlags flags = memory->memoryTypes[type].propertyFlags;

		if (allowed >> type & 1 && (flags & wanted) == wanted &&
		    !(flags & ~(LOCAL | MAPPABLE | CACHED)))
			return (int)type;
	}
	return -1;
}

static size_t heap_bytes(const struct vulkan *vk, int type)
{
	const VkPhysicalDeviceMemoryProperties *memory = &vk->physical.memory;

	return type < 0 ? 0 : memory->memoryHeaps[memory->memoryTypes[type].heapIndex].size;
}

size_t allocation_heap_bytes(const struct vulkan *vk, enum purpose purpose)
{
	return heap_bytes(vk, find_type(vk, ANY_TYPE, choices[purpose][0])) ?:
		       heap_bytes(vk, find_type(vk, ANY_TYPE, choices[purpose][1]));
}

static VkResult make_buffer(struct vulkan *vk, struct allocation *allocation,
			    VkBufferUsageFlags usage, const void *extension,
			    VkMemoryRequirements *needs)
{
	const VkBufferCreateInfo info = { VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, extension,
					  .size = allocation->bytes, .usage = usage };
	VkBuffer buffer;

	if (allocation->bytes > vk->physical.largest_allocation)
		return VK_ERROR_OUT_OF_DEVICE_MEMORY;
	VK_TRY(vk->api.vkCreateBuffer(vk->device, &info, NULL, &buffer));
	allocation->buffer = buffer;
	vk->api.vkGetBufferMemoryRequirements(vk->device, buffer, needs);
	return VK_SUCCESS;
}

static VkResult make_memory(struct vulkan *vk, struct allocation *allocation, int type,
			    size_t bytes, const void *extension)
{
	const VkMemoryAllocateInfo info = { VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, extension,
					    bytes, type };
	VkDeviceMemory memory = VK_NULL_HANDLE;
	VkResult result = VK_ERROR_TOO_MANY_OBJECTS;

	if (bytes > heap_bytes(vk, type))
		return VK_ERROR_OUT_OF_DEVICE_MEMORY;
	if (vk->allocation_count++ < vk->physical.properties.limits.maxMemoryAllocationCount)
		result = vk->api.vkAllocateMemory(vk->device, &info, NULL, &memory);
	if (result)
		vk->allocation_count--;
	else
		allocation->memory = memory;
	return result;
}

static VkResult bind(struct vulkan *vk, const struct allocation *allocation)
{
	return vk->api.vkBindBufferMemory(vk->device, allocation->buffer, allocation->memory, 0);
}

static VkResult freed_on_failure(struct vulkan *vk, struct allocation *allocation, VkResult result)
{
	if (result)
		allocation_free(vk, allocation);
	return result;
}

static void free_memory(struct vulkan *vk, struct allocation *allocation)
{
	vk->api.vkFreeMemory(vk->device, allocation->memory, NULL);
	if (allocation->memory)
		vk->allocation_count--;
	allocation->memory = VK_NULL_HANDLE;
}

/*
 * The memory is mapped before it is bound. A buffer can be bound only once, so a failure to map
 * must come while another type can still be tried.
 */
static VkResult make_memory_with(struct vulkan *vk, struct allocation *allocation,
				 const VkMemoryRequirements *needs, VkMemoryPropertyFlags wanted)
{
	static const VkMemoryAllocateFlagsInfo with_address = {
		VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
		.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
	};
	VkResult result;
	void *mapping;

	VK_TRY(make_memory(vk, allocation, find_type(vk, needs->memoryTypeBits, wanted),
			   needs->size, &with_address));
	if (!(wanted & MAPPABLE))
		return VK_SUCCESS;
	result = vk->api.vkMapMemory(vk->device, allocation->memory, 0, VK_WHOLE_SIZE, 0, &mapping);
	if (result)
		free_memory(vk, allocation);
	else
		allocation->mapping = mapping;
	return result;
}

static VkResult allocate(struct vulkan *vk, enum purpose purpose, struct allocation *allocation)
{
	VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
	VkMemoryRequirements needs;

	VK_TRY(make_buffer(vk, allocation, COPY_USAGE | KERNEL_USAGE, NULL, &needs));
	for (size_t i = 0; result && i < ARRAY_SIZE(*choices); i++)
		result = make_memory_with(vk, allocation, &needs, choices[purpose][i]);
	VK_TRY(result ?: bind(vk, allocation));
	allocation->address = vk->api.vkGetBufferDeviceAddress(
		vk->device,
		&(VkBufferDeviceAddressInfo){ VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
					      .buffer = allocation->buffer });
	return VK_SUCCESS;
}

VkResult allocation_create(struct vulkan *vk, enum purpose purpose, size_t bytes,
			   struct allocation *allocation)
{
	*allocation = (struct allocation){ .bytes = bytes };
	return freed_on_failure(vk, allocation, allocate(vk, purpose, allocation));
}

/* Makes the buffer, and imports the memory that `source` describes as one of the memory `types`. */
static VkResult import(struct vulkan *vk, struct allocation *allocation,
		       VkExternalMemoryHandleTypeFlagBits kind, uint32_t types, const void *source)
{
	const VkPhysicalDeviceExternalBufferInfo question = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO, .usage = COPY_USAGE,
		.handleType = kind
	};
	const VkExternalMemoryBufferCreateInfo external = {
		VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = kind
	};
	VkExternalBufferProperties answer = { VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES };
	VkExternalMemoryFeatureFlags features;
	VkMemoryRequirements needs;

	vk->api.vkGetPhysicalDeviceExternalBufferProperties(vk->physical.handle, &question,
							    &answer);
	features = answer.externalMemoryProperties.externalMemoryFeatures;
	if (!(features & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT) ||
	    features & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT)
		return VK_ERROR_FEATURE_NOT_PRESENT;
	VK_TRY(make_buffer(vk, allocation, COPY_USAGE, &external, &needs));
	if (needs.size > allocation->bytes)
		return VK_ERROR_INVALID_EXTERNAL_HANDLE;
	return make_memory(vk, allocation, find_type(vk, types & needs.memoryTypeBits, MAPPABLE),
			   allocation->bytes, source);
}

VkResult allocation_import_host(struct vulkan *vk, struct allocation *allocation)
{
	const VkImportMemoryHostPointerInfoEXT source = {
		VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
		.handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT,
		.pHostPointer = (void *)(uintptr_t)allocation->address
	};
	VkMemoryHostPointerPropertiesEXT found = {
		VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT
	};

	if (!vk->physical.has[EXTENSION_HOST_MEMORY] ||
	    (allocation->address | allocation->bytes) % vk->physical.import_alignment)
		return VK_ERROR_FEATURE_NOT_PRESENT;
	VK_TRY(vk->api.vkGetMemoryHostPointerPropertiesEXT(vk->device, source.handleType,
							   source.pHostPointer, &found));
	return freed_on_failure(
		vk, allocation,
		import(vk, allocation, source.handleType, found.memoryTypeBits, &source) ?:
			bind(vk, allocation));
}

VkResult allocation_import_dmabuf(struct vulkan *vk, int dmabuf, struct allocation *allocation)
{
	VkImportMemoryFdInfoKHR source = { VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
					   .handleType =
						   VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT };
	VkMemoryFdPropertiesKHR found = { VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR };
	VkResult result;

	if (!vk->physical.has[EXTENSION_DMABUF] || dmabuf < 0)
		return VK_ERROR_FEATURE_NOT_PRESENT;
	VK_TRY(vk->api.vkGetMemoryFdPropertiesKHR(vk->device, source.handleType, dmabuf, &found));
	source.fd = fcntl(dmabuf, F_DUPFD_CLOEXEC, 0);
	if (source.fd < 0)
		return VK_ERROR_TOO_MANY_OBJECTS;
	/* The driver owns the descriptor only if the import succeeds. */
	result = import(vk, allocation, source.handleType, found.memoryTypeBits, &source);
	if (result)
		close(source.fd);
	allocation->is_dmabuf = true;
	return freed_on_failure(vk, allocation, result ?: bind(vk, allocation));
}

void allocation_free(struct vulkan *vk, struct allocation *allocation)
{
	vk->api.vkDestroyBuffer(vk->device, allocation->buffer, NULL);
	free_memory(vk, allocation);
	*allocation = (struct allocation){ allocation->address, allocation->bytes };
}

/* Orders ranges by address. Ranges that overlap compare as equal. */
static int compare(const void *first, const void *second)
{
	const struct allocation *a = first, *b = second;

	return a->address < b->address ? -(b->address - a->address >= a->bytes) :
					 a->address - b->address >= b->bytes;
}

bool allocation_set_add(struct allocation_set *set, struct allocation *allocation)
{
	struct allocation **found;
	bool is_added;

	pthread_mutex_lock(&set->lock);
	found = tsearch(allocation, &set->tree, compare);
	is_added = found && *found == allocation;
	pthread_mutex_unlock(&set->lock);
	return is_added;
}

void allocation_set_remove(struct allocation_set *set, struct allocation *allocation)
{
	pthread_mutex_lock(&set->lock);
	tdelete(allocation, &set->tree, compare);
	pthread_mutex_unlock(&set->lock);
}

struct allocation *allocation_set_find(struct allocation_set *set, uint64_t address, size_t bytes)
{
	struct allocation **found, *allocation = NULL;

	pthread_mutex_lock(&set->lock);
	found = tfind(&(struct allocation){ address, 1 }, &set->tree, compare);
	if (found && bytes <= (*found)->bytes - (address - (*found)->address))
		allocation = *found;
	pthread_mutex_unlock(&set->lock);
	return allocation;
}
