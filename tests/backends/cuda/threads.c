/* SPDX-License-Identifier: MIT */
/* A block's threads as coroutines, which take turns from barrier to barrier. */
#include <ucontext.h>

#include "stand_in.h"

#define MOST_THREADS 1024
#define STACK_BYTES (64 << 10)

/* The compiler's own jumps save no signal mask, and no sanitizer takes them for an exit. */
typedef void *resumption[5];

static struct thread {
	resumption resume;
	bool exists, is_done;
	_Alignas(16) char stack[STACK_BYTES];
} threads[MOST_THREADS];

static resumption scheduler, abandon;
static void (*running)(const void *);
static const void *running_arguments;
static CUresult fault;

unsigned thread_index, block_index;

__attribute__((noinline, noreturn)) static void jump(resumption to)
{
	__builtin_longjmp(to, 1);
}

__attribute__((noinline)) static void swap(resumption from, resumption to)
{
	if (!__builtin_setjmp(from))
		jump(to);
}

void synchronize_threads(void)
{
	swap(threads[thread_index].resume, scheduler);
}

void *access_memory(CUdeviceptr address, size_t bytes)
{
	void *data = reach(address, bytes);

	if (data && !(address & (bytes - 1)))
		return data;
	fault = data ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS;
	jump(abandon);
}

static void thread_main(void)
{
	for (;;) {
		running(running_arguments);
		threads[thread_index].is_done = true;
		synchronize_threads();
	}
}

__attribute__((noinline)) static void start_thread(struct thread *thread)
{
	ucontext_t start;

	getcontext(&start);
	start.uc_stack = (stack_t){ .ss_sp = thread->stack, .ss_size = STACK_BYTES };
	start.uc_link = NULL;
	makecontext(&start, thread_main, 0);
	thread->exists = true;
	if (!__builtin_setjmp(scheduler))
		setcontext(&start);
}

/* Odd blocks run their threads backwards, so that a missing barrier shows either way. */
static CUresult run_block(unsigned count, bool has_barriers)
{
	unsigned done;

	do {
		done = 0;
		for (unsigned i = 0; i < count; i++) {
			struct thread *thread;

			thread_index = block_index % 2 ? count - 1 - i : i;
			thread = &threads[thread_index];
			thread->is_done = !has_barriers;
			if (!has_barriers)
				running(running_arguments);
			else if (thread->exists)
				swap(scheduler, thread->resume);
			else
				start_thread(thread);
			done += thread->is_done;
		}
	} while (!done);
	return done == count ? 0 : CUDA_ERROR_LAUNCH_FAILED;
}

CUresult run_blocks(void (*kernel)(const void *), const void *arguments, unsigned blocks,
		    unsigned count, bool has_barriers)
{
	running = kernel;
	running_arguments = arguments;
	fault = 0;
	if (!__builtin_setjmp(abandon))
		for (block_index = blocks; !fault && block_index--;)
			fault = run_block(count, has_barriers);
	for (unsigned i = 0; fault && i < count; i++)
		threads[i].exists = false;
	return fault;
}
