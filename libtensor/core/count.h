/* SPDX-License-Identifier: MIT */
/* Reference counts. */
#ifndef LT_CORE_COUNT_H
#define LT_CORE_COUNT_H

#include <stdatomic.h>
#include <stdbool.h>

static inline void count_up(atomic_long *references)
{
	atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/*
 * Returns true if that was the last reference. When the count is 1, no other thread can change it,
 * so the atomic write is skipped.
 */
static inline bool count_down(atomic_long *references)
{
	return atomic_load_explicit(references, memory_order_acquire) == 1 ||
	       atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
