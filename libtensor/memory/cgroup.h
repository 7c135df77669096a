/* SPDX-License-Identifier: MIT */
/* The limits that control groups put on this process: the tightest of all that enclose it. */
#ifndef LT_MEMORY_CGROUP_H
#define LT_MEMORY_CGROUP_H

#include <libtensor/error.h>

struct memory_limits {
	int64_t ram, swap;
	int64_t combined; /* Version 1 limits RAM and swap together, and not swap alone. */
};

/*
 * These give the limits in processors, rounded up, and in bytes. A limit is INT64_MAX if there is
 * none, or if it cannot be read. The calls fail only for lack of memory or descriptors.
 */
lt_status cgroup_cpu_limit(int64_t *limit);
lt_status cgroup_memory_limits(struct memory_limits *limits);

#endif
