/* SPDX-License-Identifier: MIT */
/* The Vulkan back end: opening a device, and launching kernels on it. */
#include <stdlib.h>

#include "core/error.h"
#include "device/exit.h"
#include "vulkan/math.h"
#include "vulkan/physical.h"
#include "vulkan/queue.h"
#include "vulkan/slab.h"
#include "vulkan/transfer.h"

static struct vulkan *_Atomic open_devices;

lt_status vulkan_check(const char *op, const struct vulkan *vk, VkResult result)
{
	if (likely(!result))
		return LT_OK;
	return fail(is_out_of_memory(result) && !vk->timeline.failure ? LT_ERR_MEMORY :
									LT_ERR_DEVICE,
		    op, "%s failed: %s (Vulkan error %d)", vk->gpu.device->name,
		    vulkan_result_text(result), result);
}

static lt_status launch(const struct job *job, void *function, uint32_t blocks,
			const int64_t *words, int word_count)
{
	const struct launch launch = { function, blocks, words, word_count * sizeof(*words) };
	struct vulkan *vk = vulkan_of(job->gpu);

	if (job->gpu->sequence)
		return vulkan_record_launch(job, &launch);
	TRY(vulkan_check(job->op, vk, queue_launch(vk, &launch)));
	if (likely(function != vk->awaited))
		return LT_OK;
	vk->awaited = VK_NULL_HANDLE;
	return vulkan_check(job->op, vk, queue_finish(vk));
}

static const struct gpu_driver driver = {
	.dialect = vulkan_dialect_template,
	.double_suffix = "lf",
	.write_math = vulkan_write_math,
	.compile = vulkan_compile,
	.load = vulkan_load,
	.launch = launch,
	.allocate = slab_allocate,
	.free = slab_free,
	.holds = vulkan_holds,
	.record = vulkan_record,
	.play = vulkan_play,
	.forget = vulkan_forget,
};

static VkResult make_layout(struct vulkan *vk)
{
	static const VkPushConstantRange range = { VK_SHADER_STAGE_COMPUTE_BIT, 0,
						   sizeof(struct push_constants) };
	static const VkPipelineLayoutCreateInfo info = {
		VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .pushConstantRangeCount = 1,
		.pPushConstantRanges = &range
	};
	VkPipelineLayout layout;

	VK_TRY(vk->api.vkCreatePipelineLayout(vk->device, &info, NULL, &layout));
	vk->layout = layout;
	return VK_SUCCESS;
}

static lt_status set_up(struct device *device, struct vulkan *vk)
{
	vk->gpu.device = device;
	vk->gpu.driver = &driver;
	pthread_mutex_init(&vk->slabs.all.lock, NULL);
	TRY(vulkan_load_loader(device->name, &vk->api));
	TRY(physical_find(device, vk));
	TRY(vulkan_start_compiler(device->name, vk));
	TRY(vulkan_check("open", vk, physical_open(vk)));
	TRY(vulkan_check("open", vk, make_layout(vk) ?: queue_create(vk) ?: transfers_create(vk)));
	return queue_start_flusher(vk);
}

static void undo_set_up(struct vulkan *vk)
{
	if (vk->device) {
		transfers_destroy(vk);
		queue_destroy(vk);
		vk->api.vkDestroyPipelineLayout(vk->device, vk->layout, NULL);
		vk->api.vkDestroyDevice(vk->device, NULL);
	}
	vulkan_end_compiler(vk);
	if (vk->api.instance)
		vk->api.vkDestroyInstance(vk->api.instance, NULL);
}

/* Runs before the driver's and the layers' exit handlers, so that no thread is in their code. */
static void quiesce_all(void)
{
	for (struct vulkan *vk = open_devices; vk && !gpu_is_inherited(); vk = vk->next_open)
		queue_quiesce(vk);
}

static lt_status vulkan_open(struct device *device)
{
	struct vulkan *vk;
	lt_status status;

	TRY(gpu_check_usable("open", device));
	TRY(topology_load());
	vk = calloc(1, sizeof(*vk));
	if (!vk)
		return fail(LT_ERR_MEMORY, NULL, "%s: out of memory", device->name);
	status = set_up(device, vk);
	/* Even a failed attempt leaves the validation layer's handler, which frees every device. */
	exit_set_handler(EXIT_QUIESCE_VULKAN, quiesce_all);
	if (status) {
		undo_set_up(vk);
		free(vk);
		return failed();
	}
	gpu_set_up(&vk->gpu);
	device->gpu = &vk->gpu;
	vk->next_open = open_devices;
	open_devices = vk;
	return LT_OK;
}

const struct backend vulkan_backend = {
	.open = vulkan_open,
	.supports = gpu_supports,
	.run = { [0 ... COMMAND_KINDS - 1] = gpu_run },
	.memory = &vulkan_memory,
	.sequencer = &gpu_sequencer,
};
