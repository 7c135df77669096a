/* SPDX-License-Identifier: MIT */
/* The Vulkan loader and shaderc, loaded when a device is opened. */
#ifndef LT_BACKENDS_VULKAN_API_H
#define LT_BACKENDS_VULKAN_API_H

#define VK_NO_PROTOTYPES

#include <libtensor/error.h>
#include <shaderc/shaderc.h>
#include <vulkan/vulkan_core.h>

/* clang-format off */
#define FOR_EACH_VULKAN_CALL(X) \
	X(vkDestroyInstance) X(vkEnumeratePhysicalDevices) X(vkEnumerateDeviceExtensionProperties) \
	X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2) \
	X(vkGetPhysicalDeviceFeatures2) X(vkGetPhysicalDeviceMemoryProperties) \
	X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkGetPhysicalDeviceExternalBufferProperties) \
	X(vkCreateDevice) X(vkDestroyDevice) X(vkGetDeviceQueue) X(vkQueueSubmit) X(vkQueueWaitIdle) \
	X(vkCreateSemaphore) X(vkDestroySemaphore) X(vkWaitSemaphores) X(vkGetSemaphoreCounterValue) \
	X(vkCreateBuffer) X(vkDestroyBuffer) X(vkGetBufferMemoryRequirements) X(vkBindBufferMemory) \
	X(vkGetBufferDeviceAddress) X(vkAllocateMemory) X(vkFreeMemory) X(vkMapMemory) \
	X(vkCreateShaderModule) X(vkDestroyShaderModule) X(vkCreateComputePipelines) \
	X(vkCreatePipelineLayout) X(vkDestroyPipelineLayout) \
	X(vkCreateCommandPool) X(vkDestroyCommandPool) X(vkAllocateCommandBuffers) \
	X(vkBeginCommandBuffer) X(vkEndCommandBuffer) X(vkCmdPipelineBarrier) X(vkCmdCopyBuffer) \
	X(vkCmdBindPipeline) X(vkCmdPushConstants) X(vkCmdDispatch)

/* These calls may be used only on a device that has their extensions. */
#define FOR_EACH_EXTENSION_CALL(X) X(vkGetMemoryHostPointerPropertiesEXT) X(vkGetMemoryFdPropertiesKHR)

#define FOR_EACH_SHADERC_CALL(X) \
	X(shaderc_get_spv_version) X(shaderc_compiler_initialize) X(shaderc_compiler_release) \
	X(shaderc_compile_options_initialize) X(shaderc_compile_options_release) \
	X(shaderc_compile_options_set_target_env) X(shaderc_compile_options_set_suppress_warnings) \
	X(shaderc_compile_options_set_forced_version_profile) \
	X(shaderc_compile_into_spv) X(shaderc_result_release) X(shaderc_result_get_compilation_status) \
	X(shaderc_result_get_error_message) X(shaderc_result_get_length) X(shaderc_result_get_bytes)
/* clang-format on */

/* Each device has its own instance, so a device that fails to open leaves nothing behind. */
struct vulkan_api {
	VkInstance instance;
#define DECLARE_VULKAN_CALL(name) PFN_##name name;
	FOR_EACH_VULKAN_CALL(DECLARE_VULKAN_CALL)
	FOR_EACH_EXTENSION_CALL(DECLARE_VULKAN_CALL)
#define DECLARE_SHADERC_CALL(name) __typeof__(name) *name;
	FOR_EACH_SHADERC_CALL(DECLARE_SHADERC_CALL)
};

lt_status vulkan_load_loader(const char *op, struct vulkan_api *api);
lt_status vulkan_load_shaderc(const char *op, struct vulkan_api *api);

/* The back end uses this result for an address that lies in none of its allocations. */
#define NOT_ALLOCATED VK_ERROR_INVALID_OPAQUE_CAPTURE_ADDRESS

const char *vulkan_result_text(VkResult result);

static inline bool is_out_of_memory(VkResult result)
{
	return result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

/* Returns from the calling function if the call fails. */
#define VK_TRY(call)                          \
	do {                                  \
		VkResult try_result = (call); \
		if (try_result)               \
			return try_result;    \
	} while (0)

#endif
