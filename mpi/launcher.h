/* SPDX-License-Identifier: MIT */
/* Telling mpirun's default binding from one that the user chose. */
#ifndef LT_MPI_LAUNCHER_H
#define LT_MPI_LAUNCHER_H

#include <hwloc.h>
#include <stdbool.h>
#include <sys/types.h>

/* Whether `cpus`, which this rank is bound to, are what mpirun gives when it is told nothing. */
bool is_default_binding(hwloc_topology_t machine, hwloc_const_cpuset_t cpus);

/* mpirun, or its daemon on this machine, however many wrappers stand between. */
pid_t launcher_process(void);

#endif
