/* SPDX-License-Identifier: MIT */
/* Loading the Vulkan loader and shaderc. */
#include "vulkan/api.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"

struct symbol {
	const char *name;
	size_t offset;
};

#define SYMBOL(name) { #name, offsetof(struct vulkan_api, name) },

static const struct symbol vulkan_symbols[] = { FOR_EACH_VULKAN_CALL(SYMBOL)
							FOR_EACH_EXTENSION_CALL(SYMBOL) };
static const struct symbol shaderc_symbols[] = { FOR_EACH_SHADERC_CALL(SYMBOL) };

static void **slot_of(struct vulkan_api *api, const struct symbol *symbol)
{
	return (void **)((char *)api + symbol->offset);
}

const char *vulkan_result_text(VkResult result)
{
	switch (result) {
	case VK_ERROR_OUT_OF_HOST_MEMORY:
		return "out of host memory";
	case VK_ERROR_OUT_OF_DEVICE_MEMORY:
		return "out of device memory";
	case VK_ERROR_TOO_MANY_OBJECTS:
		return "too many allocations";
	case VK_ERROR_DEVICE_LOST:
		return "the device is lost";
	case VK_ERROR_INCOMPATIBLE_DRIVER:
		return "no driver is installed";
	case VK_ERROR_INITIALIZATION_FAILED:
		return "the driver failed to initialize";
	case NOT_ALLOCATED:
		return "the memory has been freed";
	default:
		return "the driver reported an error";
	}
}

static lt_status fail_missing(const char *op, const char *library, const char *problem)
{
	return fail(LT_ERR_UNAVAILABLE, op,
		    "Vulkan needs %s: %s (install it, or add its folder to LD_LIBRARY_PATH)",
		    library, problem);
}

lt_status vulkan_load_loader(const char *op, struct vulkan_api *api)
{
	static const VkApplicationInfo application = { VK_STRUCTURE_TYPE_APPLICATION_INFO,
						       .pEngineName = "libtensor",
						       .apiVersion = VK_API_VERSION_1_3 };
	static const VkInstanceCreateInfo info = { VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
						   .pApplicationInfo = &application };
	void *loader = dlopen("libvulkan.so.1", RTLD_LAZY | RTLD_LOCAL);
	PFN_vkGetInstanceProcAddr find = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
	PFN_vkEnumerateInstanceVersion get_version;
	uint32_t version = 0;
	VkInstance instance;
	VkResult result;

	if (!find)
		return fail_missing(op, "its loader", dlerror());
	get_version = (PFN_vkEnumerateInstanceVersion)find(NULL, "vkEnumerateInstanceVersion");
	if (!get_version || get_version(&version) || version < VK_API_VERSION_1_2)
		return fail_missing(op, "its loader", "the installed one is older than 1.2");
	result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &instance);
	if (result)
		return fail(LT_ERR_UNAVAILABLE, op, "Vulkan failed to start: %s (Vulkan error %d)",
			    vulkan_result_text(result), result);
	api->instance = instance;
	for (size_t i = 0; i < ARRAY_SIZE(vulkan_symbols); i++)
		*slot_of(api, &vulkan_symbols[i]) = find(instance, vulkan_symbols[i].name);
	return LT_OK;
}

/*
 * Opens a file in libtensor's own folder. If libtensor is linked into the program, the path is
 * argv[0], which the program's caller chooses. That path cannot be trusted, so nothing is opened.
 */
static void *open_beside_library(const char *name)
{
	char path[PATH_MAX];
	const char *slash;
	Dl_info self;

	if (!dladdr(shaderc_symbols, &self) || self.dli_fname == program_invocation_name ||
	    !(slash = strrchr(self.dli_fname, '/')))
		return NULL;
	snprintf(path, sizeof(path), "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname,
		 name);
	return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static void *open_shaderc(void)
{
	/*
	 * The names are tried in order: the copy that mk/vulkan.mk links, upstream's, and Debian's.
	 */
	static const char *const names[] = { "libtensor-shaderc.so", "libshaderc_shared.so.1",
					     "libshaderc.so.1" };
	void *shaderc = open_beside_library(names[0]);

	for (size_t i = 0; !shaderc && i < ARRAY_SIZE(names); i++)
		shaderc = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
	return shaderc;
}

lt_status vulkan_load_shaderc(const char *op, struct vulkan_api *api)
{
	void *shaderc = open_shaderc();

	if (!shaderc)
		return fail_missing(op, "shaderc", dlerror());
	for (size_t i = 0; i < ARRAY_SIZE(shaderc_symbols); i++) {
		void **slot = slot_of(api, &shaderc_symbols[i]);

		*slot = dlsym(shaderc, shaderc_symbols[i].name);
		if (!*slot)
			return fail_missing(op, "shaderc", dlerror());
	}
	return LT_OK;
}
