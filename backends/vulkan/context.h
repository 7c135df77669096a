/* SPDX-License-Identifier: MIT */
/* One Vulkan device. Its locks are taken in the order: the GPU's, a copy's, any one other. */
#ifndef LT_BACKENDS_VULKAN_CONTEXT_H
#define LT_BACKENDS_VULKAN_CONTEXT_H

#include "gpu/gpu.h"
#include "vulkan/api.h"
#include "vulkan/area.h"
#include "vulkan/physical.h"
#include "vulkan/queue.h"
#include "vulkan/slab.h"
#include "vulkan/transfer.h"

struct vulkan {
	struct gpu gpu;
	struct vulkan_api api;
	struct physical physical;
	VkDevice device;

	shaderc_compiler_t compiler;
	shaderc_compile_options_t options;
	VkPipelineLayout layout;
	VkPipeline awaited; /* whose first launch must be waited for */

	struct timeline timeline;
	struct slabs slabs;
	struct transfers transfers;
	atomic_uint allocations;

	struct vulkan *next_open;
};

static inline struct vulkan *vulkan_of(const struct gpu *gpu)
{
	return container_of(gpu, struct vulkan, gpu);
}

/* Turns the driver's result into a status. No lock but the GPU's may be held. */
lt_status vulkan_check(const char *op, const struct vulkan *vk, VkResult result);

/* compile.c */
extern const char vulkan_dialect_template[];
lt_status vulkan_start_compiler(const char *op, struct vulkan *vk);
void vulkan_end_compiler(struct vulkan *vk);
lt_status vulkan_compile(const struct job *job, const char *source, struct binary *binary);
lt_status vulkan_load(const struct job *job, const struct binary *binary, void **function);

/* memory.c */
extern const struct own_memory vulkan_memory;

/* recording.c */
lt_status vulkan_record(const struct job *job, lt_status (*issue)(void *context), void *context,
			void **made);
lt_status vulkan_record_launch(const struct job *job, const struct launch *launch);
lt_status vulkan_play(const struct job *job, void *opaque);
void vulkan_forget(struct gpu *gpu, void *opaque);

#endif
