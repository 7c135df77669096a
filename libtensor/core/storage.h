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

/*
 * Data that a back end has computed from a frozen storage, such as packed weights. It is destroyed
 * with the storage.
 */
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

	/* This is 0 until lt_freeze(), which sets it to `version` + 1. */
	uint64_t frozen_version;
	struct derived *_Atomic derived;

	/*
	 * Gives the memory back after the last reference. It is NULL if the memory is not ours to
	 * free.
	 */
	void (*release)(struct storage *storage);
	void *owner;
	union {
		void (*deleter)(void *owner);
		union scalar scalar;
	};

	/*
	 * Room for `struct stream_notes` and `struct tape_notes`, which those layers declare. It
	 * starts as zeros.
	 */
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

/* Returns a storage with one reference and no memory yet. */
struct storage *storage_new(struct device *device);
void storage_release(struct storage *storage);

/* This is a `release` function for memory that came from mmap(). */
void storage_unmap(struct storage *storage);

/*
 * Queued work counts its references in the upper bits, so that whether a tensor is unique does not
 * depend on how far a stream has got.
 */
#define QUEUED_REFERENCE (1L << 32)
void storage_retain_queued(struct storage *storage);
void storage_release_queued(struct storage *storage);

/*
 * A device can still write to a frozen storage. Such a write raises the version, and so ends the
 * use of derived data.
 */
static inline bool storage_is_frozen(const struct storage *storage)
{
	return storage->frozen_version == storage->version + 1;
}

static inline void storage_freeze(struct storage *storage)
{
	storage->read_only = true;
	storage->frozen_version = storage->version + 1;
}

/*
 * Returns true if another library may write to the memory. That holds even if it is read-only to
 * us, but the caller of lt_freeze() promises that such writes have ended.
 */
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
