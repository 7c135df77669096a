/* SPDX-License-Identifier: MIT */
/* How a capture takes the place of a thread's streams. */
#ifndef LT_STREAM_RECORDER_H
#define LT_STREAM_RECORDER_H

#include "stream/device.h"

struct late;

/* Something that a graph keeps alive, because its runs take numbers from it. */
struct late_source {
	atomic_long references;
	void (*next)(struct late_source *source, int64_t argument, union scalar *values);
	void (*destroy)(struct late_source *source);
	/* Optional: fails a run if what the capture took from it is out of date. */
	lt_status (*check)(const char *op, const struct late *late);
};

static inline void late_source_release(struct late_source *source)
{
	if (source && count_down(&source->references))
		source->destroy(source);
}

/* Numbers that differ at each run, such as a generator's counter. */
struct late {
	struct late_source *source;
	int64_t argument;
	int count;	/* 1, or 0 if the source is only to check each run */
	uint64_t stamp; /* for the source's check */
};

struct recorder {
	lt_status (*command)(struct recorder *recorder, const struct command *command);
	/* Says where on `device` the first of the values will lie; the rest follow, 8 bytes apart.
	 */
	lt_status (*late)(struct recorder *recorder, const char *op, const struct late *late,
			  struct device *device, struct view *first);
	uint64_t serial; /* which its storage bears */
};

/* NULL unless the thread is capturing. Its new storage then has no memory. */
extern _Thread_local struct recorder *thread_recorder;

/* Fails in a capture, and for storage that was made in one. */
lt_status check_outside_capture(const char *op, const struct storage *storage);

#endif
