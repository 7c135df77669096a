/* SPDX-License-Identifier: MIT */
/* From GLSL to SPIR-V through shaderc, and from that to a pipeline. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "gpu/templates.h"
#include "vulkan/context.h"
#include "vulkan/strict.h"

#define GLSL_VERSION 460

EMBED_TEMPLATE(vulkan_dialect, "backends/vulkan/dialect.kernel")

/*
 * shaderc's optimizer stays off. Every driver has its own optimizer, which respects the float
 * controls.
 */
lt_status vulkan_start_compiler(const char *op, struct vulkan *vk)
{
	const struct vulkan_api *api = &vk->api;
	unsigned version = 0, revision = 0;

	TRY(vulkan_load_shaderc(op, &vk->api));
	vk->compiler = api->shaderc_compiler_initialize();
	vk->options = api->shaderc_compile_options_initialize();
	if (!vk->compiler || !vk->options)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	api->shaderc_compile_options_set_target_env(vk->options, shaderc_target_env_vulkan,
						    shaderc_env_version_vulkan_1_2);
	api->shaderc_compile_options_set_forced_version_profile(vk->options, GLSL_VERSION,
								shaderc_profile_core);
	api->shaderc_compile_options_set_suppress_warnings(vk->options);
	api->shaderc_get_spv_version(&version, &revision);
	snprintf(vk->gpu.compiler, sizeof(vk->gpu.compiler), "shaderc of SPIR-V %u.%u.%u",
		 version >> 16, version >> 8 & 0xff, revision);
	return LT_OK;
}

void vulkan_end_compiler(struct vulkan *vk)
{
	if (vk->options)
		vk->api.shaderc_compile_options_release(vk->options);
	if (vk->compiler)
		vk->api.shaderc_compiler_release(vk->compiler);
}

static lt_status take_spirv(const struct job *job, shaderc_compilation_result_t result,
			    struct binary *binary)
{
	const struct vulkan_api *api = &vulkan_of(job->gpu)->api;

	if (api->shaderc_result_get_compilation_status(result))
		return fail(LT_ERR_DEVICE, job->op, "compiling a kernel with %s: %s",
			    job->gpu->compiler, api->shaderc_result_get_error_message(result));
	binary->bytes = api->shaderc_result_get_length(result);
	binary->data = malloc(binary->bytes);
	if (!binary->data)
		return fail(LT_ERR_MEMORY, job->op, "out of memory");
	memcpy(binary->data, api->shaderc_result_get_bytes(result), binary->bytes);
	return LT_OK;
}

lt_status vulkan_compile(const struct job *job, const char *source, struct binary *binary)
{
	struct vulkan *vk = vulkan_of(job->gpu);
	shaderc_compilation_result_t result = vk->api.shaderc_compile_into_spv(
		vk->compiler, source, strlen(source), shaderc_compute_shader, "kernel", "main",
		vk->options);
	lt_status status;

	if (!result)
		return fail(LT_ERR_MEMORY, job->op, "out of memory");
	status = take_spirv(job, result, binary);
	vk->api.shaderc_result_release(result);
	return status;
}

/*
 * The disk cache serves all devices, so this device's float controls are added only when loading.
 */
static VkResult make_module(struct vulkan *vk, const struct binary *binary, VkShaderModule *module)
{
	struct binary strict = spirv_make_strict(binary, &vk->physical.floats);
	const VkShaderModuleCreateInfo info = { VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
						.codeSize = strict.bytes, .pCode = strict.data };
	VkResult result = strict.data ?
				  vk->api.vkCreateShaderModule(vk->device, &info, NULL, module) :
				  VK_ERROR_OUT_OF_HOST_MEMORY;

	free(strict.data);
	return result;
}

/* A pipeline lasts until the process ends. */
lt_status vulkan_load(const struct job *job, const struct binary *binary, void **function)
{
	struct vulkan *vk = vulkan_of(job->gpu);
	VkComputePipelineCreateInfo info = {
		VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
		.stage = { VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
			   .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main" },
		.layout = vk->layout
	};
	VkPipeline pipeline = VK_NULL_HANDLE;
	VkResult result;

	if (!vk->physical.has_f64 && spirv_needs_f64(binary))
		return fail(LT_ERR_DTYPE, job->op,
			    "%s cannot compute in f64 (cast to f32 on the CPU)",
			    job->gpu->device->name);
	TRY(vulkan_check(job->op, vk, make_module(vk, binary, &info.stage.module)));
	result = vk->api.vkCreateComputePipelines(vk->device, VK_NULL_HANDLE, 1, &info, NULL,
						  &pipeline);
	vk->api.vkDestroyShaderModule(vk->device, info.stage.module, NULL);
	*function = pipeline;
	/*
	 * Lavapipe compiles when the first launch runs, and crashes if the process is exiting by
	 * then. So that launch is waited for.
	 */
	if (vk->physical.driver == VK_DRIVER_ID_MESA_LLVMPIPE)
		vk->awaited = pipeline;
	return vulkan_check(job->op, vk, result);
}
