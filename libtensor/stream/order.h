/* SPDX-License-Identifier: MIT */
/* Ordering work across streams by the storage that it reads and writes. */
#ifndef LT_STREAM_ORDER_H
#define LT_STREAM_ORDER_H

#include "stream/work.h"

/*
 * Runs the work item now on a default stream, or queues it on any other. If `fence` is not NULL, it
 * gets the fence of the item's end.
 */
lt_status work_submit(lt_stream *stream, const struct work *work, uint64_t *fence);

/*
 * A queue's thread calls this once the item's waits are over. Returns NULL, or a failure for the
 * caller to release.
 */
struct failure *work_run_queued(const struct work *work, const struct device *device);

/*
 * Waits until the host may read or write the storage, as `access` says. Fails if queued work has
 * left a failure on it.
 */
lt_status storage_await(const char *op, struct storage *storage, unsigned access);

lt_status report_failure(const char *op, const struct failure *failure);

/* A work item of this kind does nothing but wait, and pass on the failures of what it reads. */
extern const struct work_kind ordering_only;

#endif
