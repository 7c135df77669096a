/* SPDX-License-Identifier: MIT */
/*
 * A work item is what a stream runs: a command, a graph, a callback or a marker. It lists the
 * storage that it uses.
 */
#ifndef LT_STREAM_WORK_H
#define LT_STREAM_WORK_H

#include "device/device.h"

/* OVERWRITES goes with WRITES, and says that nothing of the old contents is left. */
enum { READS = 1, WRITES = 2, OVERWRITES = 4 };

struct use {
	struct storage *storage;
	int64_t offset;
	unsigned access;
};

/* The bytes that a queue's slot has for a work item's own uses and its subject. */
#define WORK_ROOM 8192

struct work;

struct work_kind {
	/* Does the work. `device` is the stream's device. */
	lt_status (*run)(const struct work *work, const struct device *device);
	/*
	 * When the item is queued, `keep` returns a subject that lasts, which it may copy into
	 * `room`. The optional `drop` releases that subject.
	 */
	const void *(*keep)(const void *subject, void *room);
	void (*drop)(const void *subject);
	/* The item runs even if storage that it reads has a failure. */
	bool survives_failure;
	/* The item's end is signalled on the stream's completion descriptor. */
	bool signals;
};

struct work {
	const struct work_kind *kind;
	const char *op;
	const void *subject;
	/*
	 * A queue copies the list `own` and retains its storage. The subject keeps the list
	 * `lasting` alive.
	 */
	struct uses {
		const struct use *first;
		size_t count;
	} own, lasting;
	uint64_t after; /* a fence to wait for, or 0 */
};

#define FOR_EACH_USE(use, work)                                       \
	for (const struct uses *list_ = &(work)->own; list_;          \
	     list_ = list_ == &(work)->own ? &(work)->lasting : NULL) \
		for (const struct use *use = list_->first;            \
		     use && use < list_->first + list_->count; use++)

#endif
