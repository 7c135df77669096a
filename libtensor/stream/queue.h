/* SPDX-License-Identifier: MIT */
/* The ring and the thread behind an asynchronous stream. */
#ifndef LT_STREAM_QUEUE_H
#define LT_STREAM_QUEUE_H

#include <fenv.h>
#include <pthread.h>
#include <stdalign.h>

#include "core/eventcount.h"
#include "core/util.h"
#include "device/exit.h"
#include "stream/work.h"

#define MAX_QUEUES 1024
#define NO_DEADLINE INT64_MAX

/*
 * A fence is a queue's number and a count of its works; 0 is always done. Queues are never freed
 * and their counts never restart, so a fence stays good for ever.
 */
#define SERIAL_BITS 54

static inline unsigned fence_queue(uint64_t fence)
{
	return fence >> SERIAL_BITS;
}

bool fence_is_done(uint64_t fence);
lt_status fence_wait(const char *op, uint64_t fence, int64_t deadline_ns);

/* Whether this thread is running that very work, as it is in a callback. */
bool fence_is_running_here(uint64_t fence);

/* The stream whose work the fence counts, or NULL if there is none any more. */
lt_stream *fence_stream(uint64_t fence);

/* The stream of a fence that is not done, which is not freed until stream_unhold(); or NULL. */
lt_stream *stream_hold(uint64_t fence);
void stream_unhold(lt_stream *stream);

/* The stream whose thread this is, or NULL. */
const lt_stream *running_stream(void);

/* The end of all that a queue has been given; 0 if there is no such queue. */
uint64_t queue_tail(unsigned number);
unsigned queue_number(const lt_stream *stream);

/* The fences that a work waits for: one for each queue, as far as there is room. */
struct waits {
	int count;
	uint64_t fences[16];
};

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
	struct exit_status exit_status;
	_Atomic uint64_t awaited; /* the least serial that someone waits for */
	struct eventcount progressed;
};

extern struct queue *_Atomic queues[MAX_QUEUES];
extern _Thread_local struct queue *own_queue; /* of a stream's thread */

lt_status queue_check_open(const char *op, const struct queue *queue);

/* Signals the completion descriptor, if there is one. */
void queue_signal(struct queue *queue);

/* Waits while the queue is full. Returns a place, which must then be filled, or 0 on failure. */
uint64_t queue_claim(const char *op, struct queue *queue);
void queue_fill(uint64_t fence, const struct work *work, const struct waits *waits);

/* The first failure since the last call, for the caller to release; or NULL. */
struct failure *queue_take_failure(struct queue *queue);

#endif
