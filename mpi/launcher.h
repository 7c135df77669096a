/* SPDX-License-Identifier: MIT */
/* Telling mpirun's default binding from one that the user chose. */
#ifndef LT_MPI_LAUNCHER_H
#define LT_MPI_LAUNCHER_H

#include <hwloc.h>
#include <stdbool.h>
#include <sys/types.h>

/* Returns whether `cpus`, this rank's binding, is what mpirun gives when it has no options. */
bool is_default_binding(hwloc_topology_t machine, hwloc_const_cpuset_t cpus);

/*
 * Finds this rank's number among those on its machine, and their count, in the variables of mpirun
 * or srun. Returns false if neither has started it.
 */
bool find_local_rank(int *index, int *count);

/* Returns mpirun, or its daemon on this machine, however many wrappers stand in between. */
pid_t launcher_process(void);

#endif
