/* SPDX-License-Identifier: MIT */
/*
 * The thread of an asynchronous stream: starting it, what it runs, stopping it, and losing it in a
 * fork.
 */
#include <errno.h>
#include <libtensor/stream.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/error.h"
#include "core/options.h"
#include "core/recycle.h"
#include "core/thread.h"
#include "stream/open.h"
#include "stream/order.h"
#include "stream/queue.h"
#include "stream/stream.h"

#define DEFAULT_CAPACITY 256
#define MAX_CAPACITY 65536

static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * The item's storage is released before the item counts as done, so that a thread that waits for it
 * finds the deleters already run.
 */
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
		eventcount_advance(&queue->progressed);
	}
	if (signals)
		queue_signal(queue);
}

static void *queue_serve(void *argument)
{
	struct queue *queue = own_queue = argument;
	struct device *device = queue->stream.device;

	thread_exit_status = &queue->exit_status;
	pthread_setname_np(pthread_self(), "lt-stream");
	if (queue->has_cores)
		sched_setaffinity(0, sizeof(queue->cores), &queue->cores);
	if (queue->has_own_cores && device->backend->confine)
		device->backend->confine(&queue->cores);
	lt_use_stream(&device->default_stream);
	for (uint64_t serial = queue->done + 1;; serial++) {
		const struct slot *slot = &queue->slots[serial % queue->capacity];
		bool signals;

		for (uint32_t seen = eventcount_read(&queue->posted); slot->serial != serial;)
			seen = eventcount_wait(&queue->posted, seen);
		if (!slot->work.kind) {
			finish(queue, serial, false);
			return NULL;
		}
		run_slot(queue, slot);
		signals = slot->work.kind->signals;
		finish(queue, serial, signals);
		if (signals || queue->completion_fd < 0 || queue->claimed != serial)
			continue;
		if (device_memory_of(device))
			device_memory_of(device)->try_synchronize(device, OUR_WORK);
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
	if (check_length(op, "core_count", options->core_count) ||
	    invalid_arg(op, "cores", options->cores))
		return failed();
	allowed = *cores;
	CPU_ZERO(cores);
	for (size_t i = 0; i < options->core_count; i++) {
		int core = options->cores[i];

		if (!*has_cores || core < 0 || core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed))
			return fail_on("cores", LT_ERR_ARGUMENT, op,
				       "core %d is not one that the process may use", core);
		CPU_SET(core, cores);
	}
	return LT_OK;
}

/* The caller holds queues_lock. */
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
		return fail_null(LT_ERR_LIMIT, op, "`capacity` is %zu, over the limit of %d",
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
		queue->exit_status.is_abandoned = false;
		error = thread_start(&queue->thread, queue_serve, queue);
		queue->state = error ? CLOSED : OPEN;
	}
	pthread_mutex_unlock(&queues_lock);
	if (!error)
		return &queue->stream;
	free(slots);
	if (!queue && queues[MAX_QUEUES - 1])
		return fail_null(LT_ERR_LIMIT, op, "over the limit of %d streams", MAX_QUEUES - 1);
	(void)fail_errno_only(error, op);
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
		record_error(LT_ERR_STATE, 0, end.op, "a callback cannot free its own stream");
		return;
	}
	forget_current_stream(stream);
	if (queue->state != OPEN)
		return;
	/*
	 * The wait is repeated, because callbacks may add work, and any thread may attach a
	 * callback to a pending tensor.
	 */
	do {
		tail = queue_tail(queue->number);
		if (fence_wait(end.op, tail, NO_DEADLINE) == LT_ERR_INTERRUPTED)
			return;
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

	if (INVALID_ARG(op, stream))
		return -1;
	if (!stream->queue) {
		record_error(LT_ERR_STATE, 0, op,
			     "a default stream has no descriptor (use `lt_stream_new()`)");
		return -1;
	}
	if (queue_check_open(op, stream->queue))
		return -1;
	if (stream->queue->completion_fd >= 0)
		return stream->queue->completion_fd;
	fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (fd < 0)
		(void)fail_errno_only(errno, op);
	else if (!atomic_compare_exchange_strong(&stream->queue->completion_fd, &none, fd))
		close(fd);
	else if (stream->queue->done > stream->queue->opened_at)
		/* This signals the work that ended before the descriptor existed. */
		queue_signal(stream->queue);
	return stream->queue->completion_fd;
}

static void leave_queues_in_parent(void)
{
	queues_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	own_queue = NULL;
	thread_exit_status = NULL;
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
