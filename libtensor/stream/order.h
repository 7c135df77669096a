/* SPDX-License-Identifier: MIT */
/* Ordering work across streams by the storage that it reads and writes. */
#ifndef LT_STREAM_ORDER_H
#define LT_STREAM_ORDER_H

#include "stream/work.h"

/* Runs it now on a default stream, and queues it on another; `fence`, if given, is then its end. */
lt_status work_submit(lt_stream *stream, const struct work *work, uint64_t *fence);

/* For a queue's thread, once the waits are over. Returns its failure, for the caller to release. */
struct failure *work_run_queued(const struct work *work, const struct device *device);

/* Waits until the host may read the storage, or write it; then reports a mark. */
lt_status storage_await(const char *op, struct storage *storage, unsigned access);

lt_status report_failure(const char *op, const struct failure *failure);

#endif
