/* SPDX-License-Identifier: MIT */
/* Storage in a device's memory. */
#include "stream/allocate.h"

#include "core/util.h"
#include "stream/mirror.h"
#include "stream/notes.h"
#include "stream/recorder.h"

#define CAPTURED_SPACE ((uintptr_t)1 << 62)

static void free_to_pool(struct storage *storage)
{
	pool_free(storage->device->pool, storage->base, storage->bytes);
}

static void free_device_memory(struct storage *storage)
{
	const struct device_memory *memory = device_memory_of(storage->device);

	/* Another library that was given the address may have work on it outside our queue. */
	bool is_idle = !storage->is_exposed || memory->try_synchronize(storage->device, ALL_WORK);

	mirror_free(storage);
	/*
	 * If the wait failed, the memory is leaked. Another tensor could otherwise get it while it
	 * is still being written.
	 */
	if (is_idle)
		memory->free(storage);
}

/*
 * Gives captured storage a range of addresses that no real memory has, so that the usual checks for
 * overlap work.
 */
static struct storage *name_captured(struct storage *storage, size_t bytes)
{
	static atomic_uintptr_t next;

	storage->base = (char *)(CAPTURED_SPACE + atomic_fetch_add(&next, bytes) % CAPTURED_SPACE);
	storage->bytes = bytes;
	stream_notes(storage)->is_captured = true;
	storage->scalar.u = thread_recorder->serial;
	return storage;
}

struct storage *device_allocate(struct device *device, size_t bytes)
{
	struct storage *storage;

	if (likely(!thread_recorder) || is_fake(device))
		return device_allocate_now(device, bytes);
	storage = storage_new(device);
	return storage ? name_captured(storage, bytes) : NULL;
}

struct storage *device_allocate_now(struct device *device, size_t bytes)
{
	const struct device_memory *memory = device_memory_of(device);
	struct storage *storage = storage_new(device);

	if (!storage || is_fake(device))
		return storage;
	if (!memory)
		storage->base = pool_allocate(device->pool, bytes);
	if (memory ? memory->allocate(storage, bytes) : !storage->base) {
		storage_release(storage);
		return NULL;
	}
	storage->bytes = bytes;
	storage->release = memory ? free_device_memory : free_to_pool;
	return storage;
}

bool storage_is_pooled(const struct storage *storage)
{
	return storage->release == free_to_pool || stream_notes(storage)->is_captured ||
	       (storage->release == free_device_memory && !storage->is_exposed);
}
