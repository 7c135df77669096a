/* SPDX-License-Identifier: MIT */
/* Ending a thread's waits early, as on Ctrl-C. See lt_set_interrupt_check(). */
#ifndef LT_STREAM_INTERRUPT_H
#define LT_STREAM_INTERRUPT_H

#include <libtensor/error.h>

/* Returns when a wait that sleeps from now on must wake: at `deadline_ns`, or for the next check.
 */
int64_t interrupt_next_check(int64_t deadline_ns);

/* Calls the thread's check, if it has one, and fails if that says so. */
lt_status interrupt_check(const char *op);

bool thread_is_interruptible(void);

#endif
