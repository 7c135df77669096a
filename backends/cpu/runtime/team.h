/* SPDX-License-Identifier: MIT */
/* The threads that share a command's work. */
#ifndef LT_BACKENDS_CPU_RUNTIME_TEAM_H
#define LT_BACKENDS_CPU_RUNTIME_TEAM_H

#include <stdint.h>

#include "memory/topology.h"

/* Reads $LT_NUM_THREADS, the affinity mask and the cgroup quota. It starts no thread. */
lt_status teams_open(void);

/* Returns how many threads, counting the caller, may work for `node`, which may be ANY_NODE. */
int team_size(int node);

/*
 * Leaves each team's threads past `count` asleep. A team keeps its size, since a command that is
 * running has made room for that many workers.
 */
void teams_limit(int64_t count);
int team_threads_in_use(int node);

/* Returns the bytes of L2 cache that each of the team's cores can count on. */
size_t team_l2_share(int node);

/* Confines the calling thread's later tasks to these processors, whatever their node. */
void team_confine(const cpu_set_t *cpus);

/*
 * `worker` is below team_size(). Tasks of one call that run at the same time have different
 * workers.
 */
typedef void team_task(void *context, int64_t task, int worker);

/*
 * Runs tasks 0 to count - 1 and returns when all are done. Each worker starts on its own
 * consecutive share, so that data stays in the cache that last wrote it, and then helps the others.
 * Several threads may call it at once, and the workers then help each of them. The caller does it
 * all if there is a single task, if the call comes from a task that a team runs, if the team cannot
 * start, or if it has 16 jobs already.
 */
void team_run(int node, int64_t count, team_task *task, void *context);

#endif
