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

TEST(each_allocation_may_fail)
{
	sweep_host(true);
}

TEST(each_allocation_of_a_trace_may_fail)
{
	sweep_trace(true);
}

/* A sanitizer does not survive the failure of its own system calls. */
#ifdef __SANITIZE_ADDRESS__
#define SYSTEM_CALL_CASES
#else
TEST(each_system_call_may_fail)
{
	sweep_host(false);
}

TEST(each_system_call_of_a_trace_may_fail)
{
	sweep_trace(false);
}

#define SYSTEM_CALL_CASES \
	CHILD_CASE(each_system_call_may_fail), CHILD_CASE(each_system_call_of_a_trace_may_fail)
#endif

RUN_TESTS(CHILD_CASE(each_allocation_may_fail), CHILD_CASE(each_allocation_of_a_trace_may_fail),
	  SYSTEM_CALL_CASES)
