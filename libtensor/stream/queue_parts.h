/* SPDX-License-Identifier: MIT */
/* What the files that implement queues share. */
#ifndef LT_STREAM_QUEUE_PARTS_H
#define LT_STREAM_QUEUE_PARTS_H

#include <fenv.h>
#include <pthread.h>
#include <stdalign.h>

#include "core/eventcount.h"
#include "core/util.h"
#include "stream/queue.h"

struct slot {
	_Atomic uint64_t serial; /* set last, when the rest is there */
	struct work work;	 /* without a kind, it ends the thread */
	struct waits waits;
	femode_t float_mode;
	size_t bytes;
	alignas(max_align_t) char room[WORK_ROOM];
};

struct queue {
	lt_stream stream;
	unsigned number;
	enum { CLOSED, OPEN, LEFT_IN_PARENT } _Atomic state;
	atomic_bool is_passed_by_exit; /* see exit_has_passed_thread() */
	uint64_t capacity;
	_Atomic uint64_t opened_at;
	struct slot *slots;
	pthread_t thread;
	bool has_cores, has_own_cores;
	cpu_set_t cores;
	atomic_int completion_fd, holders;
	struct failure *_Atomic failure;

	APART _Atomic uint64_t claimed;
	atomic_size_t queued_bytes;
	APART struct eventcount posted;
	APART _Atomic uint64_t done;
	_Atomic uint64_t gpu_jobs; /* its thread's calls on a GPU; a work has many */
	_Atomic uint64_t awaited;  /* the least serial that someone waits for */
	struct eventcount progressed;
};

extern struct queue *_Atomic queues[MAX_QUEUES];
extern _Thread_local struct queue *own_queue; /* of a stream's thread */

lt_status queue_check_open(const char *op, const struct queue *queue);

/* Signals the completion descriptor, if there is one. */
void queue_signal(struct queue *queue);

/* The body of a stream's thread. */
void *queue_serve(void *argument);

#endif
