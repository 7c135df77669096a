/* SPDX-License-Identifier: MIT */
/* What a stream runs: a command, a graph or a marker, with the storage that it uses. */
#ifndef LT_STREAM_WORK_H
#define LT_STREAM_WORK_H

#include "device/device.h"

enum { READS = 1, WRITES = 2, OVERWRITES = 4 /* all of it, as well */ };

struct use {
	struct storage *storage;
	int64_t offset;
	unsigned access;
};

/* How much a queue keeps for a work's own uses and its subject. */
#define WORK_ROOM 8192

struct work;

struct work_kind {
	/* `device` is the stream's. */
	lt_status (*run)(const struct work *work, const struct device *device);
	/* For a queue: makes the subject last, in `room` if need be, until the optional drop(). */
	const void *(*keep)(const void *subject, void *room);
	void (*drop)(const void *subject);
	bool survives_failure; /* it runs even if what it reads has failed */
	bool signals;	       /* its end is told to the stream's completion descriptor */
};

struct work {
	const struct work_kind *kind;
	const char *op;
	const void *subject;
	/* A queue copies the first list and holds its storage. The subject holds the second. */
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
