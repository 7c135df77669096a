/* SPDX-License-Identifier: MIT */
/* The ring of work items behind an asynchronous stream, and the fences that count them. */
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
 * A fence holds a queue's number and the serial number of one of its work items. Fence 0 is always
 * done. Queues are never freed and their serial numbers never restart, so a fence stays valid for
 * ever.
 */
#define SERIAL_BITS 54

static inline unsigned fence_queue(uint64_t fence)
{
	return fence >> SERIAL_BITS;
}

bool fence_is_done(uint64_t fence);
lt_status fence_wait(const char *op, uint64_t fence, int64_t deadline_ns);

/*
 * Returns true if the calling thread is running the fence's own work item, as it is in a callback.
 */
bool fence_is_running_here(uint64_t fence);

/* Returns the stream that the fence belongs to, or NULL if that stream has been freed. */
lt_stream *fence_stream(uint64_t fence);

/*
 * Returns the fence's stream, and keeps it from being freed until stream_unhold(). Returns NULL if
 * the fence is done.
 */
lt_stream *stream_hold(uint64_t fence);
void stream_unhold(lt_stream *stream);

/* Returns the stream whose thread is calling, or NULL on any other thread. */
const lt_stream *running_stream(void);

/*
 * Returns the fence of the last work item that a queue has been given, or 0 if there is no such
 * queue.
 */
uint64_t queue_tail(unsigned number);
unsigned queue_number(const lt_stream *stream);

/* The fences that a work item waits for. There is at most one for each queue. */
struct waits {
	int count;
	uint64_t fences[16];
};

struct slot {
	/* This is set last, and so publishes the other fields. */
	_Atomic uint64_t serial;
	/* A work item without a kind ends the queue's thread. */
	struct work work;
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
	/* The lowest serial number that any thread is waiting for. */
	_Atomic uint64_t awaited;
	struct eventcount progressed;
};

extern struct queue *_Atomic queues[MAX_QUEUES];
/* On a stream's thread this is the stream's queue. Elsewhere it is NULL. */
extern _Thread_local struct queue *own_queue;

lt_status queue_check_open(const char *op, const struct queue *queue);

/* Signals the completion descriptor, if there is one. */
void queue_signal(struct queue *queue);

/*
 * Claims the next slot, waiting while the queue is full. Returns its fence, which must then go to
 * queue_fill(), or 0 on failure.
 */
uint64_t queue_claim(const char *op, struct queue *queue);
void queue_fill(uint64_t fence, const struct work *work, const struct waits *waits);

/* Returns the first failure since the last call, for the caller to release, or NULL. */
struct failure *queue_take_failure(struct queue *queue);

#endif
