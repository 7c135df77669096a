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

/* A pool is the processors that a rank shares out with every other rank that has the same ones. */
struct cpu_pool {
	hwloc_topology_t machine;
	hwloc_bitmap_t cpus;
	int color; /* equal on the ranks that have this pool */
	/*
	 * This is where the rank's current binding starts. Shares are given in this order, so that
	 * no rank changes node.
	 */
	int position;
	bool is_common; /* Every rank on the machine has this pool, unless one was bound apart. */
};

/* A share may look like a default binding, but a second call must not widen it. */
static bool has_share;

/*
 * Identifies the machine by its boot id, because containers on one machine have different host
 * names but the same cores.
 */
static void read_machine_id(char *name, int size)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

	if (!file || !fgets(name, size, file))
		gethostname(name, size - 1);
	if (file)
		fclose(file);
}

static int color_of(hwloc_const_cpuset_t cpus)
{
	char machine_id[HOST_NAME_MAX + 1] = "";
	uint64_t hash;

	read_machine_id(machine_id, sizeof(machine_id));
	hash = hash_of(machine_id, sizeof(machine_id));
	for (int i = 0; i < hwloc_bitmap_nr_ulongs(cpus); i++)
		hash = hash_with(hash, hwloc_bitmap_to_ith_ulong(cpus, i));
	return (int)(hash >> 33);
}

static bool is_unbound(const struct cpu_pool *own)
{
	hwloc_bitmap_t launcher = hwloc_bitmap_alloc();
	bool is_same = launcher && getenv("OMPI_COMM_WORLD_SIZE") &&
		       !hwloc_get_proc_cpubind(own->machine, launcher_process(), launcher, 0) &&
		       hwloc_bitmap_isequal(launcher, own->cpus);

	hwloc_bitmap_free(launcher);
	return is_same ||
	       hwloc_bitmap_isequal(hwloc_topology_get_allowed_cpuset(own->machine), own->cpus);
}

/* This and bind_to_share() fail as hwloc does: they return nonzero and set errno. */
static int find_pool(struct cpu_pool *own)
{
	hwloc_obj_t first;

	own->cpus = hwloc_bitmap_alloc();
	if (!own->cpus || hwloc_topology_init(&own->machine) || hwloc_topology_load(own->machine) ||
	    hwloc_get_cpubind(own->machine, own->cpus, HWLOC_CPUBIND_THREAD))
		return -1;
	first = hwloc_get_obj_inside_cpuset_by_type(own->machine, own->cpus, HWLOC_OBJ_PU, 0);
	own->position = first ? (int)first->logical_index : 0;
	own->is_common = !has_share && is_default_binding(own->machine, own->cpus);
	if (own->is_common &&
	    hwloc_get_proc_cpubind(own->machine, launcher_process(), own->cpus, 0))
		return -1;
	own->is_common = own->is_common || is_unbound(own);
	own->color = color_of(own->cpus);
	return 0;
}

static int bind_to_share(const struct cpu_pool *own, int index, int count)
{
	has_share = true;
	return narrow_to_share(own->machine, own->cpus, index, count) ||
	       hwloc_set_cpubind(own->machine, own->cpus, HWLOC_CPUBIND_PROCESS);
}

/* A rank that cannot find its pool still joins the split, because the others wait for it. */
static lt_status take_share(const char *op, struct cpu_pool *own)
{
	int error = find_pool(own) ? errno ?: EINVAL : 0;
	int index = 0, count = 1;
	MPI_Comm neighbours;

	TRY(handle_split(op, MPI_COMM_WORLD, own->color, own->position, &neighbours));
	MPI_Comm_rank(neighbours, &index);
	MPI_Comm_size(neighbours, &count);
	if (!error && bind_to_share(own, index, count))
		error = errno ?: EINVAL;
	handle_free(neighbours);
	errno = error;
	return error ? lt_error_set_in(LT_ERR_SYSTEM, op, "%m") : LT_OK;
}

/* Before MPI has started, the launcher's variables stand in for the other ranks' answers. */
static lt_status guess_share(const char *op, struct cpu_pool *own)
{
	int index, count;

	if (find_local_rank(&index, &count) &&
	    (find_pool(own) || (own->is_common && bind_to_share(own, index, count))))
		return lt_error_set_in(LT_ERR_SYSTEM, op, "%m");
	return LT_OK;
}

lt_status lt_mpi_share_cores(void)
{
	const char *op = "mpi_share_cores";
	struct cpu_pool own = { 0 };
	lt_status status = has_started() ? take_share(op, &own) : guess_share(op, &own);

	hwloc_bitmap_free(own.cpus);
	if (own.machine)
		hwloc_topology_destroy(own.machine);
	return status;
}
