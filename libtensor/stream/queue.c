/* SPDX-License-Identifier: MIT */
/*
 * Asynchronous streams. Callers claim a serial number with one compare-and-swap, fill its slot in
 * the ring, and publish it; the stream's thread runs the slots in order.
 */
#include "stream/queue.h"

#include <sys/eventfd.h>

#include "core/error.h"
#include "stream/interrupt.h"

/*
 * Results get their memory when they are queued, so a caller that runs this far ahead has to wait.
 */
#define MOST_QUEUED_BYTES (1024 * MiB)

/*
 * A thread that waits for a queue spins only briefly, to leave the processor to the queue's work.
 */
#define WAITER_SPIN_NS 20000

#define SERIAL_MASK ((UINT64_C(1) << SERIAL_BITS) - 1)

struct queue *_Atomic queues[MAX_QUEUES];
_Thread_local struct queue *own_queue;

static uint64_t fence_of(const struct queue *queue, uint64_t serial)
{
	return (uint64_t)queue->number << SERIAL_BITS | serial;
}

bool fence_is_done(uint64_t fence)
{
	const struct queue *queue = queues[fence_queue(fence)];

	return !queue || queue->done >= (fence & SERIAL_MASK);
}

bool fence_is_running_here(uint64_t fence)
{
	return own_queue && fence == fence_of(own_queue, own_queue->done + 1);
}

lt_stream *fence_stream(uint64_t fence)
{
	struct queue *queue = queues[fence_queue(fence)];

	if (!queue || queue->state != OPEN || (fence & SERIAL_MASK) < queue->opened_at)
		return NULL;
	return &queue->stream;
}

lt_stream *stream_hold(uint64_t fence)
{
	lt_stream *stream = fence_stream(fence);

	if (!stream)
		return NULL;
	queues[fence_queue(fence)]->holders++;
	if (!fence_is_done(fence))
		return stream;
	queues[fence_queue(fence)]->holders--;
	return NULL;
}

void stream_unhold(lt_stream *stream)
{
	if (stream)
		stream->queue->holders--;
}

const lt_stream *running_stream(void)
{
	return own_queue ? &own_queue->stream : NULL;
}

uint64_t queue_tail(unsigned number)
{
	const struct queue *queue = queues[number];

	return queue ? fence_of(queue, queue->claimed) : 0;
}

unsigned queue_number(const lt_stream *stream)
{
	return stream->queue ? stream->queue->number : 0;
}

lt_status queue_check_open(const char *op, const struct queue *queue)
{
	if (likely(queue->state == OPEN))
		return LT_OK;
	return fail(LT_ERR_STATE, op, "%s",
		    queue->state == CLOSED ?
			    "the stream has been freed" :
			    "the stream and its work stayed with the parent process");
}

lt_status fence_wait(const char *op, uint64_t fence, int64_t deadline_ns)
{
	struct queue *queue = queues[fence_queue(fence)];
	uint64_t serial = fence & SERIAL_MASK;
	int64_t wake_ns = interrupt_next_check(deadline_ns);

	while (!fence_is_done(fence)) {
		uint32_t seen = eventcount_read(&queue->progressed);
		uint64_t awaited = queue->awaited;
		int64_t now_ns = clock_ns();

		if (queue->state == LEFT_IN_PARENT)
			return queue_check_open(op, queue);
		if (queue == own_queue)
			return fail(LT_ERR_STATE, op, "a callback cannot wait for its own stream");
		if (now_ns >= deadline_ns)
			return fail(LT_ERR_TIMEOUT, op, "the work is not done yet");
		if (now_ns >= wake_ns) {
			TRY(interrupt_check(op));
			wake_ns = interrupt_next_check(deadline_ns);
		}
		while (serial < awaited &&
		       !atomic_compare_exchange_weak(&queue->awaited, &awaited, serial))
			;
		if (!fence_is_done(fence))
			eventcount_wait_until(&queue->progressed, seen, WAITER_SPIN_NS, wake_ns);
	}
	return LT_OK;
}

static size_t bytes_written_by(const struct work *work)
{
	size_t bytes = 0;

	for (size_t i = 0; i < work->own.count; i++)
		if (work->own.first[i].access & OVERWRITES)
			bytes += work->own.first[i].storage->bytes;
	return bytes;
}

uint64_t queue_claim(const char *op, struct queue *queue)
{
	if (queue_check_open(op, queue))
		return 0;
	for (;;) {
		uint64_t done = queue->done, claimed = queue->claimed, queued = claimed - done;

		if (queued < queue->capacity &&
		    (queued < 2 || queue->queued_bytes < MOST_QUEUED_BYTES)) {
			if (atomic_compare_exchange_weak(&queue->claimed, &claimed, claimed + 1))
				return fence_of(queue, claimed + 1);
		} else if (fence_wait(op, fence_of(queue, done + (queued + 1) / 2), NO_DEADLINE)) {
			return 0;
		}
	}
}

void queue_fill(uint64_t fence, const struct work *work, const struct waits *waits)
{
	struct queue *queue = queues[fence_queue(fence)];
	uint64_t serial = fence & SERIAL_MASK;
	struct slot *slot = &queue->slots[serial % queue->capacity];
	struct use *uses = (struct use *)slot->room;

	for (size_t i = 0; i < work->own.count; i++) {
		uses[i] = work->own.first[i];
		storage_retain_queued(uses[i].storage);
	}
	slot->work = *work;
	slot->work.own.first = uses;
	if (work->kind && work->kind->keep)
		slot->work.subject = work->kind->keep(work->subject, uses + work->own.count);
	slot->waits = *waits;
	fegetmode(&slot->float_mode);
	slot->bytes = bytes_written_by(work);
	queue->queued_bytes += slot->bytes;
	slot->serial = serial;
	eventcount_advance(&queue->posted);
}

struct failure *queue_take_failure(struct queue *queue)
{
	return atomic_exchange(&queue->failure, NULL);
}

void queue_signal(struct queue *queue)
{
	if (queue->completion_fd >= 0)
		eventfd_write(queue->completion_fd, 1);
}
