/* SPDX-License-Identifier: MIT */
/* Ending a thread's waits early, as on Ctrl-C. See lt_set_interrupt_check(). */
#ifndef LT_STREAM_INTERRUPT_H
#define LT_STREAM_INTERRUPT_H

#include <libtensor/error.h>

/*
 * Returns the time at which a waiting thread must next wake: the deadline, or its next interrupt
 * check if that is sooner.
 */
int64_t interrupt_next_check(int64_t deadline_ns);

/* Calls the thread's interrupt check, if it has one, and fails if the check returns true. */
lt_status interrupt_check(const char *op);

bool thread_is_interruptible(void);

#endif
