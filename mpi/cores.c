/* SPDX-License-Identifier: MIT */
/* Binding each rank to its own share of the cores. */
#include <errno.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "hash.h"
#include "runtime.h"
#include "share.h"

/* Ranks for which all of this is the same share those processors out. */
struct territory {
	char kernel[HOST_NAME_MAX + 1];
	cpu_set_t cpus;
};

/* mpirun binds each of two ranks to one core, however many there are, and ignores its own mask. */
static bool has_default_binding(void)
{
	static const char *const choices[] = {
		"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
		"OMPI_MCA_hwloc_base_cpu_list",	      "OMPI_MCA_orte_rankfile",
		"OMPI_MCA_rmaps_rank_file_path",      "OMPI_MCA_rmaps_base_cpus_per_rank",
	};

	for (size_t i = 0; i < sizeof(choices) / sizeof(*choices); i++)
		if (getenv(choices[i]))
			return false;
	return getenv("OMPI_MCA_orte_bound_at_launch") &&
	       !strcasestr(getenv("OMPI_MCA_rmaps_base_mapping_policy") ?: "", "pe=");
}

/* Containers on one machine have host names of their own, but the same cores. */
static void name_kernel(char *name, int size)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

	if (!file || !fgets(name, size, file))
		gethostname(name, size - 1);
	if (file)
		fclose(file);
}

static int bind_on(hwloc_topology_t machine, const cpu_set_t *allowed, int index, int count)
{
	hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
	int failure =
		!cpus || hwloc_topology_load(machine) ||
		hwloc_cpuset_from_glibc_sched_affinity(machine, cpus, allowed, sizeof(*allowed)) ||
		narrow_to_share(machine, cpus, index, count) ||
		hwloc_set_cpubind(machine, cpus, HWLOC_CPUBIND_PROCESS);

	hwloc_bitmap_free(cpus);
	return failure;
}

/* Returns an errno, or 0. */
static int bind_to_share(const cpu_set_t *allowed, int index, int count)
{
	hwloc_topology_t machine;
	int error;

	if (hwloc_topology_init(&machine))
		return ENOMEM;
	error = bind_on(machine, allowed, index, count) ? errno ?: EINVAL : 0;
	hwloc_topology_destroy(machine);
	return error;
}

lt_status lt_mpi_share_cores(void)
{
	const char *op = "mpi_share_cores";
	int index = 0, count = 1, error = 0;
	struct territory territory;
	MPI_Comm neighbours;

	memset(&territory, 0, sizeof(territory));
	name_kernel(territory.kernel, sizeof(territory.kernel));
	if (sched_getaffinity(has_default_binding() ? getppid() : 0, sizeof(territory.cpus),
			      &territory.cpus))
		error = errno;
	TRY(handle_split(op, MPI_COMM_WORLD, (int)(hash_of(&territory, sizeof(territory)) >> 33),
			 &neighbours));
	MPI_Comm_rank(neighbours, &index);
	MPI_Comm_size(neighbours, &count);
	handle_free(neighbours);
	errno = error ?: bind_to_share(&territory.cpus, index, count);
	return errno ? lt_error_set(LT_ERR_SYSTEM, "%s: %m", op) : LT_OK;
}
