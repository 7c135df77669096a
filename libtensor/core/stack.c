/* SPDX-License-Identifier: MIT */
/*
 * Running a call on a stack that the library allocates, when the thread's own has too little room.
 */
#include "core/stack.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "core/error.h"
#include "core/thread_exit.h"

#define SPARE_BYTES (2 * GPU_STACK_BYTES)
#define GUARD_BYTES ((size_t)64 << 10) /* This is a multiple of every page size. */

struct call {
	lt_status (*function)(void *context);
	void *context;
	lt_status status;
};

_Thread_local struct stack_bounds thread_stack;

/* This is the mapping of the spare stack, which begins with GUARD_BYTES that cannot be touched. */
static _Thread_local char *spare;
static _Thread_local struct call *current_call;
static _Thread_local struct exit_hook at_exit;

/* If the bounds cannot be found, they are left empty, and so every call uses the spare stack. */
static void find_thread_stack(void)
{
	pthread_attr_t attributes;
	size_t bytes;
	void *low;

	thread_stack = (struct stack_bounds){ 1, 1 };
	if (pthread_getattr_np(pthread_self(), &attributes))
		return;
	if (!pthread_attr_getstack(&attributes, &low, &bytes))
		thread_stack = (struct stack_bounds){ (uintptr_t)low, (uintptr_t)low + bytes };
	pthread_attr_destroy(&attributes);
}

static void free_spare(void)
{
	if (spare)
		munmap(spare, GUARD_BYTES + SPARE_BYTES);
	spare = NULL;
}

static lt_status map_spare(const char *op)
{
	char *mapping = mmap(NULL, GUARD_BYTES + SPARE_BYTES, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

	spare = mapping == MAP_FAILED ? NULL : mapping;
	if (spare && !mprotect(spare + GUARD_BYTES, SPARE_BYTES, PROT_READ | PROT_WRITE) &&
	    (at_exit.run || arm_exit_hook(&at_exit, free_spare)))
		return LT_OK;
	free_spare();
	return fail(LT_ERR_MEMORY, op, "out of memory for a larger stack");
}

static void run_current_call(void)
{
	current_call->status = current_call->function(current_call->context);
}

static lt_status call_on_spare(const char *op, struct call *call)
{
	const struct stack_bounds own = thread_stack;
	ucontext_t caller, callee;
	bool failed_to_switch;

	if (getcontext(&callee))
		return fail_errno_only(errno, op);
	callee.uc_stack = (stack_t){ .ss_sp = spare + GUARD_BYTES, .ss_size = SPARE_BYTES };
	callee.uc_link = &caller;
	makecontext(&callee, run_current_call, 0);
	thread_stack.low = (uintptr_t)callee.uc_stack.ss_sp;
	thread_stack.high = thread_stack.low + SPARE_BYTES;
	current_call = call;
	failed_to_switch = swapcontext(&caller, &callee);
	current_call = NULL;
	thread_stack = own;
	return failed_to_switch ? fail_errno_only(errno, op) : call->status;
}

lt_status call_with_stack(const char *op, size_t bytes, lt_status (*function)(void *context),
			  void *context)
{
	if (!thread_stack.high)
		find_thread_stack();
	/* If an error handler calls the library, the thread may be on the spare stack already. */
	if (stack_has_room(bytes) || current_call)
		return function(context);
	if (!spare)
		TRY(map_spare(op));
	return call_on_spare(op, &(struct call){ function, context });
}
