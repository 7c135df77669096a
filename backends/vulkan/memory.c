/* SPDX-License-Identifier: MIT */
/* A Vulkan device's memory, as the rest of the library sees it. */
#include "core/error.h"
#include "vulkan/allocation.h"
#include "vulkan/queue.h"
#include "vulkan/transfer.h"

static lt_status upload(const char *op, const struct device *device, void *to, const void *from,
			size_t bytes)
{
	struct vulkan *vk = vulkan_of(device->gpu);

	TRY(gpu_check_usable(op, device));
	return bytes ? vulkan_check(op, vk, transfer_upload(vk, (uintptr_t)to, from, bytes)) :
		       LT_OK;
}

static lt_status download(const char *op, const struct device *device, void *to, const void *from,
			  size_t bytes)
{
	struct vulkan *vk = vulkan_of(device->gpu);

	TRY(gpu_check_usable(op, device));
	return bytes ? vulkan_check(op, vk, transfer_download(vk, to, (uintptr_t)from, bytes)) :
		       LT_OK;
}

static lt_status synchronize(const char *op, const struct device *device)
{
	struct vulkan *vk = vulkan_of(device->gpu);

	TRY(gpu_check_usable(op, device));
	return vulkan_check(op, vk, queue_finish(vk));
}

/*
 * No other library has work on our VkDevice. This always succeeds, because a failed queue is idle.
 */
static bool try_synchronize(const struct device *device, enum sync_scope scope)
{
	struct job job;

	if (gpu_is_off_limits())
		return true;
	/* Taking the lock waits for any other thread's call, which may be compiling a kernel. */
	if (scope == ALL_WORK && !job_start(&job, device, "release"))
		job_end(&job, LT_OK);
	queue_finish(vulkan_of(device->gpu));
	return true;
}

static bool is_idle(const struct device *device)
{
	return gpu_is_off_limits() || queue_is_idle(vulkan_of(device->gpu));
}

bool vulkan_holds(const struct device *device, uint64_t address, size_t bytes)
{
	return allocation_set_find(&vulkan_of(device->gpu)->slabs.all, address, bytes);
}

/*
 * If the driver cannot import the buffer, copies go through staging memory, which is only slower.
 */
static bool try_to_pin(const struct device *device, lt_buffer *buffer)
{
	if (gpu_is_off_limits())
		return false;
	transfer_import(vulkan_of(device->gpu), buffer);
	return true;
}

static lt_status pin(const char *op, const struct device *device, lt_buffer *buffer)
{
	return try_to_pin(device, buffer) ? LT_OK : gpu_check_usable(op, device);
}

const struct device_memory vulkan_memory = {
	.allocate = gpu_allocate,
	.free = gpu_free,
	.manage_cache = gpu_manage_cache,
	.upload = upload,
	.download = download,
	.synchronize = synchronize,
	.try_synchronize = try_synchronize,
	.is_idle = is_idle,
	.check_range = gpu_check_range,
	.pin = pin,
	.try_to_pin = try_to_pin,
};
