/* SPDX-License-Identifier: MIT */
/* Asking a driver for IEEE arithmetic, which GLSL has no way to do for a whole kernel. */
#ifndef LT_BACKENDS_VULKAN_STRICT_H
#define LT_BACKENDS_VULKAN_STRICT_H

#include <vulkan/vulkan_core.h>

#include "gpu/gpu.h"

/* Returns a strict copy of a SPIR-V module. The copy's data is NULL if memory runs out. */
struct binary spirv_make_strict(const struct binary *module,
				const VkPhysicalDeviceFloatControlsProperties *offer);

bool spirv_needs_f64(const struct binary *module);

#endif
