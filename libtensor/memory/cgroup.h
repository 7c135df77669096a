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
 * In processors, rounded up, and in bytes. INT64_MAX where there is none, or none can be read. They
 * fail only for want of memory or descriptors.
 */
lt_status cgroup_cpu_limit(int64_t *limit);
lt_status cgroup_memory_limits(struct memory_limits *limits);

#endif
