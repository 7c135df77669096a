/* SPDX-License-Identifier: MIT */
/*
 * The device's one queue. Submissions are numbered, and a timeline semaphore counts those that are
 * done. A piece of work's ticket is the number of its submission. Any thread may call these
 * functions.
 */
#ifndef LT_BACKENDS_VULKAN_QUEUE_H
#define LT_BACKENDS_VULKAN_QUEUE_H

#include "vulkan/encode.h"

VkResult queue_create(struct vulkan *vk);
void queue_destroy(struct vulkan *vk);
lt_status queue_start_flusher(struct vulkan *vk);

/* For exit(): stops that thread, and waits for all the work that has been issued. */
void queue_quiesce(struct vulkan *vk);

/* The work will run whether or not anything waits for it. */
VkResult queue_launch(struct vulkan *vk, const struct launch *launch);
VkResult queue_copy(struct vulkan *vk, struct buffer_offset to, struct buffer_offset from,
		    size_t bytes, uint64_t *ticket);
VkResult queue_play(struct vulkan *vk, VkCommandBuffer commands, uint64_t *ticket);

/* Even if these fail, the device is no longer running the work. */
VkResult queue_wait(struct vulkan *vk, uint64_t ticket);
VkResult queue_finish(struct vulkan *vk);

/* Returns true, without blocking, if no work is pending or the queue has failed. */
bool queue_is_idle(struct vulkan *vk);

#endif
