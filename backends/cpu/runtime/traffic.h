/* SPDX-License-Identifier: MIT */
/* Moving operands that are too large for the caches. */
#ifndef LT_BACKENDS_CPU_RUNTIME_TRAFFIC_H
#define LT_BACKENDS_CPU_RUNTIME_TRAFFIC_H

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

/* A cache that is larger than twice this is shared with many other cores. */
#define MOST_CACHED (32 * MiB)

/* What a kernel does with memory while it computes. */
struct traffic {
	bool streams; /* its stores pass the caches by, which saves reading what they replace */
	int fetch_count;
	struct fetch {
		const char *data;
		int pace; /* the bytes to fetch for each cache line that it writes */
	} fetches[MAX_INPUTS];
};

/* Whether a view and another like it would push each other out of the last cache. */
static inline bool outgrows_cache(const struct view *view)
{
	int64_t bytes = view_numel(view) * dtypes[view->dtype].size;

	return bytes >= (int64_t)MiB && bytes >= min64(topology_caches()->l3 / 2, MOST_CACHED);
}

/* Until this, other threads may see a thread's later stores before its streamed ones. */
static inline void finish_streaming(void)
{
#ifdef __x86_64__
	_mm_sfence();
#endif
}

#endif
