/* SPDX-License-Identifier: MIT */
/* Each allocation and each system call may fail, on the host. */
#include "fault_sweep.h"
#include "system.h"

static void sweep_host(bool of_allocations)
{
	setenv("LT_NUM_THREADS", "2", 1);
	sweep(host_steps, of_allocations);
}

/* The other two programs start with the cpu device open. */
static void sweep_trace(bool of_allocations)
{
	assert_made(lt_default_stream("cpu"));
	setenv("LT_TRACE", "trace.json", 1);
	sweep(traced_steps, of_allocations);
}

CHILD_TEST(each_allocation_may_fail)
{
	sweep_host(true);
}

CHILD_TEST(each_allocation_of_a_trace_may_fail)
{
	sweep_trace(true);
}

/* A sanitizer does not survive the failure of its own system calls. */
#ifndef __SANITIZE_ADDRESS__
CHILD_TEST(each_system_call_may_fail)
{
	sweep_host(false);
}

CHILD_TEST(each_system_call_of_a_trace_may_fail)
{
	sweep_trace(false);
}
#endif
