/* SPDX-License-Identifier: MIT */
/* Ending a thread's waits early, as on Ctrl-C. */
#include "stream/interrupt.h"

#include <libtensor/stream.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "core/util.h"

#define CHECK_INTERVAL_NS 50000000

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

bool thread_is_interruptible(void)
{
	return thread_check;
}
