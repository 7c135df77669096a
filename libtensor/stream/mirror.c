/* SPDX-License-Identifier: MIT */
/* The host's copy of a storage that only a GPU can reach. */
#include "stream/mirror.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"
#include "device/device.h"
#include "stream/notes.h"

#define NEVER UINT64_MAX

struct mirror {
	/* The lock is recursive, because an error handler may call back into the library. */
	pthread_mutex_t lock;
	char *data;
	/* The storage's version when the copy was made. */
	_Atomic uint64_t version;
	atomic_bool is_lent;
};

/*
 * A copy of exposed storage is never current, because others may write to the GPU's memory without
 * changing its version.
 */
bool mirror_is_current(struct storage *storage)
{
	struct mirror *mirror = stream_notes(storage)->mirror;

	return mirror &&
	       (mirror->is_lent || (mirror->version == storage->version && !storage->is_exposed));
}

static void destroy(const struct storage *storage, struct mirror *mirror)
{
	pool_free(storage->device->pool, mirror->data, storage->bytes);
	free(mirror);
}

static struct mirror *mirror_of(const char *op, struct storage *storage)
{
	struct mirror *mirror = stream_notes(storage)->mirror, *others = NULL;

	if (mirror)
		return mirror;
	mirror = malloc(sizeof(*mirror));
	if (!mirror)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	*mirror = (struct mirror){ PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
				   pool_allocate(storage->device->pool, storage->bytes), NEVER };
	if (mirror->data &&
	    atomic_compare_exchange_strong(&stream_notes(storage)->mirror, &others, mirror))
		return mirror;
	destroy(storage, mirror);
	return others;
}

static lt_status refresh(const char *op, struct storage *storage)
{
	const struct device *device = storage->device;

	return storage->bytes ?
		       device_memory_of(device)->download(op, device,
							  stream_notes(storage)->mirror->data,
							  storage->base, storage->bytes) :
		       LT_OK;
}

char *mirror_read(const char *op, struct storage *storage, bool lends)
{
	struct mirror *mirror = mirror_of(op, storage);
	lt_status status;

	if (!mirror)
		return NULL;
	pthread_mutex_lock(&mirror->lock);
	status = mirror_is_current(storage) ? LT_OK : refresh(op, storage);
	if (!status) {
		mirror->version = storage->version;
		mirror->is_lent |= lends;
	}
	pthread_mutex_unlock(&mirror->lock);
	return status ? NULL : mirror->data;
}

bool mirror_is_lent(struct storage *storage)
{
	return stream_notes(storage)->mirror && stream_notes(storage)->mirror->is_lent;
}

lt_status mirror_before_use(const char *op, struct storage *storage)
{
	const struct device *device = storage->device;

	if (likely(!mirror_is_lent(storage)) || !storage->bytes)
		return LT_OK;
	return device_memory_of(device)->upload(
		op, device, storage->base, stream_notes(storage)->mirror->data, storage->bytes);
}

lt_status mirror_after_write(const char *op, struct storage *storage)
{
	return unlikely(mirror_is_lent(storage)) ? refresh(op, storage) : LT_OK;
}

void mirror_free(struct storage *storage)
{
	if (stream_notes(storage)->mirror)
		destroy(storage, stream_notes(storage)->mirror);
}
