/* SPDX-License-Identifier: MIT */
/* Copies to and from the host. A copy has finished with host memory when it returns. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory/buffer.h"
#include "vulkan/queue.h"
#include "vulkan/transfer.h"

#define PART_BYTES (4 * MiB)

/*
 * Below this size, staging an upload is quicker than waiting for the device to read the host's
 * memory.
 */
#define LONG_COPY_BYTES (256 * KiB)

/*
 * A host buffer imported into Vulkan. `allocation` has no VkBuffer if the driver refused the pages.
 */
struct import {
	struct allocation allocation;
	struct attachment attachment;
	struct vulkan *vk;
};

static struct buffer_offset locate(struct allocation_set *set, uint64_t address, size_t bytes)
{
	const struct allocation *allocation = allocation_set_find(set, address, bytes);

	return allocation && allocation->buffer ?
		       (struct buffer_offset){ allocation, address - allocation->address } :
		       (struct buffer_offset){ 0 };
}

static struct buffer_offset moved(struct buffer_offset at, size_t bytes)
{
	return (struct buffer_offset){ at.allocation, at.offset + bytes };
}

static char *mapped(struct buffer_offset at)
{
	return at.allocation->mapping + at.offset;
}

static size_t next_part(size_t done, size_t bytes)
{
	return bytes - done < PART_BYTES ? bytes - done : PART_BYTES;
}

static VkResult copy_now(struct vulkan *vk, struct buffer_offset to, struct buffer_offset from,
			 size_t bytes)
{
	uint64_t ticket;

	return queue_copy(vk, to, from, bytes, &ticket) ?: queue_wait(vk, ticket);
}

/*
 * The host fills the staging ring while queued work runs. If the ring is in device memory, filling
 * it is the slow part of the copy, and only the quick part waits in the queue.
 */
static VkResult stage_upload(struct vulkan *vk, struct buffer_offset to, const char *from,
			     size_t bytes)
{
	__auto_type upload = &vk->transfers.upload;

	for (size_t done = 0; done < bytes; done += PART_BYTES) {
		size_t length = next_part(done, bytes);
		struct buffer_offset staged = { &upload->ring };

		if (upload->used + length > PART_BYTES) {
			upload->part = (upload->part + 1) % UPLOAD_PARTS;
			upload->used = 0;
			VK_TRY(queue_wait(vk, upload->tickets[upload->part]));
		}
		staged.offset = upload->part * PART_BYTES + upload->used;
		upload->used += round_up((int64_t)length, CACHE_LINE);
		memcpy(mapped(staged), from + done, length);
		VK_TRY(queue_copy(vk, moved(to, done), staged, length,
				  &upload->tickets[upload->part]));
	}
	return VK_SUCCESS;
}

VkResult transfer_upload(struct vulkan *vk, uint64_t to, const char *from, size_t bytes)
{
	struct buffer_offset target = locate(&vk->slabs.all, to, bytes), source = { 0 };
	VkResult result;

	if (!target.allocation)
		return NOT_ALLOCATED;
	if (bytes >= LONG_COPY_BYTES)
		source = locate(&vk->transfers.imports, (uintptr_t)from, bytes);
	if (target.allocation->mapping && queue_is_idle(vk)) {
		VK_TRY(vk->timeline.failure);
		memcpy(mapped(target), from, bytes);
		return VK_SUCCESS;
	}
	if (source.allocation && queue_is_idle(vk))
		return copy_now(vk, target, source, bytes);
	pthread_mutex_lock(&vk->transfers.upload.lock);
	result = vk->timeline.failure ?: stage_upload(vk, target, from, bytes);
	pthread_mutex_unlock(&vk->transfers.upload.lock);
	return result;
}

static struct buffer_offset half_for(const struct vulkan *vk, size_t done)
{
	return (struct buffer_offset){ &vk->transfers.download.double_buffer,
				       done % (2 * PART_BYTES) };
}

/* The device fills one half of the staging buffer while the host empties the other. */
static VkResult stage_download(struct vulkan *vk, char *to, struct buffer_offset from, size_t bytes)
{
	uint64_t coming;

	VK_TRY(queue_copy(vk, half_for(vk, 0), from, next_part(0, bytes), &coming));
	for (size_t done = 0; done < bytes; done += PART_BYTES) {
		size_t next = done + PART_BYTES;
		uint64_t ticket = coming;

		if (next < bytes)
			VK_TRY(queue_copy(vk, half_for(vk, next), moved(from, next),
					  next_part(next, bytes), &coming));
		VK_TRY(queue_wait(vk, ticket));
		memcpy(to + done, mapped(half_for(vk, done)), next_part(done, bytes));
	}
	return VK_SUCCESS;
}

VkResult transfer_download(struct vulkan *vk, char *to, uint64_t from, size_t bytes)
{
	struct buffer_offset source = locate(&vk->slabs.all, from, bytes), target;
	VkResult result;

	if (!source.allocation)
		return NOT_ALLOCATED;
	if (source.allocation->mapping) {
		VK_TRY(queue_finish(vk));
		memcpy(to, mapped(source), bytes);
		return VK_SUCCESS;
	}
	target = locate(&vk->transfers.imports, (uintptr_t)to, bytes);
	if (target.allocation)
		return copy_now(vk, target, source, bytes);
	pthread_mutex_lock(&vk->transfers.download.lock);
	result = stage_download(vk, to, source, bytes);
	pthread_mutex_unlock(&vk->transfers.download.lock);
	return result;
}

static void end_import(struct attachment *attachment)
{
	struct import *import = container_of(attachment, struct import, attachment);

	if (!gpu_is_inherited()) {
		allocation_set_remove(&import->vk->transfers.imports, &import->allocation);
		allocation_free(import->vk, &import->allocation);
	}
	free(import);
}

/*
 * Some drivers import only anonymous pages by address, so a shared buffer is tried as a dma-buf
 * next.
 */
static void add_import(struct vulkan *vk, lt_buffer *buffer, struct allocation pages)
{
	struct import *import = malloc(sizeof(*import));

	if (!import)
		return;
	*import = (struct import){ pages, { end_import }, vk };
	if (!buffer->read_only && allocation_import_host(vk, &import->allocation))
		allocation_import_dmabuf(vk, buffer->dmabuf, &import->allocation);
	if (allocation_set_add(&vk->transfers.imports, &import->allocation)) {
		buffer_attach(buffer, &import->attachment);
		return;
	}
	allocation_free(vk, &import->allocation);
	free(import);
}

/*
 * Importing is tried once for each buffer. Short buffers are skipped, since a driver limits the
 * number of allocations.
 */
void transfer_import(struct vulkan *vk, lt_buffer *buffer)
{
	const struct allocation pages = { (uintptr_t)lt_buffer_data(buffer),
					  round_up((int64_t)lt_buffer_size(buffer),
						   getpagesize()) };
	uint32_t limit = vk->physical.properties.limits.maxMemoryAllocationCount / 4;

	if (pages.bytes < LONG_COPY_BYTES || vk->allocation_count > limit)
		return;
	pthread_mutex_lock(&vk->transfers.importing);
	if (!allocation_set_find(&vk->transfers.imports, pages.address, 1))
		add_import(vk, buffer, pages);
	pthread_mutex_unlock(&vk->transfers.importing);
}

/*
 * All the staging memory is allocated now, so that values can still be read when the memory is
 * full.
 */
VkResult transfers_create(struct vulkan *vk)
{
	struct transfers *transfers = &vk->transfers;

	pthread_mutex_init(&transfers->imports.lock, NULL);
	pthread_mutex_init(&transfers->importing, NULL);
	pthread_mutex_init(&transfers->upload.lock, NULL);
	pthread_mutex_init(&transfers->download.lock, NULL);
	VK_TRY(allocation_create(vk, FOR_READBACK, CACHE_LINE, &transfers->bad_index_flag));
	vk->gpu.bad_index_flag = (uint32_t *)transfers->bad_index_flag.mapping;
	vk->gpu.bad_index_flag_address = transfers->bad_index_flag.address;
	VK_TRY(allocation_create(vk, FOR_READBACK, 2 * PART_BYTES,
				 &transfers->download.double_buffer));
	return allocation_create(vk, FOR_UPLOAD, UPLOAD_PARTS * PART_BYTES,
				 &transfers->upload.ring);
}

void transfers_destroy(struct vulkan *vk)
{
	allocation_free(vk, &vk->transfers.upload.ring);
	allocation_free(vk, &vk->transfers.download.double_buffer);
	allocation_free(vk, &vk->transfers.bad_index_flag);
}
