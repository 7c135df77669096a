/* SPDX-License-Identifier: MIT */
/* A counted range of one device's memory. */
#ifndef LT_CORE_STORAGE_H
#define LT_CORE_STORAGE_H

#include <stddef.h>
#include <stdint.h>

#include "core/count.h"
#include "core/failure.h"

struct device;

/* The widest value of each kind; bool is held as 0 or 1 in `u`. */
union scalar {
	int64_t i;
	uint64_t u;
	double f;
	float f32; /* see map_parameter() */
};

/* The queued work that uses a storage, as fences; stream/order.c keeps it. */
struct order {
	atomic_bool is_tracked; /* false while there is no fence and no failure */
	bool takes_no_marks;
	_Atomic uint64_t write, reads[2];
	_Atomic uint64_t crowd; /* a bit for each queue whose reads found no room */
	_Atomic uint64_t watched, watched_version; /* a marker behind a GPU's work on it */
	struct failure *_Atomic failure;
	uint64_t placed_on; /* a fence of the stream that is to make its first write */
};

/* Something that was worked out from a frozen storage, and ends with it. */
struct derived {
	void (*destroy)(struct derived *derived);
	struct derived *next;
};

struct storage {
	atomic_long references;
	char *base;
	size_t bytes;
	struct device *device; /* NULL for a weak scalar, whose value is `scalar` */
	bool read_only;
	bool pinned;
	/* Others have the address of this GPU memory, and may use it without our knowing. */
	atomic_bool is_exposed;
	/* Queued work failed to write the contents, for this reason. Normally it is NULL. */
	struct failure *_Atomic failure;

	/* Counts writes, so that a copy or a saved value can be known to be out of date. */
	_Atomic uint64_t version;

	/*
	 * How many other libraries hold this memory, and can use it at any time without a call.
	 * A writer is not counted among the readers.
	 */
	atomic_int foreign_readers, foreign_writers;

	/* After lt_freeze(), one more than `version` was then. */
	uint64_t frozen_version;
	struct derived *_Atomic derived;

	/* Gives the memory back after the last reference; NULL if it is borrowed. */
	void (*release)(struct storage *storage);
	void *owner;
	union {
		void (*deleter)(void *owner);
		union scalar scalar;
	};

	/* Room for the structs of those names, which layers above this one declare. It starts as
	 * zeros. */
	_Alignas(uint64_t) char stream_notes[80], tape_notes[32];
};

/* Defines `struct name *name(storage)`, which gives a layer its notes about the storage. */
#define DEFINE_STORAGE_NOTES(name)                                                 \
	_Static_assert(sizeof(struct name) <= sizeof(((struct storage *)0)->name), \
		       "struct storage has too little room");                      \
	static inline struct name *name(const struct storage *storage)             \
	{                                                                          \
		return (struct name *)storage->name;                               \
	}

/* With one reference and no memory yet. */
struct storage *storage_new(struct device *device);
void storage_release(struct storage *storage);

/* Queued work's references are counted apart, so that nothing depends on how far a stream is. */
#define QUEUED_REFERENCE (1L << 32)
void storage_retain_queued(struct storage *storage);
void storage_release_queued(struct storage *storage);

/* A write that was counted after all, such as a device's, outdates what was derived. */
static inline bool storage_is_frozen(const struct storage *storage)
{
	return storage->frozen_version == storage->version + 1;
}

static inline void storage_freeze(struct storage *storage)
{
	storage->read_only = true;
	storage->frozen_version = storage->version + 1;
}

/* Memory that is read-only to us may be writable to its owner. Freezing ends the sharing. */
static inline bool storage_may_change_unseen(const struct storage *storage)
{
	return storage->foreign_writers && !storage->frozen_version;
}

void storage_add_derived(struct storage *storage, struct derived *derived);

static inline struct storage *storage_retain(struct storage *storage)
{
	count_up(&storage->references);
	return storage;
}

#endif
