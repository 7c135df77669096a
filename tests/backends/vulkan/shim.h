/* SPDX-License-Identifier: MIT */
/* What a test can tell the shim, and learn from it. */
#ifndef LT_TESTS_VULKAN_SHIM_H
#define LT_TESTS_VULKAN_SHIM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <vulkan/vulkan_core.h>

#define SHIM_MEMORY_BYTES (2048ull << 20)
#define SHIM_LARGEST_ALLOCATION (1800ull << 20)
#define SHIM_ALLOCATIONS 64

extern struct shim {
	/* Set before the device is opened. */
	bool lacks_f64, lacks_i64, lacks_shared_memory, is_version_1_1, second_is_discrete;

	bool refuses_host_pointers, drops_barriers, cannot_map_its_own;
	atomic_bool is_held; /* no more work is seen to end, and a wait for any blocks */
	atomic_bool is_lost;
	atomic_int calls_until_failure; /* counts down; the call that reaches 0 is out of memory */
	atomic_int refused_idle_waits;	/* so many more are out of memory */

	atomic_int submissions, allocations, host_imports, dmabuf_imports, copies_of_imports;
	atomic_int foreign_acquires, foreign_releases;
} shim;

#endif
