/* SPDX-License-Identifier: MIT */
/* Asking a driver for IEEE arithmetic, which GLSL has no way to do for a whole kernel. */
#ifndef LT_BACKENDS_VULKAN_STRICT_H
#define LT_BACKENDS_VULKAN_STRICT_H

#include <vulkan/vulkan_core.h>

#include "gpu/gpu.h"

/* Replaces a SPIR-V module from the compiler. False, with no error recorded, if memory runs out. */
bool spirv_make_strict(struct binary *module, const VkPhysicalDeviceFloatControlsProperties *offer);

#endif
