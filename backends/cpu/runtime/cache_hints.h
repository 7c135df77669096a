/* SPDX-License-Identifier: MIT */
/* Streaming stores and prefetches, for operands that are too large for the caches. */
#ifndef LT_BACKENDS_CPU_RUNTIME_CACHE_HINTS_H
#define LT_BACKENDS_CPU_RUNTIME_CACHE_HINTS_H

#include "command/program.h"
#include "core/util.h"
#include "core/view.h"
#include "memory/topology.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#define CAN_STREAM true
#else
#define CAN_STREAM false
#endif

/* An operand this large outgrows any cache, since a cache of twice the size serves many cores. */
#define MAX_CACHED_BYTES (32 * MiB)

/* Tells a kernel how to treat the caches while it computes. */
struct cache_hints {
	/*
	 * The kernel uses streaming stores, which bypass the caches and do not read the old data.
	 */
	bool streams;
	int prefetch_count;
	struct prefetch {
		const char *data;
		int bytes_per_line; /* how far to advance for each cache line of output */
	} prefetches[MAX_INPUTS];
};

static inline int64_t half_cache_bytes(void)
{
	return max64(MiB, min64(topology_caches()->l3 / 2, MAX_CACHED_BYTES));
}

/* Returns true if this view and another of its size would not fit in the last-level cache. */
static inline bool outgrows_cache(const struct view *view)
{
	return view_bytes(view) >= MiB && (int64_t)view_bytes(view) >= half_cache_bytes();
}

/* Until a thread calls this, other threads may see its later stores before its streaming stores. */
static inline void finish_streaming(void)
{
#ifdef __x86_64__
	_mm_sfence();
#endif
}

#endif
