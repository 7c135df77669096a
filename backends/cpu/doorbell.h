/* SPDX-License-Identifier: MIT */
/* How a team's threads wait for each other: spin briefly, then sleep. */
#ifndef LT_BACKENDS_CPU_DOORBELL_H
#define LT_BACKENDS_CPU_DOORBELL_H

#include <stdatomic.h>
#include <stdint.h>

/* One thread rings at a time; any number may wait. It starts as zeros. */
struct doorbell {
	_Atomic uint32_t word;
};

/* Stands for the rings so far. */
uint32_t doorbell_count(struct doorbell *bell);

/* Makes no system call unless a waiter has gone to sleep. */
void doorbell_ring(struct doorbell *bell);

/* Returns the count once it differs from `seen`; the ringer's earlier writes are then visible. */
uint32_t doorbell_wait(struct doorbell *bell, uint32_t seen);

#endif
