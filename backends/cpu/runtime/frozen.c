/* SPDX-License-Identifier: MIT */
/* Making and finding the cached copies of a frozen operand. */
#include "cpu/runtime/frozen.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"

/*
 * A storage keeps at most this many copies: enough for a weight, its transpose and some slices, on
 * several NUMA nodes.
 */
#define MAX_COPIES 16

struct cache_entry {
	struct derived derived;
	struct pool *pool; /* each NUMA node has its own copy */
	frozen_maker *make;
	size_t bytes, key_bytes;
	void *copy;
	char key[];
};

static void destroy(struct derived *derived)
{
	struct cache_entry *entry = container_of(derived, struct cache_entry, derived);

	pool_free(entry->pool, entry->copy, entry->bytes);
	free(entry);
}

static lt_status add_copy(const struct device *device, struct storage *storage,
			  const struct frozen_form *form, void **copy)
{
	struct cache_entry *entry = malloc(sizeof(*entry) + form->key_bytes);

	if (!entry)
		return fail(LT_ERR_MEMORY, NULL, "pack a frozen tensor: out of memory");
	*entry = (struct cache_entry){ { destroy },	device->pool,
				       form->make,	form->bytes,
				       form->key_bytes, pool_allocate(device->pool, form->bytes) };
	if (!entry->copy) {
		free(entry);
		return failed();
	}
	memcpy(entry->key, form->key, form->key_bytes);
	form->make(device, entry->copy, form->context);
	*copy = entry->copy;
	storage_add_derived(storage, &entry->derived);
	return LT_OK;
}

lt_status frozen_copy(const struct device *device, struct storage *storage,
		      const struct frozen_form *form, void **copy)
{
	int count = 0;

	*copy = NULL;
	/* A temporary has no references, and nothing would free a copy that it kept. */
	if (!storage->references)
		return LT_OK;
	for (const struct derived *derived = storage->derived; derived; derived = derived->next) {
		const struct cache_entry *entry =
			container_of(derived, struct cache_entry, derived);

		count++;
		if (derived->destroy == destroy && entry->pool == device->pool &&
		    entry->make == form->make && entry->key_bytes == form->key_bytes &&
		    !memcmp(entry->key, form->key, form->key_bytes)) {
			*copy = entry->copy;
			return LT_OK;
		}
	}
	return count < MAX_COPIES ? add_copy(device, storage, form, copy) : LT_OK;
}
