/* SPDX-License-Identifier: MIT */
/* How threads wait for each other: spin briefly, then sleep. */
#ifndef LT_CORE_EVENTCOUNT_H
#define LT_CORE_EVENTCOUNT_H

#include <stdatomic.h>
#include <stdint.h>

/* Any number of threads may ring or wait. It starts as zeros. */
struct eventcount {
	_Atomic uint32_t word;
};

/* Stands for the rings so far. */
uint32_t eventcount_read(struct eventcount *event);

/* Makes no system call unless a waiter has gone to sleep. */
void eventcount_advance(struct eventcount *event);

/* Returns the count once it differs from `seen`; the ringer's earlier writes are then visible. */
uint32_t eventcount_wait(struct eventcount *event, uint32_t seen);

/* The same with a spin of its own length. At the deadline it returns `seen`. */
uint32_t eventcount_wait_until(struct eventcount *event, uint32_t seen, int64_t spin_ns,
			       int64_t deadline_ns);

/* CLOCK_MONOTONIC. */
int64_t clock_ns(void);

#endif
