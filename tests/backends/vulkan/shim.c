/* SPDX-License-Identifier: MIT */
/*
 * Stands before the Vulkan loader, and makes lavapipe seem a discrete GPU: memory that the host
 * cannot map, low limits, dma-bufs, and ways to fail. The validation layer lies below it.
 */
#include "shim.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define VISIBLE VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
#define COHERENT VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
#define CACHED VK_MEMORY_PROPERTY_HOST_CACHED_BIT
#define LONGEST_ROW 7 /* of work groups */
#define ALL_TYPES 0x1f
#define HOST_TYPES 0x0e
#define PORTABILITY "VK_KHR_portability_subset"
#define HOST_POINTER VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

/* The third heap is a small window on the first. */
static const VkPhysicalDeviceMemoryProperties memory = {
	5,
	{ { LOCAL, 0 },
	  { VISIBLE | CACHED, 1 },
	  { VISIBLE | COHERENT, 1 },
	  { VISIBLE | COHERENT | CACHED, 1 },
	  { LOCAL | VISIBLE | COHERENT, 2 } },
	3,
	{ { SHIM_MEMORY_BYTES, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT },
	  { SHIM_MEMORY_BYTES },
	  { 16 << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT } },
};

static const char *const added_extensions[] = { VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME,
						VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME,
						PORTABILITY };

struct shim shim;

/* clang-format off */
#define FOR_EACH_INTERCEPTED(X) \
	X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
	X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties) \
	X(EnumerateDeviceExtensionProperties) X(GetPhysicalDeviceExternalBufferProperties) \
	X(CreateDevice) X(CreateBuffer) X(GetBufferMemoryRequirements) \
	X(GetMemoryHostPointerPropertiesEXT) X(GetMemoryFdPropertiesKHR) X(AllocateMemory) \
	X(FreeMemory) X(MapMemory) X(CmdDispatch) X(CmdCopyBuffer) X(CmdPipelineBarrier) \
	X(QueueSubmit) X(WaitSemaphores) X(GetSemaphoreCounterValue) X(CreateSemaphore) \
	X(CreateCommandPool) X(CreatePipelineLayout) X(CreateShaderModule) X(BindBufferMemory) \
	X(AllocateCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) X(QueueWaitIdle)
/* clang-format on */

static struct {
#define DECLARE(name) PFN_vk##name name;
	FOR_EACH_INTERCEPTED(DECLARE)
} real;

static VkPhysicalDevice second_device;
static _Atomic uint64_t seen_done;
static _Thread_local uint32_t newest_type;
static _Atomic VkBuffer newest_import;

#define MAY_FAIL()                                                               \
	do {                                                                     \
		if (shim.calls_until_failure > 0 && !--shim.calls_until_failure) \
			return VK_ERROR_OUT_OF_HOST_MEMORY;                      \
	} while (0)

static void require(bool condition, const char *rule)
{
	if (condition)
		return;
	warnx("the Vulkan shim: %s", rule);
	abort();
}

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count,
					 VkPhysicalDevice *devices)
{
	VkResult result = real.EnumeratePhysicalDevices(instance, count, devices);

	second_device = devices && *count > 1 ? devices[1] : NULL;
	return result;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *answer)
{
	real.GetPhysicalDeviceProperties(device, answer);
	answer->limits.maxMemoryAllocationCount = SHIM_ALLOCATIONS;
	answer->limits.maxComputeWorkGroupCount[0] = LONGEST_ROW;
	if (shim.lacks_shared_memory)
		answer->limits.maxComputeSharedMemorySize = 16384;
	if (shim.is_version_1_1)
		answer->apiVersion = VK_API_VERSION_1_1;
	if (shim.second_is_discrete && device == second_device) {
		answer->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
		strcpy(answer->deviceName, "discrete");
	}
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device,
					 VkPhysicalDeviceProperties2 *answer)
{
	VkPhysicalDeviceMaintenance3Properties *limits = answer->pNext;

	real.GetPhysicalDeviceProperties2(device, answer);
	if (limits && limits->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES)
		limits->maxMemoryAllocationSize = SHIM_LARGEST_ALLOCATION;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *answer)
{
	real.GetPhysicalDeviceFeatures2(device, answer);
	answer->features.shaderFloat64 &= !shim.lacks_f64;
	answer->features.shaderInt64 &= !shim.lacks_i64;
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
					      VkPhysicalDeviceMemoryProperties *answer)
{
	*answer = memory;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
						   uint32_t *count, VkExtensionProperties *answer)
{
	VkResult result;

	MAY_FAIL();
	result = real.EnumerateDeviceExtensionProperties(device, layer, count, answer);
	for (size_t i = 0; i < ARRAY_SIZE(added_extensions); i++, ++*count)
		if (answer)
			memcpy(answer[*count].extensionName, added_extensions[i],
			       strlen(added_extensions[i]) + 1);
	return result;
}

static bool is_added(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(added_extensions); i++)
		if (strcmp(name, added_extensions[i]) == 0)
			return true;
	return false;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *given,
			     const VkAllocationCallbacks *callbacks, VkDevice *device)
{
	VkDeviceCreateInfo info = *given;
	bool has_portability = false;
	const char *names[16];

	MAY_FAIL();
	info.ppEnabledExtensionNames = names;
	info.enabledExtensionCount = 0;
	for (uint32_t i = 0; i < given->enabledExtensionCount; i++) {
		const char *name = given->ppEnabledExtensionNames[i];

		has_portability |= strcmp(name, PORTABILITY) == 0;
		if (!is_added(name))
			names[info.enabledExtensionCount++] = name;
	}
	require(has_portability, PORTABILITY " is offered, and not enabled");
	return real.CreateDevice(physical, &info, callbacks, device);
}

/* Lavapipe is given a dma-buf as a mapping of it. */
static void GetPhysicalDeviceExternalBufferProperties(
	VkPhysicalDevice device, const VkPhysicalDeviceExternalBufferInfo *given,
	VkExternalBufferProperties *answer)
{
	VkPhysicalDeviceExternalBufferInfo info = *given;

	info.handleType = HOST_POINTER;
	real.GetPhysicalDeviceExternalBufferProperties(device, &info, answer);
}

static VkResult CreateBuffer(VkDevice device, const VkBufferCreateInfo *given,
			     const VkAllocationCallbacks *callbacks, VkBuffer *buffer)
{
	static const VkExternalMemoryBufferCreateInfo external = {
		VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = HOST_POINTER
	};
	VkBufferCreateInfo info = *given;
	VkResult result;

	MAY_FAIL();
	info.pNext = given->pNext ? &external : NULL;
	result = real.CreateBuffer(device, &info, callbacks, buffer);
	if (given->pNext || newest_import == *buffer)
		newest_import = given->pNext ? *buffer : VK_NULL_HANDLE;
	return result;
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
					VkMemoryRequirements *needs)
{
	real.GetBufferMemoryRequirements(device, buffer, needs);
	needs->memoryTypeBits = ALL_TYPES;
}

static VkResult GetMemoryHostPointerPropertiesEXT(VkDevice device,
						  VkExternalMemoryHandleTypeFlagBits kind,
						  const void *pointer,
						  VkMemoryHostPointerPropertiesEXT *answer)
{
	VkResult result = real.GetMemoryHostPointerPropertiesEXT(device, kind, pointer, answer);

	answer->memoryTypeBits = HOST_TYPES;
	return result;
}

static VkResult GetMemoryFdPropertiesKHR(VkDevice device, VkExternalMemoryHandleTypeFlagBits kind,
					 int fd, VkMemoryFdPropertiesKHR *answer)
{
	answer->memoryTypeBits = HOST_TYPES;
	return VK_SUCCESS;
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *given,
			       const VkAllocationCallbacks *callbacks, VkDeviceMemory *made)
{
	VkImportMemoryHostPointerInfoEXT mapping = {
		VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, .handleType = HOST_POINTER
	};
	const VkBaseInStructure *source = given->pNext;
	VkMemoryAllocateInfo info = *given;

	MAY_FAIL();
	newest_type = given->memoryTypeIndex;
	require(shim.allocations < SHIM_ALLOCATIONS, "too many allocations");
	require(info.allocationSize <= SHIM_LARGEST_ALLOCATION &&
			info.allocationSize <=
				memory.memoryHeaps[memory.memoryTypes[newest_type].heapIndex].size,
		"too large an allocation");
	if (source->sType == VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR) {
		int fd = ((const VkImportMemoryFdInfoKHR *)source)->fd;

		mapping.pHostPointer =
			mmap(NULL, info.allocationSize, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		require(mapping.pHostPointer != MAP_FAILED && !close(fd), "not a dma-buf");
		info.pNext = &mapping;
		shim.dmabuf_imports++;
	} else if (source->sType == mapping.sType) {
		if (shim.refuses_host_pointers)
			return VK_ERROR_INVALID_EXTERNAL_HANDLE;
		shim.host_imports++;
	}
	info.memoryTypeIndex = 0;
	shim.allocations++;
	return real.AllocateMemory(device, &info, callbacks, made);
}

static void FreeMemory(VkDevice device, VkDeviceMemory freed,
		       const VkAllocationCallbacks *callbacks)
{
	shim.allocations -= !!freed;
	real.FreeMemory(device, freed, callbacks);
}

static VkResult MapMemory(VkDevice device, VkDeviceMemory mapped, VkDeviceSize offset,
			  VkDeviceSize size, VkMemoryMapFlags flags, void **data)
{
	MAY_FAIL();
	require(memory.memoryTypes[newest_type].propertyFlags & COHERENT,
		"mapping memory that is not coherent");
	if (shim.cannot_map_its_own && memory.memoryTypes[newest_type].propertyFlags & LOCAL)
		return VK_ERROR_MEMORY_MAP_FAILED;
	return real.MapMemory(device, mapped, offset, size, flags, data);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
	require(x <= LONGEST_ROW, "too many work groups");
	real.CmdDispatch(commands, x, y, z);
}

static void CmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
			  const VkBufferCopy *ranges)
{
	shim.copies_of_imports += from == newest_import || to == newest_import;
	real.CmdCopyBuffer(commands, from, to, count, ranges);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags before,
			       VkPipelineStageFlags after, VkDependencyFlags flags,
			       uint32_t memory_count, const VkMemoryBarrier *memories,
			       uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
			       uint32_t image_count, const VkImageMemoryBarrier *images)
{
	if (buffer_count) {
		shim.foreign_acquires +=
			buffers->srcQueueFamilyIndex == VK_QUEUE_FAMILY_FOREIGN_EXT;
		shim.foreign_releases +=
			buffers->dstQueueFamilyIndex == VK_QUEUE_FAMILY_FOREIGN_EXT;
	} else if (!shim.drops_barriers) {
		real.CmdPipelineBarrier(commands, before, after, flags, memory_count, memories, 0,
					NULL, image_count, images);
	}
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
	MAY_FAIL();
	if (shim.is_lost)
		return VK_ERROR_DEVICE_LOST;
	shim.submissions++;
	return real.QueueSubmit(queue, count, infos, fence);
}

static VkResult QueueWaitIdle(VkQueue queue)
{
	if (!shim.refused_idle_waits)
		return real.QueueWaitIdle(queue);
	shim.refused_idle_waits--;
	return VK_ERROR_OUT_OF_HOST_MEMORY;
}

static VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
	MAY_FAIL();
	while (shim.is_held && *info->pValues > seen_done)
		usleep(1000);
	if (shim.is_lost)
		return VK_ERROR_DEVICE_LOST;
	if (*info->pValues > seen_done)
		seen_done = *info->pValues;
	return real.WaitSemaphores(device, info, timeout);
}

static VkResult GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value)
{
	MAY_FAIL();
	*value = seen_done;
	if (shim.is_lost)
		return VK_ERROR_DEVICE_LOST;
	return shim.is_held ? VK_SUCCESS : real.GetSemaphoreCounterValue(device, semaphore, value);
}

/* clang-format off */
#define FALLIBLE(name, parameters, arguments) \
	static VkResult name parameters { MAY_FAIL(); return real.name arguments; }
#define CREATOR(name) \
	FALLIBLE(Create##name, (VkDevice device, const Vk##name##CreateInfo *info, \
		 const VkAllocationCallbacks *callbacks, Vk##name *made), (device, info, callbacks, made))

CREATOR(Semaphore) CREATOR(CommandPool) CREATOR(PipelineLayout) CREATOR(ShaderModule)
FALLIBLE(BindBufferMemory, (VkDevice device, VkBuffer buffer, VkDeviceMemory bound, VkDeviceSize offset),
	 (device, buffer, bound, offset))
FALLIBLE(AllocateCommandBuffers, (VkDevice device, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *made),
	 (device, info, made))
FALLIBLE(BeginCommandBuffer, (VkCommandBuffer commands, const VkCommandBufferBeginInfo *info), (commands, info))
FALLIBLE(EndCommandBuffer, (VkCommandBuffer commands), (commands))
	/* clang-format on */

	PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *pName)
{
	PFN_vkGetInstanceProcAddr find =
		dlsym(dlopen("libvulkan.so", RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr");

#define INTERCEPT(name)                                          \
	if (!strcmp(pName, "vk" #name)) {                        \
		real.name = (PFN_vk##name)find(instance, pName); \
		return (PFN_vkVoidFunction)(name);               \
	}
	FOR_EACH_INTERCEPTED(INTERCEPT)
	return find(instance, pName);
}
