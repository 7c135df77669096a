/* SPDX-License-Identifier: MIT */
/*
 * Room on the stack for a back end. The CPU's kernels keep their tiles there, and a GPU's driver
 * may run a compiler. Threads of servers and fibers often have less than either needs, so such a
 * call moves to a stack that the library keeps for the thread.
 */
#ifndef LT_CORE_STACK_H
#define LT_CORE_STACK_H

#include <libtensor/error.h>
#include <stdint.h>

/* The deepest chain of CPU kernels takes about two thirds of this. */
#define CPU_STACK_BYTES ((size_t)192 << 10)
#define GPU_STACK_BYTES ((size_t)1 << 20)

struct stack_bounds {
	uintptr_t low, high;
};

/*
 * The bounds of the stack that the thread is running on. They are 0 until the first
 * call_with_stack().
 */
extern _Thread_local struct stack_bounds thread_stack;

static inline bool stack_has_room(size_t bytes)
{
	uintptr_t here = (uintptr_t)__builtin_frame_address(0);

	return here >= thread_stack.low + bytes && here < thread_stack.high;
}

/* Calls the function with at least `bytes` of stack, which is at most GPU_STACK_BYTES. */
lt_status call_with_stack(const char *op, size_t bytes, lt_status (*function)(void *context),
			  void *context);

#endif
