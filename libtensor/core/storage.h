/* SPDX-License-Identifier: MIT */
/* A counted range of one device's memory. */
#ifndef LT_CORE_STORAGE_H
#define LT_CORE_STORAGE_H

#include <stddef.h>
#include <stdint.h>

#include "core/count.h"

struct device;

/* The widest value of each kind; bool is held as 0 or 1 in `u`. */
union scalar {
	int64_t i;
	uint64_t u;
	double f;
};

struct storage {
	atomic_long references;
	char *base;
	size_t bytes;
	struct device *device; /* NULL for a weak scalar, whose value is `scalar` */
	bool read_only;
	bool pinned;

	/* For memory that the host cannot reach: whether others have its address; the host's copy.
	 */
	atomic_bool is_exposed;
	struct mirror *_Atomic mirror;

	/* Autograd's evidence: the count of writes, and of those that brought a history. */
	_Atomic uint64_t writes;
	_Atomic uint64_t recorded_writes;

	/* Gives the memory back after the last reference; NULL if it is borrowed. */
	void (*release)(struct storage *storage);
	void *owner;
	union {
		void (*deleter)(void *owner);
		union scalar scalar;
	};
};

/* With one reference and no memory yet. */
struct storage *storage_new(struct device *device);
void storage_release(struct storage *storage);

static inline struct storage *storage_retain(struct storage *storage)
{
	count_up(&storage->references);
	return storage;
}

#endif
