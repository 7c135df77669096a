/* SPDX-License-Identifier: MIT */
/* While a thread captures a graph, its commands go to a recorder in place of a stream. */
#ifndef LT_STREAM_RECORDER_H
#define LT_STREAM_RECORDER_H

#include "device/device.h"

/*
 * A graph parameter is a number that differs at each run of a graph, such as a generator's counter
 * or an optimizer's learning rate. An eager op uses it as a constant; a graph reads it from memory.
 */
struct graph_parameter {
	struct graph_parameter_source *source;
	int64_t argument; /* what the source's `next` is given */
	int count;	  /* 1, or 0 if there is no number and the source only checks each run */
	uint64_t stamp;	  /* what the source's `check` compares with its present state */
};

/* The generator or optimizer that supplies graph parameters. A graph holds a reference to it. */
struct graph_parameter_source {
	atomic_long references;
	/* Writes the number for the next run. */
	void (*next)(struct graph_parameter_source *source, int64_t argument, union scalar *values);
	void (*destroy)(struct graph_parameter_source *source);
	/*
	 * Fails a run if the source has changed in a way that the graph cannot follow. May be NULL.
	 */
	lt_status (*check)(const char *op, const struct graph_parameter *parameter);
};

static inline void graph_parameter_source_release(struct graph_parameter_source *source)
{
	if (source && count_down(&source->references))
		source->destroy(source);
}

struct host_call;

struct recorder {
	lt_status (*command)(struct recorder *recorder, const struct command *command);
	/* `views` has the call's inputs and then its outputs. */
	lt_status (*host_call)(struct recorder *recorder, const struct host_call *call,
			       const struct view *const *views);
	/*
	 * Adds a parameter to the graph, and sets `place` to where a run will find it on `device`.
	 */
	lt_status (*parameter)(struct recorder *recorder, const char *op,
			       const struct graph_parameter *parameter, struct device *device,
			       struct view *place);
	uint64_t serial; /* Identifies the capture. Each storage made in it has this number. */
};

/* This is NULL unless the thread is capturing. While it is set, new storage gets no memory. */
extern _Thread_local struct recorder *thread_recorder;

/* Fails in a capture, and for storage that was made in one. */
lt_status check_outside_capture(const char *op, const struct storage *storage);

#endif
