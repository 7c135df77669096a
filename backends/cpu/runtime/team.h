/* SPDX-License-Identifier: MIT */
/* The threads that share a command's work. */
#ifndef LT_BACKENDS_CPU_RUNTIME_TEAM_H
#define LT_BACKENDS_CPU_RUNTIME_TEAM_H

#include <stdint.h>

#include "memory/topology.h"

/* Reads $LT_NUM_THREADS, the affinity mask and the cgroup quota. It starts no thread. */
lt_status teams_open(void);

/* How many threads may work for `node`, or for ANY_NODE, the caller among them. */
int team_size(int node);

/* The bytes of L2 that each of that team's cores can count on. */
size_t team_l2_share(int node);

/* From now on the calling thread's tasks run on these processors only, whatever the node. */
void team_confine(const cpu_set_t *cpus);

/* `worker` is below team_size(), and no two tasks of a call run at once with the same one. */
typedef void team_task(void *context, int64_t task, int worker);

/*
 * Runs tasks 0 to count - 1 and returns when all are done. Each worker starts on its own
 * consecutive share, so that data stays in the cache that last wrote it, and then helps the others.
 * If the team is busy or cannot start, the caller does it all; a single task always runs on the
 * caller.
 */
void team_run(int node, int64_t count, team_task *task, void *context);

#endif
