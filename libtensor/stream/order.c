/* SPDX-License-Identifier: MIT */
/* Ordering work across streams by what it reads and writes, and passing failures on. */
#include "stream/order.h"

#include "core/error.h"
#include "core/scope_stack.h"
#include "core/util.h"
#include "stream/mirror.h"
#include "stream/notes.h"
#include "stream/queue.h"
#include "stream/recorder.h"

#define OVERFLOW_BITS 64

/*
 * Collects the fences that a work item must wait for. If there is no list, or the list is full, the
 * calling thread waits at once. It also does so for work that a fork left in the parent, which
 * gives it the error.
 */
struct waiter {
	const char *op;
	unsigned queue;
	struct waits *waits;
};

const struct work_kind ordering_only = { 0 };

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
	struct stream_notes *notes = stream_notes(storage);
	uint64_t overflow;

	if (!notes->is_tracked)
		return LT_OK;
	TRY(wait_for(waiter, notes->write));
	if (!(access & WRITES))
		return LT_OK;
	for (size_t i = 0; i < ARRAY_SIZE(notes->reads); i++)
		TRY(wait_for(waiter, notes->reads[i]));
	overflow = notes->overflow_readers;
	for (unsigned number = 1; overflow && number < MAX_QUEUES; number++)
		if (overflow >> number % OVERFLOW_BITS & 1)
			TRY(wait_for(waiter, queue_tail(number)));
	notes->overflow_readers = 0;
	return LT_OK;
}

static void note_read(struct stream_notes *notes, uint64_t fence)
{
	for (size_t i = 0; i < ARRAY_SIZE(notes->reads); i++) {
		uint64_t old = notes->reads[i];

		while (fence_queue(old) == fence_queue(fence) || fence_is_done(old))
			if ((fence_queue(old) == fence_queue(fence) && old >= fence) ||
			    atomic_compare_exchange_weak(&notes->reads[i], &old, fence))
				return;
	}
	notes->overflow_readers |= UINT64_C(1) << fence_queue(fence) % OVERFLOW_BITS;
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
		struct failure *failure = use->access & READS ? use->storage->failure : NULL;

		if (failure && !work->kind->survives_failure)
			return failure;
	}
	return NULL;
}

static void set_failure(struct storage *storage, struct failure *failure)
{
	failure_release(atomic_exchange(&storage->failure, failure_retain(failure)));
}

static lt_status run(const struct work *work, const struct device *device)
{
	FOR_EACH_USE(use, work)
		if (!work->kind->survives_failure)
			TRY(mirror_before_use(work->op, use->storage));
	if (work->kind != &ordering_only)
		TRY(work->kind->run(work, device));
	FOR_EACH_USE(use, work) {
		if (use->access & WRITES)
			TRY(mirror_after_write(work->op, use->storage));
		if (use->access & OVERWRITES && use->storage->failure)
			set_failure(use->storage, NULL);
	}
	return LT_OK;
}

struct failure *work_run_queued(const struct work *work, const struct device *device)
{
	struct failure *failure = failure_retain(failed_input(work));

	if (!failure && run(work, device))
		failure = failure_of_last_error();
	FOR_EACH_USE(use, work)
		if (failure && use->access & WRITES &&
		    !stream_notes(use->storage)->ignores_failures)
			set_failure(use->storage, failure);
	return failure;
}

/*
 * Another library uses shared memory without calling us, so its use cannot be ordered after queued
 * work. The caller must then wait for the work itself.
 */
static bool conflicts_with_foreign_use(const struct work *work)
{
	FOR_EACH_USE(use, work)
		if (storage_may_change_unseen(use->storage) ||
		    (use->access & WRITES && use->storage->foreign_readers))
			return true;
	return false;
}

/*
 * The fences to wait for are found before the item takes its place in the queue. So it waits only
 * for older work, and no cycle can form.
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
		struct stream_notes *notes = stream_notes(use->storage);

		if (use->access & WRITES)
			notes->write = end;
		else
			note_read(notes, end);
		if (!notes->is_tracked)
			notes->is_tracked = true;
	}
	if (fence)
		*fence = end;
	/*
	 * This comes last: as soon as the item can run, a callback may release everything that it
	 * uses.
	 */
	queue_fill(end, work, &waits);
	return must_finish ? fence_wait(waiter.op, end, NO_DEADLINE) : LT_OK;
}

lt_status storage_await(const char *op, struct storage *storage, unsigned access)
{
	if (!storage->device)
		return LT_OK;
	TRY(check_outside_capture(op, storage));
	TRY(wait_for_use(&(struct waiter){ op }, storage, access));
	return storage->failure ? report_failure(op, storage->failure) : LT_OK;
}
