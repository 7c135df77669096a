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
#define MOST_KEPT 16

struct kept {
	struct derived derived;
	struct pool *pool; /* each NUMA node has its own copy */
	frozen_maker *make;
	size_t bytes, key_bytes;
	void *copy;
	char key[];
};

static void destroy(struct derived *derived)
{
	struct kept *kept = container_of(derived, struct kept, derived);

	pool_free(kept->pool, kept->copy, kept->bytes);
	free(kept);
}

static lt_status keep(const struct device *device, struct storage *storage,
		      const struct frozen_form *form, void **copy)
{
	struct kept *kept = malloc(sizeof(*kept) + form->key_bytes);

	if (!kept)
		return fail(LT_ERR_MEMORY, NULL, "pack a frozen tensor: out of memory");
	*kept = (struct kept){ { destroy },	device->pool,
			       form->make,	form->bytes,
			       form->key_bytes, pool_allocate(device->pool, form->bytes) };
	if (!kept->copy) {
		free(kept);
		return failed();
	}
	memcpy(kept->key, form->key, form->key_bytes);
	form->make(device, kept->copy, form->context);
	*copy = kept->copy;
	storage_add_derived(storage, &kept->derived);
	return LT_OK;
}

lt_status frozen_copy(const struct device *device, struct storage *storage,
		      const struct frozen_form *form, void **copy)
{
	int count = 0;

	*copy = NULL;
	for (const struct derived *derived = storage->derived; derived; derived = derived->next) {
		const struct kept *kept = container_of(derived, struct kept, derived);

		count++;
		if (derived->destroy == destroy && kept->pool == device->pool &&
		    kept->make == form->make && kept->key_bytes == form->key_bytes &&
		    !memcmp(kept->key, form->key, form->key_bytes)) {
			*copy = kept->copy;
			return LT_OK;
		}
	}
	return count < MOST_KEPT ? keep(device, storage, form, copy) : LT_OK;
}
