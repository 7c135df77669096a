/* SPDX-License-Identifier: MIT */
/* Ending a thread's waits early, as on Ctrl-C. */
#include "stream/interrupt.h"

#include <libtensor/stream.h>
#include <sched.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "core/util.h"
#include "stream/completion.h"
#include "stream/queue.h"

#define CHECK_INTERVAL_NS 50000000

/* Most waits for a GPU are shorter than this, and would be slowed by a turn through its watcher. */
#define GPU_POLL_NS 2000000

static _Thread_local lt_interrupt_check *thread_check;

lt_interrupt_check *lt_set_interrupt_check(lt_interrupt_check *check)
{
	lt_interrupt_check *previous = thread_check;

	thread_check = check;
	return previous;
}

int64_t interrupt_next_check(int64_t deadline_ns)
{
	return thread_check ? min64(deadline_ns, clock_ns() + CHECK_INTERVAL_NS) : deadline_ns;
}

lt_status interrupt_check(const char *op)
{
	if (thread_check && thread_check())
		return fail(LT_ERR_INTERRUPTED, op, "the wait was interrupted");
	return LT_OK;
}

lt_status interruptibly_await_gpu(const char *op, struct device *device)
{
	int64_t end_of_polling;

	if (!thread_check || !device_is_busy(device))
		return LT_OK;
	end_of_polling = clock_ns() + GPU_POLL_NS;
	while (device_is_busy(device)) {
		if (clock_ns() >= end_of_polling)
			return wait_through_watcher(op, device, NO_DEADLINE);
		sched_yield();
	}
	return LT_OK;
}
