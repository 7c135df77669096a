/* SPDX-License-Identifier: MIT */
/* Dividing processors among ranks. */
#ifndef LT_MPI_SHARE_H
#define LT_MPI_SHARE_H

#include <hwloc.h>
#include <limits.h>
#include <stdlib.h>

/*
 * Narrows `cpus` to share `index` of `count`. The shares follow the machine's topology: nodes, then
 * caches, then cores. `machine` is restricted to the old `cpus`. On failure this returns -1 and
 * sets errno.
 */
static inline int narrow_to_share(hwloc_topology_t machine, hwloc_bitmap_t cpus, int index,
				  int count)
{
	hwloc_bitmap_t *shares = calloc(count, sizeof(hwloc_bitmap_t));
	int status = shares ? hwloc_topology_restrict(machine, cpus, 0) : -1;

	if (!status)
		status = hwloc_distrib(machine, &(hwloc_obj_t){ hwloc_get_root_obj(machine) }, 1,
				       shares, count, INT_MAX, 0);
	if (!status)
		status = shares[index] ? hwloc_bitmap_copy(cpus, shares[index]) : -1;
	for (int i = 0; shares && i < count; i++)
		hwloc_bitmap_free(shares[i]);
	free(shares);
	return status;
}

#endif
