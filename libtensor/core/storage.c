/* SPDX-License-Identifier: MIT */
/* A counted range of one device's memory. */
#include "core/storage.h"

#include <sys/mman.h>

#include "core/recycle.h"

struct storage *storage_new(struct device *device)
{
	struct storage *storage = recycled_allocate(sizeof(*storage));

	if (storage)
		*storage = (struct storage){ .references = 1, .device = device };
	return storage;
}

static void destroy(struct storage *storage)
{
	for (struct derived *derived = storage->derived, *next; derived; derived = next) {
		next = derived->next;
		derived->destroy(derived);
	}
	if (storage->release)
		storage->release(storage);
	if (storage->failure)
		failure_release(storage->failure);
	recycled_free(storage, sizeof(*storage));
}

void storage_release(struct storage *storage)
{
	if (count_down(&storage->references))
		destroy(storage);
}

void storage_unmap(struct storage *storage)
{
	munmap(storage->base, storage->bytes);
}

void storage_retain_queued(struct storage *storage)
{
	storage->references += QUEUED_REFERENCE;
}

void storage_release_queued(struct storage *storage)
{
	if (atomic_fetch_sub(&storage->references, QUEUED_REFERENCE) == QUEUED_REFERENCE)
		destroy(storage);
}

void storage_add_derived(struct storage *storage, struct derived *derived)
{
	derived->next = storage->derived;
	while (!atomic_compare_exchange_weak(&storage->derived, &derived->next, derived))
		;
}
