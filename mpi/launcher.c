/* SPDX-License-Identifier: MIT */
#include "launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOUND_AT_LAUNCH "OMPI_MCA_orte_bound_at_launch"

static bool options_choose_binding(void)
{
	static const char *const choices[] = {
		"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
		"OMPI_MCA_hwloc_base_cpu_list",	      "OMPI_MCA_orte_rankfile",
		"OMPI_MCA_rmaps_rank_file_path",      "OMPI_MCA_rmaps_base_cpus_per_rank",
	};

	for (size_t i = 0; i < sizeof(choices) / sizeof(*choices); i++)
		if (getenv(choices[i]))
			return true;
	return strcasestr(getenv("OMPI_MCA_rmaps_base_mapping_policy") ?: "", "pe=");
}

static unsigned number_in(const char *variable)
{
	return strtoul(getenv(variable) ?: "", NULL, 10);
}

static bool is_all_of(hwloc_obj_t part, hwloc_const_cpuset_t cpus)
{
	return part && hwloc_bitmap_isequal(part->cpuset, cpus);
}

static bool is_a_whole(hwloc_topology_t machine, hwloc_obj_type_t type, hwloc_const_cpuset_t cpus)
{
	return is_all_of(hwloc_get_next_obj_covering_cpuset_by_type(machine, cpus, type, NULL),
			 cpus);
}

/* A wrapper such as taskset leaves no trace but a binding of another shape than mpirun's. */
bool is_default_binding(hwloc_topology_t machine, hwloc_const_cpuset_t cpus)
{
	unsigned core = number_in("OMPI_COMM_WORLD_LOCAL_RANK");

	if (!getenv(BOUND_AT_LAUNCH) || options_choose_binding())
		return false;
	if (number_in("OMPI_COMM_WORLD_SIZE") <= 2)
		return is_all_of(hwloc_get_obj_by_type(machine, HWLOC_OBJ_CORE, core), cpus);
	return is_a_whole(machine, HWLOC_OBJ_PACKAGE, cpus) ||
	       is_a_whole(machine, HWLOC_OBJ_NUMANODE, cpus);
}

/* The number after `key` among the records of a process's file in /proc, or 0. */
static long number_after(const char *key, pid_t process, const char *name, char delimiter)
{
	char path[64], *record = NULL;
	size_t room = 0;
	long number = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/%s", process, name);
	file = fopen(path, "re");
	if (!file)
		return 0;
	while (!number && getdelim(&record, &room, delimiter, file) > 0)
		if (!strncmp(record, key, strlen(key)))
			number = strtol(record + strlen(key), NULL, 10);
	free(record);
	fclose(file);
	return number;
}

pid_t launcher_process(void)
{
	pid_t process = getppid();

	while (number_after(BOUND_AT_LAUNCH "=", process, "environ", '\0'))
		process = (pid_t)number_after("PPid:", process, "status", '\n');
	return process;
}
