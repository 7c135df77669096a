/* SPDX-License-Identifier: MIT */
/* A counted range of one device's memory. */
#include "core/storage.h"

#include "core/recycle.h"

struct storage *storage_new(struct device *device)
{
	struct storage *storage = recycled_allocate(sizeof(*storage));

	if (storage)
		*storage = (struct storage){ .references = 1, .device = device };
	return storage;
}

void storage_release(struct storage *storage)
{
	if (!count_down(&storage->references))
		return;
	for (struct derived *derived = storage->derived, *next; derived; derived = next) {
		next = derived->next;
		derived->destroy(derived);
	}
	if (storage->release)
		storage->release(storage);
	if (storage->order.failure)
		failure_release(storage->order.failure);
	recycled_free(storage, sizeof(*storage));
}

void storage_add_derived(struct storage *storage, struct derived *derived)
{
	derived->next = storage->derived;
	while (!atomic_compare_exchange_weak(&storage->derived, &derived->next, derived))
		;
}
