/* SPDX-License-Identifier: MIT */
/*
 * Work is submitted at once while the device has little to do, and is otherwise gathered in a
 * batch.
 */
#include <string.h>
#include <unistd.h>

#include "core/error.h"
#include "core/thread.h"
#include "vulkan/allocation.h"
#include "vulkan/queue.h"

#define BATCH_ARGUMENT_BYTES (64 * KiB)

/*
 * One submission runs while another waits behind it, so that the device never waits for the host.
 */
#define KEPT_IN_FLIGHT 2

#define RETRY_MICROSECONDS 1000

static bool is_open(const struct timeline *timeline)
{
	return timeline->issued > timeline->submitted;
}

static VkCommandBuffer open_batch(const struct timeline *timeline)
{
	return timeline->batches[timeline->issued % BATCHES];
}

static VkResult wait_for(struct vulkan *vk, uint64_t ticket)
{
	const VkSemaphoreWaitInfo info = { VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
					   .semaphoreCount = 1,
					   .pSemaphores = &vk->timeline.semaphore,
					   .pValues = &ticket };
	VkResult result;

	do
		result = vk->api.vkWaitSemaphores(vk->device, &info, UINT64_MAX);
	while (result == VK_TIMEOUT);
	return result;
}

/* A failed query counts as not done. A later wait will report the failure. */
static bool is_done(struct vulkan *vk, uint64_t ticket)
{
	uint64_t done = 0;

	return !vk->api.vkGetSemaphoreCounterValue(vk->device, vk->timeline.semaphore, &done) &&
	       done >= ticket;
}

/*
 * Waits until the queue is idle. A wait that fails for lack of memory has not waited, so it is
 * retried. A lost device counts as idle.
 */
static void drain(struct vulkan *vk)
{
	while (is_out_of_memory(vk->api.vkQueueWaitIdle(vk->timeline.queue)) &&
	       !is_done(vk, vk->timeline.submitted))
		usleep(RETRY_MICROSECONDS);
}

/*
 * Records the first failure and returns it. The caller holds the lock. After a failure, memory is
 * freed without waiting, so the work already submitted must end first.
 */
static VkResult record_failure(struct vulkan *vk, VkResult result)
{
	struct timeline *timeline = &vk->timeline;

	if (result && !timeline->failure) {
		drain(vk);
		timeline->failure = result;
	}
	return timeline->failure;
}

static VkResult unlock(struct vulkan *vk, VkResult result)
{
	result = record_failure(vk, result);
	pthread_mutex_unlock(&vk->timeline.lock);
	return result;
}

static VkResult lock(struct vulkan *vk)
{
	pthread_mutex_lock(&vk->timeline.lock);
	return vk->timeline.failure;
}

/* Submits the open batch if there is one, followed by `recorded` if that is given. */
static VkResult submit(struct vulkan *vk, VkCommandBuffer recorded)
{
	struct timeline *timeline = &vk->timeline;
	uint64_t ticket = timeline->submitted + 1;
	VkCommandBuffer commands[2];
	const VkTimelineSemaphoreSubmitInfo value = {
		VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, .signalSemaphoreValueCount = 1,
		.pSignalSemaphoreValues = &ticket
	};
	VkSubmitInfo info = { VK_STRUCTURE_TYPE_SUBMIT_INFO, &value, .pCommandBuffers = commands,
			      .signalSemaphoreCount = 1,
			      .pSignalSemaphores = &timeline->semaphore };

	if (is_open(timeline)) {
		VK_TRY(encode_end(vk, open_batch(timeline)));
		commands[info.commandBufferCount++] = open_batch(timeline);
	}
	if (recorded)
		commands[info.commandBufferCount++] = recorded;
	VK_TRY(vk->api.vkQueueSubmit(timeline->queue, 1, &info, VK_NULL_HANDLE));
	timeline->submitted = ticket;
	timeline->issued = ticket;
	return VK_SUCCESS;
}

/* Opens a batch, unless one is open that has room for the arguments. */
static VkResult start_work(struct vulkan *vk, size_t argument_bytes, bool *is_first)
{
	struct timeline *timeline = &vk->timeline;
	uint64_t ticket;

	if (is_open(timeline) && timeline->argument_bytes + argument_bytes > BATCH_ARGUMENT_BYTES)
		VK_TRY(submit(vk, NULL));
	*is_first = !is_open(timeline);
	if (!*is_first)
		return VK_SUCCESS;
	ticket = timeline->submitted + 1;
	if (ticket > BATCHES)
		VK_TRY(wait_for(vk, ticket - BATCHES));
	timeline->issued = ticket;
	timeline->argument_bytes = 0;
	return encode_begin(vk, open_batch(timeline), VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
}

/* Returns the ticket of the submission at whose end the open batch should be submitted. */
static uint64_t due_after(const struct timeline *timeline)
{
	return max64((int64_t)timeline->issued - KEPT_IN_FLIGHT, 0);
}

static VkResult end_work(struct vulkan *vk, bool is_first)
{
	struct timeline *timeline = &vk->timeline;

	if (!timeline->has_flusher || (is_first && is_done(vk, due_after(timeline))))
		return submit(vk, NULL);
	if (is_first)
		pthread_cond_signal(&timeline->batch_opened);
	return VK_SUCCESS;
}

static VkResult add_launch(struct vulkan *vk, const struct launch *launch)
{
	struct timeline *timeline = &vk->timeline;
	bool is_first;
	size_t offset;

	VK_TRY(start_work(vk, launch->bytes, &is_first));
	offset = timeline->issued % BATCHES * BATCH_ARGUMENT_BYTES + timeline->argument_bytes;
	timeline->argument_bytes += round_up((int64_t)launch->bytes, ARGUMENT_ALIGNMENT);
	memcpy(timeline->arguments.mapping + offset, launch->words, launch->bytes);
	encode_launch(vk, open_batch(timeline), launch, timeline->arguments.address + offset);
	return end_work(vk, is_first);
}

VkResult queue_launch(struct vulkan *vk, const struct launch *launch)
{
	return unlock(vk, lock(vk) ?: add_launch(vk, launch));
}

VkResult queue_copy(struct vulkan *vk, struct buffer_offset to, struct buffer_offset from,
		    size_t bytes, uint64_t *ticket)
{
	bool is_first = false;
	VkResult result = lock(vk) ?: start_work(vk, 0, &is_first);

	*ticket = vk->timeline.issued;
	if (result)
		return unlock(vk, result);
	encode_copy(vk, open_batch(&vk->timeline), to, from, bytes);
	return unlock(vk, end_work(vk, is_first));
}

VkResult queue_play(struct vulkan *vk, VkCommandBuffer commands, uint64_t *ticket)
{
	VkResult result = lock(vk) ?: submit(vk, commands);

	*ticket = vk->timeline.submitted;
	return unlock(vk, result);
}

static VkResult submit_up_to(struct vulkan *vk, uint64_t ticket)
{
	return ticket > vk->timeline.submitted ? submit(vk, NULL) : VK_SUCCESS;
}

VkResult queue_wait(struct vulkan *vk, uint64_t ticket)
{
	VkResult result;

	if (ticket > vk->timeline.submitted)
		VK_TRY(unlock(vk, lock(vk) ?: submit_up_to(vk, ticket)));
	VK_TRY(vk->timeline.failure);
	result = wait_for(vk, ticket);
	return result ? unlock(vk, lock(vk) ?: result) : VK_SUCCESS;
}

VkResult queue_finish(struct vulkan *vk)
{
	return queue_wait(vk, vk->timeline.issued);
}

bool queue_is_idle(struct vulkan *vk)
{
	return vk->timeline.failure || is_done(vk, vk->timeline.issued);
}

static void *run_flusher(void *context)
{
	struct vulkan *vk = context;
	struct timeline *timeline = &vk->timeline;

	pthread_setname_np(pthread_self(), "lt-vulkan");
	lock(vk);
	while (timeline->has_flusher) {
		uint64_t ticket = timeline->issued, due = due_after(timeline);
		VkResult result;

		if (!is_open(timeline) || timeline->failure) {
			pthread_cond_wait(&timeline->batch_opened, &timeline->lock);
			continue;
		}
		unlock(vk, VK_SUCCESS);
		result = wait_for(vk, due);
		record_failure(vk, lock(vk) ?: result ?: submit_up_to(vk, ticket));
	}
	unlock(vk, VK_SUCCESS);
	return NULL;
}

lt_status queue_start_flusher(struct vulkan *vk)
{
	int error;

	vk->timeline.has_flusher = true;
	error = thread_start(&vk->timeline.flusher, run_flusher, vk);
	return error ? fail_errno(error, NULL, "%s: start the thread that submits work",
				  vk->gpu.device->name) :
		       LT_OK;
}

/*
 * After this, each piece of work is submitted on its own. A repeated call may come after the
 * driver's exit handlers, so without new work it does not call the driver.
 */
void queue_quiesce(struct vulkan *vk)
{
	struct timeline *timeline = &vk->timeline;
	uint64_t issued = timeline->issued;

	if (timeline->has_flusher) {
		lock(vk);
		timeline->has_flusher = false;
		pthread_cond_signal(&timeline->batch_opened);
		unlock(vk, VK_SUCCESS);
		pthread_join(timeline->flusher, NULL);
	}
	if (issued > timeline->quiesced)
		queue_wait(vk, issued);
	timeline->quiesced = issued;
}

VkResult queue_create(struct vulkan *vk)
{
	static const VkSemaphoreTypeCreateInfo type = {
		VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
		.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE
	};
	static const VkSemaphoreCreateInfo info = { VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
						    &type };
	struct timeline *timeline = &vk->timeline;
	VkSemaphore semaphore;

	pthread_mutex_init(&timeline->lock, NULL);
	pthread_cond_init(&timeline->batch_opened, NULL);
	vk->api.vkGetDeviceQueue(vk->device, vk->physical.queue_family, 0, &timeline->queue);
	VK_TRY(vk->api.vkCreateSemaphore(vk->device, &info, NULL, &semaphore));
	timeline->semaphore = semaphore;
	VK_TRY(encode_make(vk, &timeline->pool, timeline->batches, BATCHES));
	return allocation_create(vk, FOR_UPLOAD, BATCHES * BATCH_ARGUMENT_BYTES,
				 &timeline->arguments);
}

void queue_destroy(struct vulkan *vk)
{
	allocation_free(vk, &vk->timeline.arguments);
	vk->api.vkDestroyCommandPool(vk->device, vk->timeline.pool, NULL);
	vk->api.vkDestroySemaphore(vk->device, vk->timeline.semaphore, NULL);
}
