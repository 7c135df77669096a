/* SPDX-License-Identifier: MIT */
/* What the streams note about a storage. */
#ifndef LT_STREAM_NOTES_H
#define LT_STREAM_NOTES_H

#include "core/storage.h"
#include "memory/topology.h"

struct stream_notes {
	/*
	 * This stays false until the storage is first used in a queue, so other ops skip all
	 * ordering.
	 */
	atomic_bool is_tracked;
	/*
	 * A capture made the storage, so it has no memory. Its `owner` and `scalar` are the
	 * capture's.
	 */
	bool is_captured;
	/* Failed work leaves the old contents valid, so no failure is kept on the storage. */
	bool ignores_failures;

	/* The fences of the last queued write, and of the reads since then. */
	_Atomic uint64_t write, reads[2];
	/*
	 * One bit for each further queue that reads the storage. A writer waits for those queues
	 * whole.
	 */
	_Atomic uint64_t overflow_readers;
	/*
	 * The fence of a marker that follows a GPU's work on the storage, and the storage's version
	 * + 1 when it was queued.
	 */
	_Atomic uint64_t marker, marker_version;
	/*
	 * If the tensor's placement named a stream, this fence identifies it. That stream makes the
	 * first write.
	 */
	uint64_t placed_on;

	struct mirror *_Atomic mirror; /* the host's copy of GPU memory, or NULL */
	/* Normally NULL. Otherwise work on NUMA node n reads replicas[n], unless that is NULL. */
	struct storage **replicas;
};

DEFINE_STORAGE_NOTES(stream_notes)

/* Returns the storage that work on `node`, which may be ANY_NODE, should read. */
static inline struct storage *storage_near(struct storage *storage, int node)
{
	struct storage **replicas = stream_notes(storage)->replicas;

	return replicas && node != ANY_NODE ? replicas[node] ?: storage : storage;
}

/* Borrowed storage is the caller's own memory. It has no count, and lasts only for the call. */
static inline bool is_borrowed(const struct storage *storage)
{
	return !atomic_load_explicit(&storage->references, memory_order_relaxed);
}

#endif
