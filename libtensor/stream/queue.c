/* SPDX-License-Identifier: MIT */
/*
 * Asynchronous streams. Callers claim a serial number with one compare-and-swap, fill its slot in
 * the ring, and publish it; the stream's thread runs the slots in order.
 */
#include "stream/queue.h"

#include <errno.h>
#include <fenv.h>
#include <libtensor/stream.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/doorbell.h"
#include "core/error.h"
#include "core/options.h"
#include "core/recycle.h"
#include "core/util.h"
#include "stream/stream.h"

#define DEFAULT_CAPACITY 256
#define MAX_CAPACITY 65536

/* Results get their memory when they are queued, so a caller that runs ahead is held back. */
#define MOST_QUEUED_BYTES (1024 * MiB)

/* One who waits for a queue soon leaves the processor to that queue's work. */
#define WAITER_SPIN_NS 20000

#define SERIAL_MASK ((UINT64_C(1) << SERIAL_BITS) - 1)
#define APART alignas(2 * CACHE_LINE)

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
	APART struct doorbell posted;
	APART _Atomic uint64_t done;
	_Atomic uint64_t awaited; /* the least serial that someone waits for */
	struct doorbell progressed;
};

static struct queue *_Atomic queues[MAX_QUEUES];
static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct queue *own_queue;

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

static lt_status check_open(const char *op, const struct queue *queue)
{
	if (likely(queue->state == OPEN))
		return LT_OK;
	return fail(LT_ERR_STATE, "%s: %s", op,
		    queue->state == CLOSED ?
			    "the stream has been freed" :
			    "the stream and its work stayed with the parent process");
}

lt_status fence_wait(const char *op, uint64_t fence, int64_t deadline_ns)
{
	struct queue *queue = queues[fence_queue(fence)];
	uint64_t serial = fence & SERIAL_MASK;

	while (!fence_is_done(fence)) {
		uint32_t seen = doorbell_count(&queue->progressed);
		uint64_t awaited = queue->awaited;

		if (queue->state == LEFT_IN_PARENT)
			return check_open(op, queue);
		if (queue == own_queue)
			return fail(LT_ERR_STATE, "%s: a callback cannot wait for its own stream",
				    op);
		if (clock_ns() >= deadline_ns)
			return fail(LT_ERR_TIMEOUT, "%s: the work is not done yet", op);
		while (serial < awaited &&
		       !atomic_compare_exchange_weak(&queue->awaited, &awaited, serial))
			;
		if (!fence_is_done(fence))
			doorbell_wait_until(&queue->progressed, seen, WAITER_SPIN_NS, deadline_ns);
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
	if (check_open(op, queue))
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
	doorbell_ring(&queue->posted);
}

struct failure *queue_take_failure(struct queue *queue)
{
	return atomic_exchange(&queue->failure, NULL);
}

static void queue_signal(struct queue *queue)
{
	if (queue->completion_fd >= 0)
		eventfd_write(queue->completion_fd, 1);
}

/* What it held is let go first, so that whoever waits for it finds the deleters run. */
static void run_slot(struct queue *queue, const struct slot *slot)
{
	const struct work *work = &slot->work;
	struct failure *failure, *none = NULL;

	for (int i = 0; i < slot->waits.count; i++)
		fence_wait(work->op, slot->waits.fences[i], NO_DEADLINE);
	fesetmode(&slot->float_mode);
	failure = work_run_queued(work, queue->stream.device);
	if (failure && !atomic_compare_exchange_strong(&queue->failure, &none, failure))
		failure_release(failure);
	if (work->kind->drop)
		work->kind->drop(work->subject);
	for (size_t i = 0; i < work->own.count; i++)
		storage_release_queued(work->own.first[i].storage);
	recycled_share();
	queue->queued_bytes -= slot->bytes;
}

static void finish(struct queue *queue, uint64_t serial, bool signals)
{
	queue->done = serial;
	if (serial >= queue->awaited) {
		queue->awaited = UINT64_MAX;
		doorbell_ring(&queue->progressed);
	}
	if (signals)
		queue_signal(queue);
}

static void *run_queue(void *argument)
{
	struct queue *queue = own_queue = argument;
	struct device *device = queue->stream.device;

	pthread_setname_np(pthread_self(), "lt-stream");
	if (queue->has_cores)
		sched_setaffinity(0, sizeof(queue->cores), &queue->cores);
	if (queue->has_own_cores && device->backend->confine)
		device->backend->confine(&queue->cores);
	lt_use_stream(&device->default_stream);
	for (uint64_t serial = queue->done + 1;; serial++) {
		const struct slot *slot = &queue->slots[serial % queue->capacity];
		bool signals;

		for (uint32_t seen = doorbell_count(&queue->posted); slot->serial != serial;)
			seen = doorbell_wait(&queue->posted, seen);
		if (!slot->work.kind) {
			finish(queue, serial, false);
			return NULL;
		}
		run_slot(queue, slot);
		signals = slot->work.kind->signals;
		finish(queue, serial, signals);
		if (signals || queue->completion_fd < 0 || queue->claimed != serial)
			continue;
		device_settle(device);
		queue_signal(queue);
	}
}

static lt_status choose_cores(const char *op, const lt_stream_options *options, int node,
			      cpu_set_t *cores, bool *has_cores)
{
	cpu_set_t allowed;

	TRY(topology_load());
	*has_cores = topology_cpu_set(options->core_count ? ANY_NODE : node, cores);
	if (!options->core_count)
		return LT_OK;
	if (absent(op, "cores", options->cores))
		return failed();
	allowed = *cores;
	CPU_ZERO(cores);
	for (size_t i = 0; i < options->core_count; i++) {
		int core = options->cores[i];

		if (!*has_cores || core < 0 || core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed))
			return fail(LT_ERR_ARGUMENT,
				    "%s: core %d is not one that the process may use", op, core);
		CPU_SET(core, cores);
	}
	return LT_OK;
}

/* Under queues_lock. */
static struct queue *unused_queue(void)
{
	for (unsigned number = 1; number < MAX_QUEUES; number++) {
		struct queue *queue = queues[number];

		if (queue && queue->state == CLOSED)
			return queue;
		if (queue)
			continue;
		queue = aligned_alloc(alignof(struct queue), sizeof(*queue));
		if (queue)
			*queue = (struct queue){ .number = number, .awaited = UINT64_MAX };
		queues[number] = queue;
		return queue;
	}
	return NULL;
}

static int start_thread(struct queue *queue)
{
	sigset_t all_signals, caller_signals;
	int error;

	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &caller_signals);
	error = pthread_create(&queue->thread, NULL, run_queue, queue);
	pthread_sigmask(SIG_SETMASK, &caller_signals, NULL);
	return error;
}

lt_stream *lt_stream_new(const char *device, const lt_stream_options *options)
{
	const char *op = "stream_new";
	struct device *found = device_named(op, device);
	lt_stream_options known = { 0 };
	struct queue *queue;
	struct slot *slots;
	bool has_cores = false;
	cpu_set_t cores;
	int error = ENOMEM;

	if (!found || READ_OPTIONS(op, &known, options) ||
	    choose_cores(op, &known, found->node, &cores, &has_cores))
		return NULL;
	if (known.capacity > MAX_CAPACITY)
		return fail_null(LT_ERR_LIMIT, "%s: `capacity` is %zu, over the limit of %d", op,
				 known.capacity, MAX_CAPACITY);
	known.capacity = known.capacity ?: DEFAULT_CAPACITY;
	slots = calloc(known.capacity, sizeof(*slots));

	pthread_mutex_lock(&queues_lock);
	queue = slots ? unused_queue() : NULL;
	if (queue) {
		queue->stream = (lt_stream){ found, queue };
		queue->capacity = known.capacity;
		queue->slots = slots;
		queue->opened_at = queue->claimed;
		queue->has_cores = has_cores;
		queue->has_own_cores = known.core_count;
		queue->cores = cores;
		queue->completion_fd = -1;
		error = start_thread(queue);
		queue->state = error ? CLOSED : OPEN;
	}
	pthread_mutex_unlock(&queues_lock);
	if (!error)
		return &queue->stream;
	free(slots);
	if (!queue && queues[MAX_QUEUES - 1])
		return fail_null(LT_ERR_LIMIT, "%s: over the limit of %d streams", op,
				 MAX_QUEUES - 1);
	(void)fail_errno(error, "%s", op);
	return NULL;
}

void lt_stream_free(lt_stream *stream)
{
	struct queue *queue = stream ? stream->queue : NULL;
	const struct work end = { .op = "stream_free" };
	uint64_t tail;

	if (!queue)
		return;
	if (queue == own_queue) {
		record_error(LT_ERR_STATE, 0, "%s: a callback cannot free its own stream", end.op);
		return;
	}
	forget_current_stream(stream);
	if (queue->state != OPEN)
		return;
	/* Callbacks may add work, and any thread may hang one on a pending tensor. */
	do {
		tail = queue_tail(queue->number);
		fence_wait(end.op, tail, NO_DEADLINE);
		while (queue->holders)
			sched_yield();
	} while (tail != queue_tail(queue->number));
	queue_fill(queue_claim(end.op, queue), &end, &(struct waits){ 0 });
	pthread_join(queue->thread, NULL);
	failure_release(queue_take_failure(queue));
	if (queue->completion_fd >= 0)
		close(queue->completion_fd);
	free(queue->slots);
	queue->slots = NULL;
	queue->state = CLOSED;
}

int lt_stream_completion_fd(lt_stream *stream)
{
	const char *op = "stream_completion_fd";
	int none = -1, fd;

	if (ABSENT(op, stream))
		return -1;
	if (!stream->queue) {
		record_error(LT_ERR_STATE, 0, "%s: a default stream has none (use lt_stream_new)",
			     op);
		return -1;
	}
	if (check_open(op, stream->queue))
		return -1;
	if (stream->queue->completion_fd >= 0)
		return stream->queue->completion_fd;
	fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		(void)fail_errno(errno, "%s", op);
	else if (!atomic_compare_exchange_strong(&stream->queue->completion_fd, &none, fd))
		close(fd);
	else if (stream->queue->done > stream->queue->opened_at)
		queue_signal(stream->queue); /* for the work that ended before it existed */
	return stream->queue->completion_fd;
}

static void leave_queues_in_parent(void)
{
	queues_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	own_queue = NULL;
	for (unsigned number = 1; number < MAX_QUEUES && queues[number]; number++) {
		if (queues[number]->state != OPEN)
			continue;
		queues[number]->state = LEFT_IN_PARENT;
		forget_current_stream(&queues[number]->stream);
	}
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, leave_queues_in_parent);
}
