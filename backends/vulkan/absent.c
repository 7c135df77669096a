/* SPDX-License-Identifier: MIT */
/* What stands for the Vulkan back end in a build that lacks its headers. */
#include "core/error.h"
#include "device/backend.h"

static lt_status refuse(struct device *device)
{
	return fail(LT_ERR_UNAVAILABLE, NULL,
		    "%s is not available in this build, which was made without the headers of "
		    "Vulkan and shaderc (install "
		    "libvulkan-dev and libshaderc-dev, and build it again)",
		    device->name);
}

const struct backend vulkan_backend = { .open = refuse,
					.memory = &(const struct device_memory){ 0 } };
