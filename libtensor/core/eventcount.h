/* SPDX-License-Identifier: MIT */
/* An event count lets threads wait for each other. A waiter spins briefly, and then sleeps. */
#ifndef LT_CORE_EVENTCOUNT_H
#define LT_CORE_EVENTCOUNT_H

#include <stdatomic.h>
#include <stdint.h>

/* Any number of threads may advance it or wait on it. Initialize it with zeros. */
struct eventcount {
	_Atomic uint32_t word;
};

/* Returns the present count, to be given to eventcount_wait() as `seen`. */
uint32_t eventcount_read(struct eventcount *event);

/* Wakes all the waiters. It makes no system call unless one of them has gone to sleep. */
void eventcount_advance(struct eventcount *event);

/*
 * Waits until the count differs from `seen`, and returns it. What the advancing thread wrote before
 * is then visible.
 */
uint32_t eventcount_wait(struct eventcount *event, uint32_t seen);

/* Like eventcount_wait(), but it spins for `spin_ns`, and returns `seen` at the deadline. */
uint32_t eventcount_wait_until(struct eventcount *event, uint32_t seen, int64_t spin_ns,
			       int64_t deadline_ns);

/* Returns the time on CLOCK_MONOTONIC, in nanoseconds. */
int64_t clock_ns(void);

#endif
