/* SPDX-License-Identifier: MIT */
/* Choosing the physical device for a device number, and querying what it can do. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "core/error.h"
#include "gpu/kernel.h"
#include "memory/drm.h"
#include "memory/pci.h"
#include "vulkan/allocation.h"
#include "vulkan/physical.h"

#define MAX_DEVICES 64
#define MAX_FAMILIES 32

/* No kernel declares more shared memory than this. */
#define SHARED_BYTES (32 * KiB)

static const char *const extension_names[EXTENSION_COUNT] = {
	[EXTENSION_HOST_MEMORY] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME,
	[EXTENSION_MEMORY_FD] = VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
	[EXTENSION_DMABUF] = VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME,
	[EXTENSION_FOREIGN_QUEUE] = VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME,
	[EXTENSION_PORTABILITY] = "VK_KHR_portability_subset", /* its macro is in a beta header */
	[EXTENSION_DRM] = VK_EXT_PHYSICAL_DEVICE_DRM_EXTENSION_NAME,
	[EXTENSION_PCI] = VK_EXT_PCI_BUS_INFO_EXTENSION_NAME,
	[EXTENSION_NVIDIA_CORES] = VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME,
	[EXTENSION_AMD_CORES] = VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME,
};

struct features {
	VkPhysicalDeviceFeatures2 all;
	VkPhysicalDeviceVulkan11Features v11;
	VkPhysicalDeviceVulkan12Features v12;
};

static const struct {
	const char *name;
	size_t offset;
} needed_features[] = {
#define NEEDED(group, name)                                  \
	{                                                    \
#name, offsetof(struct features, group.name) \
	}
	NEEDED(all.features, shaderInt16),
	NEEDED(all.features, shaderInt64),
	NEEDED(v11, storageBuffer16BitAccess),
	NEEDED(v12, storageBuffer8BitAccess),
	NEEDED(v12, shaderInt8),
	NEEDED(v12, bufferDeviceAddress),
	NEEDED(v12, timelineSemaphore),
};

static void start_features(struct features *features)
{
	*features = (struct features){
		{ VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features->v11 },
		{ VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &features->v12 },
		{ VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES },
	};
}

static VkBool32 *needed_feature(struct features *features, size_t i)
{
	return (VkBool32 *)((char *)features + needed_features[i].offset);
}

/* Devices are numbered by kind, and within a kind in the loader's order. */
static lt_status choose(const struct device *device, struct vulkan *vk)
{
	static const VkPhysicalDeviceType kinds[] = {
		VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
		VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,  VK_PHYSICAL_DEVICE_TYPE_OTHER,
		VK_PHYSICAL_DEVICE_TYPE_CPU,
	};
	struct physical *physical = &vk->physical;
	VkPhysicalDevice handles[MAX_DEVICES];
	uint32_t count = MAX_DEVICES;
	int number = 0;

	/* The loader returns an error if its drivers find no device. */
	if (vk->api.vkEnumeratePhysicalDevices(vk->api.instance, &count, handles) < 0)
		count = 0;
	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++)
		for (uint32_t i = 0; i < count; i++) {
			physical->handle = handles[i];
			vk->api.vkGetPhysicalDeviceProperties(handles[i], &physical->properties);
			if (physical->properties.deviceType == kinds[kind] &&
			    number++ == device->number)
				return LT_OK;
		}
	return fail(LT_ERR_UNAVAILABLE, NULL,
		    "%s does not exist: Vulkan sees %u device(s), numbered from 0", device->name,
		    count);
}

static bool find_queue_family(struct vulkan *vk)
{
	VkQueueFamilyProperties families[MAX_FAMILIES];
	uint32_t count = MAX_FAMILIES, *family = &vk->physical.queue_family;

	vk->api.vkGetPhysicalDeviceQueueFamilyProperties(vk->physical.handle, &count, families);
	for (*family = 0; *family < count; ++*family)
		if (families[*family].queueFlags & VK_QUEUE_COMPUTE_BIT)
			return true;
	return false;
}

/* Returns the name of the first requirement that the device lacks, or NULL. */
static const char *find_missing_requirement(struct vulkan *vk)
{
	struct physical *physical = &vk->physical;
	const VkPhysicalDeviceLimits *limits = &physical->properties.limits;
	struct features features;

	if (physical->properties.apiVersion < VK_API_VERSION_1_2)
		return "Vulkan 1.2";
	start_features(&features);
	vk->api.vkGetPhysicalDeviceFeatures2(physical->handle, &features.all);
	physical->has_f64 = features.all.features.shaderFloat64;
	for (size_t i = 0; i < ARRAY_SIZE(needed_features); i++)
		if (!*needed_feature(&features, i))
			return needed_features[i].name;
	if (limits->maxComputeWorkGroupInvocations < THREADS ||
	    limits->maxComputeWorkGroupSize[0] < THREADS)
		return "work groups of 256 threads";
	if (limits->maxComputeSharedMemorySize < SHARED_BYTES)
		return "32 KiB of shared memory";
	return find_queue_family(vk) ? NULL : "a compute queue";
}

static VkResult find_extensions(struct vulkan *vk)
{
	struct physical *physical = &vk->physical;
	uint32_t count = 0;
	VkResult result =
		vk->api.vkEnumerateDeviceExtensionProperties(physical->handle, NULL, &count, NULL);
	VkExtensionProperties *offered = calloc(count + 1, sizeof(*offered));

	if (!offered)
		return VK_ERROR_OUT_OF_HOST_MEMORY;
	result = result ?:
			  vk->api.vkEnumerateDeviceExtensionProperties(physical->handle, NULL,
								       &count, offered);
	for (uint32_t i = 0; !result && i < count; i++)
		for (int j = 0; j < EXTENSION_COUNT; j++)
			physical->has[j] |= !strcmp(offered[i].extensionName, extension_names[j]);
	free(offered);
	physical->has[EXTENSION_DMABUF] &=
		physical->has[EXTENSION_MEMORY_FD] && physical->has[EXTENSION_FOREIGN_QUEUE];
	return result;
}

/*
 * Fills in one structure of properties if `is_known` says that the device has it. Returns
 * `is_known`.
 */
static bool query_properties(const struct vulkan *vk, bool is_known, void *answer)
{
	VkPhysicalDeviceProperties2 all = { VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
					    answer };

	if (is_known)
		vk->api.vkGetPhysicalDeviceProperties2(vk->physical.handle, &all);
	return is_known;
}

static void find_limits(struct vulkan *vk)
{
	struct physical *physical = &vk->physical;
	VkPhysicalDeviceMaintenance3Properties maintenance3 = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES
	};
	VkPhysicalDeviceMaintenance4Properties maintenance4 = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES
	};
	VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT
	};
	VkPhysicalDeviceDriverProperties driver = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES
	};

	query_properties(vk, true, &driver);
	physical->driver = driver.driverID;
	query_properties(vk, true, &maintenance3);
	physical->largest_allocation = maintenance3.maxMemoryAllocationSize;
	if (query_properties(vk, physical->properties.apiVersion >= VK_API_VERSION_1_3,
			     &maintenance4) &&
	    maintenance4.maxBufferSize < physical->largest_allocation)
		physical->largest_allocation = maintenance4.maxBufferSize;
	query_properties(vk, physical->has[EXTENSION_HOST_MEMORY], &host);
	physical->import_alignment = host.minImportedHostPointerAlignment;
	physical->floats.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES;
	query_properties(vk, true, &physical->floats);
	vk->api.vkGetPhysicalDeviceMemoryProperties(physical->handle, &physical->memory);
}

/* The count affects only how work is split, so a guess will do where the driver does not say. */
static int count_processors(const struct vulkan *vk)
{
	VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV
	};
	VkPhysicalDeviceShaderCorePropertiesAMD amd = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD
	};

	if (query_properties(vk, vk->physical.has[EXTENSION_NVIDIA_CORES], &nvidia))
		return (int)nvidia.shaderSMCount;
	if (query_properties(vk, vk->physical.has[EXTENSION_AMD_CORES], &amd))
		return (int)(amd.shaderEngineCount * amd.shaderArraysPerEngineCount *
			     amd.computeUnitsPerShaderArray);
	return vk->physical.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

static bool keeps_subnormals(const struct physical *physical)
{
	return physical->floats.shaderDenormPreserveFloat32 &&
	       (physical->floats.shaderDenormPreserveFloat64 || !physical->has_f64);
}

static void describe(struct device *device, const struct vulkan *vk)
{
	const VkPhysicalDeviceProperties *properties = &vk->physical.properties;
	VkPhysicalDeviceDrmPropertiesEXT drm = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRM_PROPERTIES_EXT
	};
	VkPhysicalDevicePCIBusInfoPropertiesEXT pci = {
		VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT
	};
	lt_drm_info location = { 0 };

	if (query_properties(vk, vk->physical.has[EXTENSION_PCI], &pci))
		pci_format_address(location.pci_address, pci.pciDomain, pci.pciBus, pci.pciDevice,
				   pci.pciFunction);
	query_properties(vk, vk->physical.has[EXTENSION_DRM], &drm);
	drm_locate(drm.hasRender ? makedev(drm.renderMajor, drm.renderMinor) : 0, &location);
	if (*location.pci_address)
		device->node = topology_node_near(location.pci_address);
	snprintf(device->description, sizeof(device->description),
		 "%.44s, Vulkan %u.%u, %.12s%s%s%s%.20s", properties->deviceName,
		 VK_API_VERSION_MAJOR(properties->apiVersion),
		 VK_API_VERSION_MINOR(properties->apiVersion),
		 bytes_text(vk->gpu.memory_bytes).text, vk->physical.has_f64 ? "" : ", no f64",
		 keeps_subnormals(&vk->physical) ? "" : ", may flush subnormals",
		 *location.render_node ? ", " : "", location.render_node);
}

lt_status physical_find(struct device *device, struct vulkan *vk)
{
	const char *missing;

	TRY(choose(device, vk));
	missing = find_missing_requirement(vk);
	if (missing)
		return fail(LT_ERR_UNAVAILABLE, NULL,
			    "%s: %s lacks %s (a newer driver may have it)", device->name,
			    vk->physical.properties.deviceName, missing);
	TRY(vulkan_check("open", vk, find_extensions(vk)));
	find_limits(vk);
	vk->gpu.processors = count_processors(vk);
	vk->gpu.memory_bytes = allocation_heap_bytes(vk, FOR_TENSORS);
	if (vk->physical.driver == VK_DRIVER_ID_MESA_LLVMPIPE)
		vk->gpu.max_loop_iterations = UINT16_MAX;
	vk->gpu.lacks_f64 = !vk->physical.has_f64;
	describe(device, vk);
	return LT_OK;
}

VkResult physical_open(struct vulkan *vk)
{
	const struct physical *physical = &vk->physical;
	const char *names[EXTENSION_COUNT];
	struct features features;
	const VkDeviceQueueCreateInfo queue = { VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
						.queueFamilyIndex = physical->queue_family,
						.queueCount = 1,
						.pQueuePriorities = &(float){ 0.5f } };
	VkDeviceCreateInfo info = { VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features.all,
				    .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
				    .ppEnabledExtensionNames = names };
	VkDevice device;

	start_features(&features);
	for (size_t i = 0; i < ARRAY_SIZE(needed_features); i++)
		*needed_feature(&features, i) = VK_TRUE;
	features.all.features.shaderFloat64 = physical->has_f64;
	for (int i = 0; i < FIRST_QUERIED_ONLY; i++)
		if (physical->has[i])
			names[info.enabledExtensionCount++] = extension_names[i];
	VK_TRY(vk->api.vkCreateDevice(physical->handle, &info, NULL, &device));
	vk->device = device;
	return VK_SUCCESS;
}
