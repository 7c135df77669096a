/* SPDX-License-Identifier: MIT */
/* The ring and the thread behind an asynchronous stream. */
#ifndef LT_STREAM_QUEUE_H
#define LT_STREAM_QUEUE_H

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

/* Waits while the queue is full. Returns a place, which must then be filled, or 0 on failure. */
uint64_t queue_claim(const char *op, struct queue *queue);
void queue_fill(uint64_t fence, const struct work *work, const struct waits *waits);

/* The first failure since the last call, for the caller to release; or NULL. */
struct failure *queue_take_failure(struct queue *queue);

#endif
