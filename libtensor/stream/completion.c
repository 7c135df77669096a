/* SPDX-License-Identifier: MIT */
/* Learning that work is done: events, waits and callbacks. */
#include "stream/completion.h"

#include <libtensor/access.h>
#include <libtensor/stream.h>
#include <sched.h>
#include <string.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "core/tensor.h"
#include "stream/interrupt.h"
#include "stream/notes.h"
#include "stream/order.h"
#include "stream/queue.h"
#include "stream/recorder.h"
#include "stream/stream.h"

/*
 * Most waits for a GPU are shorter than this. They poll, since a round trip through the watcher
 * thread would slow them.
 */
#define GPU_POLL_NS 2000000

struct callback {
	lt_callback *function;
	void *context;
};

static int64_t deadline_after(int timeout_ms)
{
	return timeout_ms < 0 ? NO_DEADLINE : clock_ns() + timeout_ms * INT64_C(1000000);
}

/*
 * Returns the stream whose thread waits for the GPU. Other streams' threads only hand work to the
 * GPU, and never learn when it ends.
 */
static lt_stream *watcher_of(struct device *device)
{
	lt_stream *watcher = device->watcher, *others = NULL;

	if (watcher)
		return watcher;
	watcher = lt_stream_new(device->name, NULL);
	if (!watcher || atomic_compare_exchange_strong(&device->watcher, &others, watcher))
		return watcher;
	lt_stream_free(watcher);
	return others;
}

/*
 * Returns the stream that can wait for the work of `stream` without blocking the caller. For a busy
 * GPU's default stream, that is the watcher.
 */
static lt_stream *waiter_for(lt_stream *stream)
{
	return !stream->queue && device_is_busy(stream->device) ? watcher_of(stream->device) :
								  stream;
}

static lt_status reach_marker(const struct work *work, const struct device *device)
{
	return device_synchronize(work->op, device);
}

static lt_status add_marker(const char *op, lt_stream *stream, uint64_t *fence)
{
	static const struct work_kind marker = { reach_marker, .signals = true };

	return stream ? work_submit(stream, &(struct work){ &marker, op }, fence) : failed();
}

lt_status lt_event_record(lt_stream *stream, lt_event *event)
{
	const char *op = "event_record";

	if (INVALID_ARG(op, stream) || INVALID_ARG(op, event) || check_outside_capture(op, NULL))
		return failed();
	*event = (lt_event){ 0 };
	return add_marker(op, waiter_for(stream), &event->opaque[0]);
}

bool lt_event_is_done(lt_event event)
{
	return fence_is_done(event.opaque[0]);
}

lt_status lt_event_wait(lt_event event, int timeout_ms)
{
	return fence_wait("event_wait", event.opaque[0], deadline_after(timeout_ms));
}

lt_status lt_stream_wait_event(lt_stream *stream, lt_event event)
{
	const char *op = "stream_wait_event";

	if (INVALID_ARG(op, stream) || check_outside_capture(op, NULL))
		return failed();
	return work_submit(stream, &(struct work){ &ordering_only, op, .after = event.opaque[0] },
			   NULL);
}

/*
 * A marker also ends when its device fails, which leaves the device idle. So an idle device is
 * asked for its error, and that does not block.
 */
static lt_status check_unless_busy(const char *op, const struct device *device)
{
	return device_is_busy(device) ? LT_OK : device_synchronize(op, device);
}

static lt_status wait_through_watcher(const char *op, struct device *device, int64_t deadline)
{
	uint64_t fence = 0;

	TRY(add_marker(op, watcher_of(device), &fence));
	TRY(fence_wait(op, fence, deadline));
	return check_unless_busy(op, device);
}

lt_status interruptibly_await_gpu(const char *op, struct device *device)
{
	int64_t end_of_polling;

	if (!thread_is_interruptible() || !device_is_busy(device))
		return LT_OK;
	end_of_polling = clock_ns() + GPU_POLL_NS;
	while (device_is_busy(device)) {
		if (clock_ns() >= end_of_polling)
			return wait_through_watcher(op, device, NO_DEADLINE);
		sched_yield();
	}
	return LT_OK;
}

/* Waits for the fence, and then for all that the device has been handed. */
static lt_status wait_for_device(const char *op, struct device *device, uint64_t fence,
				 int64_t deadline)
{
	TRY(fence_wait(op, fence, deadline));
	if (deadline != NO_DEADLINE && device_is_busy(device))
		return wait_through_watcher(op, device, deadline);
	TRY(interruptibly_await_gpu(op, device));
	return device_synchronize(op, device);
}

static lt_status synchronize_stream(const char *op, lt_stream *stream, int64_t deadline)
{
	struct failure *failure;
	lt_status status;

	if (INVALID_ARG(op, stream) || check_outside_capture(op, NULL))
		return failed();
	TRY(wait_for_device(op, stream->device, queue_tail(queue_number(stream)), deadline));
	failure = stream->queue ? queue_take_failure(stream->queue) : NULL;
	status = failure ? report_failure(op, failure) : LT_OK;
	failure_release(failure);
	return status;
}

lt_status lt_stream_synchronize(lt_stream *stream)
{
	return synchronize_stream("stream_synchronize", stream, NO_DEADLINE);
}

lt_status lt_stream_synchronize_for(lt_stream *stream, int timeout_ms)
{
	return synchronize_stream("stream_synchronize_for", stream, deadline_after(timeout_ms));
}

static lt_status synchronize(const char *op, const lt_tensor *x, int64_t deadline)
{
	struct storage *storage;

	if (INVALID_HANDLE(op, x))
		return failed();
	storage = x->view->storage;
	if (!storage->device)
		return LT_OK;
	TRY(check_outside_capture(op, storage));
	TRY(wait_for_device(op, storage->device, stream_notes(storage)->write, deadline));
	return storage_await(op, storage, READS);
}

lt_status lt_synchronize(const lt_tensor *x)
{
	return synchronize("synchronize", x, NO_DEADLINE);
}

lt_status lt_synchronize_for(const lt_tensor *x, int timeout_ms)
{
	return synchronize("synchronize_for", x, deadline_after(timeout_ms));
}

/*
 * A GPU may never become idle, and the tensor must still become ready. So the first query queues a
 * marker behind the work so far, and later queries look at that marker.
 */
static lt_progress progress_on_device(const char *op, struct storage *storage)
{
	struct stream_notes *notes = stream_notes(storage);
	uint64_t fence = 0, version = storage->version + 1;

	if (!device_is_busy(storage->device))
		return device_synchronize(op, storage->device) ? LT_FAILED : LT_READY;
	if (notes->marker_version != version) {
		if (add_marker(op, watcher_of(storage->device), &fence))
			return LT_FAILED;
		notes->marker = fence;
		notes->marker_version = version;
	}
	if (!fence_is_done(notes->marker))
		return LT_PENDING;
	return check_unless_busy(op, storage->device) ? LT_FAILED : LT_READY;
}

bool lt_involves_stream(const lt_tensor *x)
{
	if (INVALID_HANDLE("involves_stream", x))
		return false;
	return queued_stream_for(NULL) || stream_notes(x->view->storage)->is_tracked;
}

lt_progress lt_progress_of(const lt_tensor *x)
{
	const char *op = "progress_of";
	struct storage *storage;

	if (INVALID_HANDLE(op, x) || check_outside_capture(op, x->view->storage))
		return LT_FAILED;
	storage = x->view->storage;
	if (!fence_is_done(stream_notes(storage)->write))
		return LT_PENDING;
	return storage->failure ? LT_FAILED : progress_on_device(op, storage);
}

static lt_status run_callback(const struct work *work, const struct device *device)
{
	const struct callback *call = work->subject;
	struct failure *failure =
		work->own.count ? failure_retain(work->own.first->storage->failure) : NULL;

	if (!failure && device_synchronize(work->op, device))
		failure = failure_of_last_error();
	call->function(failure ? failure->error.status : LT_OK,
		       failure ? failure->error.message : "", call->context);
	failure_release(failure);
	return LT_OK;
}

static const void *keep_callback(const void *subject, void *room)
{
	return memcpy(room, subject, sizeof(struct callback));
}

static const struct work_kind callback_kind = { run_callback, keep_callback,
						.survives_failure = true };

lt_status lt_stream_on_complete(lt_stream *stream, lt_callback *callback, void *context)
{
	const char *op = "stream_on_complete";

	if (INVALID_ARG(op, stream) || invalid_arg(op, "callback", (void *)callback) ||
	    check_outside_capture(op, NULL))
		return failed();
	stream = waiter_for(stream);
	return stream ? work_submit(stream,
				    &(struct work){ &callback_kind, op,
						    &(struct callback){ callback, context } },
				    NULL) :
			failed();
}

lt_status lt_on_complete(const lt_tensor *x, lt_callback *callback, void *context)
{
	const char *op = "on_complete";
	struct use use = { .access = READS };
	const struct work work = {
		&callback_kind, op, &(struct callback){ callback, context }, { &use, 1 }
	};
	lt_stream *held, *stream;
	lt_status status;

	if (INVALID_HANDLE(op, x) || invalid_arg(op, "callback", (void *)callback) ||
	    check_outside_capture(op, x->view->storage))
		return failed();
	use.storage = x->view->storage;
	held = stream_hold(stream_notes(use.storage)->write);
	if (!held && !device_is_busy(use.storage->device)) {
		TRY(fence_wait(op, stream_notes(use.storage)->write, NO_DEADLINE));
		return run_callback(&work, use.storage->device);
	}
	/*
	 * On a GPU the callback runs on the watcher. On the writing stream, its wait for the GPU
	 * would hold up the work behind it.
	 */
	stream = device_memory_of(use.storage->device) ? watcher_of(use.storage->device) : held;
	status = stream ? work_submit(stream, &work, NULL) : failed();
	stream_unhold(held);
	return status;
}

static lt_status clear_failure(const struct work *work, const struct device *device)
{
	failure_release(atomic_exchange(&work->own.first->storage->failure, NULL));
	return LT_OK;
}

lt_status lt_clear_failure(lt_tensor *x)
{
	static const struct work_kind kind = { clear_failure };
	const char *op = "clear_failure";
	struct use use = { .access = WRITES };

	if (INVALID_HANDLE(op, x) || check_outside_capture(op, x->view->storage))
		return failed();
	use.storage = x->view->storage;
	return use.storage->device ?
		       work_submit(&use.storage->device->default_stream,
				   &(struct work){ &kind, op, NULL, { &use, 1 } }, NULL) :
		       LT_OK;
}
