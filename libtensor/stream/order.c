/* SPDX-License-Identifier: MIT */
/* Ordering work across streams by what it reads and writes, and passing failures on. */
#include "stream/work.h"

#include "core/error.h"
#include "core/util.h"
#include "stream/mirror.h"
#include "stream/queue.h"
#include "stream/recorder.h"

#define CROWD_BITS 64

/*
 * Where a work's waits go. Without a list, or when that is full, the caller waits now; and so it
 * learns of work that a fork left behind.
 */
struct waiter {
	const char *op;
	unsigned queue;
	struct waits *waits;
};

static lt_status wait_for(const struct waiter *waiter, uint64_t fence)
{
	struct waits *waits = waiter->waits;

	if (fence_queue(fence) == waiter->queue || fence_is_done(fence) ||
	    (!waits && fence_is_running_here(fence)))
		return LT_OK;
	for (int i = 0; waits && i < waits->count; i++) {
		if (fence_queue(waits->fences[i]) != fence_queue(fence))
			continue;
		waits->fences[i] = fence > waits->fences[i] ? fence : waits->fences[i];
		return LT_OK;
	}
	if (!waits || waits->count == ARRAY_SIZE(waits->fences) || !fence_stream(fence))
		return fence_wait(waiter->op, fence, NO_DEADLINE);
	waits->fences[waits->count++] = fence;
	return LT_OK;
}

static lt_status wait_for_use(const struct waiter *waiter, struct storage *storage, unsigned access)
{
	struct order *order = &storage->order;
	uint64_t crowd;

	if (!order->is_tracked)
		return LT_OK;
	TRY(wait_for(waiter, order->write));
	if (!(access & WRITES))
		return LT_OK;
	for (size_t i = 0; i < ARRAY_SIZE(order->reads); i++)
		TRY(wait_for(waiter, order->reads[i]));
	crowd = order->crowd;
	for (unsigned number = 1; crowd && number < MAX_QUEUES; number++)
		if (crowd >> number % CROWD_BITS & 1)
			TRY(wait_for(waiter, queue_tail(number)));
	order->crowd = 0;
	return LT_OK;
}

static void note_read(struct order *order, uint64_t fence)
{
	for (size_t i = 0; i < ARRAY_SIZE(order->reads); i++) {
		uint64_t old = order->reads[i];

		while (fence_queue(old) == fence_queue(fence) || fence_is_done(old))
			if ((fence_queue(old) == fence_queue(fence) && old >= fence) ||
			    atomic_compare_exchange_weak(&order->reads[i], &old, fence))
				return;
	}
	order->crowd |= UINT64_C(1) << fence_queue(fence) % CROWD_BITS;
}

lt_status report_failure(const char *op, const struct failure *failure)
{
	lt_error error = failure->error;

	error.reported_by = outermost_op() ?: op;
	record_kept_error(&error);
	return error.status;
}

static struct failure *failed_input(const struct work *work)
{
	FOR_EACH_USE(use, work) {
		struct failure *failure = use->access & READS ? use->storage->order.failure : NULL;

		if (failure && !work->kind->survives_failure)
			return failure;
	}
	return NULL;
}

static void mark(struct storage *storage, struct failure *failure)
{
	failure_release(atomic_exchange(&storage->order.failure, failure_retain(failure)));
}

static lt_status run(const struct work *work, const struct device *device)
{
	FOR_EACH_USE(use, work)
		if (!work->kind->survives_failure)
			TRY(mirror_before_use(work->op, use->storage));
	TRY(work->kind->run(work, device));
	FOR_EACH_USE(use, work) {
		if (use->access & WRITES)
			TRY(mirror_after_write(work->op, use->storage));
		if (use->access & OVERWRITES && use->storage->order.failure)
			mark(use->storage, NULL);
	}
	return LT_OK;
}

struct failure *work_run_queued(const struct work *work, const struct device *device)
{
	struct failure *failure = failure_retain(failed_input(work));

	if (!failure && run(work, device))
		failure = failure_of_last_error();
	FOR_EACH_USE(use, work)
		if (failure && use->access & WRITES && !use->storage->order.takes_no_marks)
			mark(use->storage, failure);
	return failure;
}

/* Another library uses its memory without a call, so nothing could order that after the work. */
static bool conflicts_with_foreign_use(const struct work *work)
{
	FOR_EACH_USE(use, work)
		if (storage_may_change_unseen(use->storage) ||
		    (use->access & WRITES && use->storage->foreign_readers))
			return true;
	return false;
}

/* The waits are found before the work has a place, so they are for older work, and form no cycle.
 */
lt_status work_submit(lt_stream *stream, const struct work *work, uint64_t *fence)
{
	struct waits waits = { 0 };
	const struct waiter waiter = { work->op, queue_number(stream),
				       stream->queue ? &waits : NULL };
	uint64_t end = 0;
	bool must_finish;

	TRY(wait_for(&waiter, work->after));
	FOR_EACH_USE(use, work)
		TRY(wait_for_use(&waiter, use->storage, use->access));
	if (fence)
		*fence = 0;
	if (!stream->queue)
		return failed_input(work) ? report_failure(work->op, failed_input(work)) :
					    run(work, stream->device);

	must_finish = conflicts_with_foreign_use(work) && stream != running_stream();
	end = queue_claim(work->op, stream->queue);
	if (!end)
		return failed();
	FOR_EACH_USE(use, work) {
		struct order *order = &use->storage->order;

		if (use->access & WRITES)
			order->write = end;
		else
			note_read(order, end);
		if (!order->is_tracked)
			order->is_tracked = true;
	}
	if (fence)
		*fence = end;
	/* This comes last: once it can run, a callback may release all that the work uses. */
	queue_fill(end, work, &waits);
	return must_finish ? fence_wait(waiter.op, end, NO_DEADLINE) : LT_OK;
}

lt_status storage_await(const char *op, struct storage *storage, unsigned access)
{
	if (!storage->device)
		return LT_OK;
	TRY(check_outside_capture(op, storage));
	TRY(wait_for_use(&(struct waiter){ op }, storage, access));
	return storage->order.failure ? report_failure(op, storage->order.failure) : LT_OK;
}
