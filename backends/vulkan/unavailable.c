/* SPDX-License-Identifier: MIT */
/* The Vulkan back end of a build that lacks Vulkan's headers. It refuses to open any device. */
#include "core/error.h"
#include "device/backend.h"

static lt_status refuse(struct device *device)
{
	return fail(LT_ERR_UNAVAILABLE, NULL,
		    "%s is not available in this build, which was made without the headers of "
		    "Vulkan and shaderc (install libvulkan-dev and libshaderc-dev, and "
		    "rebuild)",
		    device->name);
}

const struct backend vulkan_backend = { .open = refuse,
					.memory = &(const struct device_memory){ 0 } };
