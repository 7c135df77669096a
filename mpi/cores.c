/* SPDX-License-Identifier: MIT */
/* Binding each rank to its own share of the cores. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "hash.h"
#include "launcher.h"
#include "runtime.h"
#include "share.h"

/* The processors that a rank divides with every other that has the same ones. */
struct territory {
	hwloc_topology_t machine;
	hwloc_bitmap_t cpus;
	int name;
	int position; /* of its present binding. Shares go in this order, so no rank changes node */
};

/* Containers on one machine have host names of their own, but the same cores. */
static void name_kernel(char *name, int size)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

	if (!file || !fgets(name, size, file))
		gethostname(name, size - 1);
	if (file)
		fclose(file);
}

static int name_of(hwloc_const_cpuset_t cpus)
{
	char kernel[HOST_NAME_MAX + 1] = "";
	uint64_t hash;

	name_kernel(kernel, sizeof(kernel));
	hash = hash_of(kernel, sizeof(kernel));
	for (int i = 0; i < hwloc_bitmap_nr_ulongs(cpus); i++)
		hash = hash_of((uint64_t[]){ hash, hwloc_bitmap_to_ith_ulong(cpus, i) },
			       2 * sizeof(hash));
	return (int)(hash >> 33);
}

/* These fail as hwloc does, with errno. */
static int survey(struct territory *own)
{
	hwloc_obj_t first;

	own->cpus = hwloc_bitmap_alloc();
	if (!own->cpus || hwloc_topology_init(&own->machine) || hwloc_topology_load(own->machine) ||
	    hwloc_get_cpubind(own->machine, own->cpus, HWLOC_CPUBIND_THREAD))
		return -1;
	first = hwloc_get_obj_inside_cpuset_by_type(own->machine, own->cpus, HWLOC_OBJ_PU, 0);
	own->position = first ? (int)first->logical_index : 0;
	if (is_default_binding(own->machine, own->cpus) &&
	    hwloc_get_proc_cpubind(own->machine, launcher_process(), own->cpus, 0))
		return -1;
	own->name = name_of(own->cpus);
	return 0;
}

static int bind_to_share(const struct territory *own, MPI_Comm neighbours)
{
	int index = 0, count = 1;

	MPI_Comm_rank(neighbours, &index);
	MPI_Comm_size(neighbours, &count);
	return narrow_to_share(own->machine, own->cpus, index, count) ||
	       hwloc_set_cpubind(own->machine, own->cpus, HWLOC_CPUBIND_PROCESS);
}

/* A rank whose survey fails still meets the others, which would wait for it. */
static lt_status take_share(const char *op, struct territory *own)
{
	int error = survey(own) ? errno ?: EINVAL : 0;
	MPI_Comm neighbours;

	TRY(handle_split(op, MPI_COMM_WORLD, own->name, own->position, &neighbours));
	if (!error && bind_to_share(own, neighbours))
		error = errno ?: EINVAL;
	handle_free(neighbours);
	errno = error;
	return error ? lt_error_set_in(LT_ERR_SYSTEM, op, "%m") : LT_OK;
}

lt_status lt_mpi_share_cores(void)
{
	struct territory own = { 0 };
	lt_status status = take_share("mpi_share_cores", &own);

	hwloc_bitmap_free(own.cpus);
	if (own.machine)
		hwloc_topology_destroy(own.machine);
	return status;
}
