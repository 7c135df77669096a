/* SPDX-License-Identifier: MIT */
/* An event count is one futex word. Its low bit is set while a thread sleeps on it. */
#include "core/eventcount.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ASLEEP 1u
#define ONE_EVENT 2u
#define NS_PER_SECOND INT64_C(1000000000)

/* A waiter spins this long, which covers the gaps between the commands of a training step. */
#define SPIN_NS 1000000
#define SPINS_PER_CLOCK_READING 64

/*
 * If the clock jumps by PREEMPTED_NS during a spin, another thread has needed that core. For the
 * next YIELDING_NS, all spinning threads then yield their cores to threads that have work.
 */
#define PREEMPTED_NS 500000
#define YIELDING_NS 20000000

static _Atomic int64_t yield_until;

int64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

uint32_t eventcount_read(struct eventcount *event)
{
	return atomic_load_explicit(&event->word, memory_order_acquire) & ~ASLEEP;
}

void eventcount_advance(struct eventcount *event)
{
	uint32_t word = atomic_load_explicit(&event->word, memory_order_relaxed);

	while (!atomic_compare_exchange_weak(&event->word, &word, (word & ~ASLEEP) + ONE_EVENT))
		;
	if (word & ASLEEP)
		syscall(SYS_futex, &event->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static bool advances_soon(struct eventcount *event, uint32_t seen)
{
	for (int i = 0; i < SPINS_PER_CLOCK_READING; i++) {
		if (eventcount_read(event) != seen)
			return true;
		relax();
	}
	return false;
}

static void spin(struct eventcount *event, uint32_t seen, int64_t spin_ns)
{
	int64_t start, now;
	bool has_advanced = advances_soon(event, seen);

	if (has_advanced)
		return;
	start = now = clock_ns();
	while (!has_advanced && now - start < spin_ns) {
		int64_t before = now;

		if (now < atomic_load_explicit(&yield_until, memory_order_relaxed))
			sched_yield();
		has_advanced = advances_soon(event, seen);
		now = clock_ns();
		if (now - before > PREEMPTED_NS)
			atomic_store_explicit(&yield_until, now + YIELDING_NS,
					      memory_order_relaxed);
	}
}

uint32_t eventcount_wait_until(struct eventcount *event, uint32_t seen, int64_t spin_ns,
			       int64_t deadline_ns)
{
	const struct timespec deadline = { deadline_ns / NS_PER_SECOND,
					   deadline_ns % NS_PER_SECOND };
	uint32_t count;

	spin(event, seen, spin_ns);
	while ((count = eventcount_read(event)) == seen && clock_ns() < deadline_ns) {
		/*
		 * If the count has advanced meanwhile, this fails, and the futex call returns at
		 * once.
		 */
		atomic_compare_exchange_strong(&event->word, &count, seen | ASLEEP);
		syscall(SYS_futex, &event->word, FUTEX_WAIT_BITSET_PRIVATE, seen | ASLEEP,
			deadline_ns == INT64_MAX ? NULL : &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
	}
	return count;
}

uint32_t eventcount_wait(struct eventcount *event, uint32_t seen)
{
	return eventcount_wait_until(event, seen, SPIN_NS, INT64_MAX);
}
