/* SPDX-License-Identifier: MIT */
/* Recording sequences as command buffers, with their launches' arguments in device memory. */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "vulkan/encode.h"
#include "vulkan/queue.h"
#include "vulkan/transfer.h"

#define PAGE_BYTES (16 * KiB)

struct recording {
	VkCommandPool pool;
	VkCommandBuffer commands;
	uint64_t last_played;
	struct block *pages; /* the pages of arguments, newest first */
	/* The bytes used in the newest page, which is filled in `page` and then uploaded. */
	size_t used;
	char page[PAGE_BYTES];
};

static VkResult upload_page(struct vulkan *vk, const struct recording *recording)
{
	if (!recording->pages)
		return VK_SUCCESS;
	return transfer_upload(vk, recording->pages->address, recording->page, recording->used);
}

lt_status vulkan_record_launch(const struct job *job, const struct launch *launch)
{
	struct recording *recording = job->gpu->sequence->recording;
	struct vulkan *vk = vulkan_of(job->gpu);

	if (!recording->pages || recording->used + launch->bytes > PAGE_BYTES) {
		struct block *page = allocator_take(job, PAGE_BYTES);
		VkResult result;

		if (!page)
			return failed();
		result = upload_page(vk, recording);
		page->next_scratch = recording->pages;
		recording->pages = page;
		recording->used = 0;
		TRY(vulkan_check(job->op, vk, result));
	}
	memcpy(recording->page + recording->used, launch->words, launch->bytes);
	encode_launch(vk, recording->commands, launch, recording->pages->address + recording->used);
	recording->used += round_up((int64_t)launch->bytes, ARGUMENT_ALIGNMENT);
	return LT_OK;
}

/* If this fails, the caller still calls vulkan_forget() on *made, which frees what was made. */
lt_status vulkan_record(const struct job *job, lt_status (*issue)(void *context), void *context,
			void **made)
{
	struct recording *recording = calloc(1, sizeof(*recording));
	struct vulkan *vk = vulkan_of(job->gpu);

	if (!recording)
		return fail(LT_ERR_MEMORY, job->op, "out of memory");
	*made = recording;
	TRY(vulkan_check(job->op, vk,
			 encode_make(vk, &recording->pool, &recording->commands, 1) ?:
				 encode_begin(vk, recording->commands,
					      VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)));
	TRY(issue(context));
	return vulkan_check(job->op, vk,
			    upload_page(vk, recording) ?: encode_end(vk, recording->commands));
}

lt_status vulkan_play(const struct job *job, void *opaque)
{
	struct recording *recording = opaque;
	struct vulkan *vk = vulkan_of(job->gpu);

	return vulkan_check(job->op, vk,
			    queue_play(vk, recording->commands, &recording->last_played));
}

void vulkan_forget(struct gpu *gpu, void *opaque)
{
	struct recording *recording = opaque;
	struct vulkan *vk = vulkan_of(gpu);

	queue_wait(vk, recording->last_played);
	vk->api.vkDestroyCommandPool(vk->device, recording->pool, NULL);
	while (recording->pages) {
		struct block *page = recording->pages;

		recording->pages = page->next_scratch;
		allocator_give(gpu, page);
	}
	free(recording);
}
