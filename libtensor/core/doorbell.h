/* SPDX-License-Identifier: MIT */
/* How threads wait for each other: spin briefly, then sleep. */
#ifndef LT_CORE_DOORBELL_H
#define LT_CORE_DOORBELL_H

#include <stdatomic.h>
#include <stdint.h>

/* Any number of threads may ring or wait. It starts as zeros. */
struct doorbell {
	_Atomic uint32_t word;
};

/* Stands for the rings so far. */
uint32_t doorbell_count(struct doorbell *bell);

/* Makes no system call unless a waiter has gone to sleep. */
void doorbell_ring(struct doorbell *bell);

/* Returns the count once it differs from `seen`; the ringer's earlier writes are then visible. */
uint32_t doorbell_wait(struct doorbell *bell, uint32_t seen);

/* The same with a spin of its own length. At the deadline it returns `seen`. */
uint32_t doorbell_wait_until(struct doorbell *bell, uint32_t seen, int64_t spin_ns,
			     int64_t deadline_ns);

/* CLOCK_MONOTONIC. */
int64_t clock_ns(void);

#endif
