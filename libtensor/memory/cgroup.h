/* SPDX-License-Identifier: MIT */
/* The limits that control groups put on this process: the tightest of all that enclose it. */
#ifndef LT_MEMORY_CGROUP_H
#define LT_MEMORY_CGROUP_H

#include <stdint.h>

/* In processors, rounded up, and in bytes. INT64_MAX where there is none, or none can be read. */
int64_t cgroup_cpu_limit(void);
int64_t cgroup_memory_limit(void);

#endif
