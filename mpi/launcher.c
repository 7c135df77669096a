/* SPDX-License-Identifier: MIT */
#include "launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pmix.h"

/* mpirun sets this variable for its ranks, but does not have it itself. */
#define WORLD_SIZE "OMPI_COMM_WORLD_SIZE"

/*
 * Returns the first record that `matches` in a process's file in /proc, or NULL. The caller frees
 * the record.
 */
static char *find_record(pid_t process, const char *name, char delimiter,
			 bool (*matches)(const char *record, const char *key), const char *key)
{
	char path[64], *record = NULL;
	bool found = false;
	size_t room = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/%s", process, name);
	file = fopen(path, "re");
	if (!file)
		return NULL;
	while (!found && getdelim(&record, &room, delimiter, file) > 0)
		found = matches(record, key);
	fclose(file);
	if (found)
		return record;
	free(record);
	return NULL;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool contains(const char *text, const char *part)
{
	return text && strcasestr(text, part);
}

/* Returns the number after `key` among the records of a process's file in /proc, or 0. */
static long number_after(const char *key, pid_t process, const char *name, char delimiter)
{
	char *record = find_record(process, name, delimiter, starts_with, key);
	long number = record ? strtol(record + strlen(key), NULL, 10) : 0;

	free(record);
	return number;
}

pid_t launcher_process(void)
{
	pid_t process = getppid();

	while (number_after(WORLD_SIZE "=", process, "environ", '\0'))
		process = (pid_t)number_after("PPid:", process, "status", '\n');
	return process;
}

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
	return contains(getenv("OMPI_MCA_rmaps_base_mapping_policy"), "pe=") ||
	       contains(getenv("PRTE_MCA_rmaps_default_mapping_policy"), "pe=");
}

static unsigned number_in(const char *variable)
{
	return strtoul(getenv(variable) ?: "", NULL, 10);
}

/*
 * Slurm lists each machine's tasks, as in "2(x3),1" for two on three machines and one on a fourth.
 */
static int tasks_on_node(const char *list, long node)
{
	for (char *end;; list = end + 1) {
		int tasks = (int)strtol(list, &end, 10);

		node -= starts_with(end, "(x") ? strtol(end + 2, NULL, 10) : 1;
		end = strchr(end, ',');
		if (node < 0 || !end)
			return node < 0 ? tasks : 0;
	}
}

bool find_local_rank(int *index, int *count)
{
	bool is_mpirun = getenv(WORLD_SIZE);

	*index = (int)number_in(is_mpirun ? "OMPI_COMM_WORLD_LOCAL_RANK" : "SLURM_LOCALID");
	*count = is_mpirun ? (int)number_in("OMPI_COMM_WORLD_LOCAL_SIZE") :
			     tasks_on_node(getenv("SLURM_STEP_TASKS_PER_NODE") ?: "",
					   number_in("SLURM_NODEID"));
	return *index >= 0 && *index < *count;
}

static bool is_all_of(hwloc_obj_t part, hwloc_const_cpuset_t cpus)
{
	return part && hwloc_bitmap_isequal(part->cpuset, cpus);
}

static bool is_one_object(hwloc_topology_t machine, hwloc_obj_type_t type,
			  hwloc_const_cpuset_t cpus)
{
	return is_all_of(hwloc_get_next_obj_covering_cpuset_by_type(machine, cpus, type, NULL),
			 cpus);
}

/* A wrapper such as taskset can be detected only by a binding that mpirun would not have made. */
static bool is_default_of_version_4(hwloc_topology_t machine, hwloc_const_cpuset_t cpus)
{
	unsigned core = number_in("OMPI_COMM_WORLD_LOCAL_RANK");

	if (number_in(WORLD_SIZE) <= 2)
		return is_all_of(hwloc_get_obj_by_type(machine, HWLOC_OBJ_CORE, core), cpus);
	return is_one_object(machine, HWLOC_OBJ_PACKAGE, cpus) ||
	       is_one_object(machine, HWLOC_OBJ_NUMANODE, cpus);
}

/* A default policy reads like "CORE:IF-SUPPORTED", and gives a rank one object of that type. */
static bool policy_is_default(hwloc_topology_t machine, hwloc_const_cpuset_t cpus)
{
	char *policy = pmix_job_string("pmix.bindto");
	hwloc_obj_type_t type = HWLOC_OBJ_PU;
	bool is_default = contains(policy, ":IF-SUPPORTED");

	if (is_default && !starts_with(policy, "HWTHREAD")) {
		policy[strcspn(policy, ":")] = '\0';
		is_default = !hwloc_type_sscanf(policy, &type, NULL, 0);
	}
	free(policy);
	return is_default && is_one_object(machine, type, cpus);
}

/*
 * A list of processors or a rank file shows in the mapping policy. PE=1 shows only in mpirun's
 * arguments.
 */
static bool mapping_chooses_cores(void)
{
	char *policy = pmix_job_string("pmix.mapby");
	char *argument = find_record(launcher_process(), "cmdline", '\0', contains, ":pe=");
	bool chooses = argument || contains(policy, "PE-LIST") || contains(policy, "BYUSER");

	free(policy);
	free(argument);
	return chooses;
}

/* Returns false if a wrapper such as taskset has bound the rank anew. */
static bool is_as_launched(hwloc_const_cpuset_t cpus)
{
	char *list = pmix_rank_string("pmix.cpuset");
	hwloc_bitmap_t launched = hwloc_bitmap_alloc();
	/* The list may follow the name of the library that wrote it, as in "hwloc:0-3". */
	const char *colon = list ? strchr(list, ':') : NULL;
	bool is_same = list && launched &&
		       !hwloc_bitmap_list_sscanf(launched, colon ? colon + 1 : list) &&
		       hwloc_bitmap_isequal(launched, cpus);

	hwloc_bitmap_free(launched);
	free(list);
	return is_same;
}

/* Open MPI 4 tells a rank about its binding through the environment, and 5 only through PMIx. */
bool is_default_binding(hwloc_topology_t machine, hwloc_const_cpuset_t cpus)
{
	if (!getenv(WORLD_SIZE) || options_choose_binding())
		return false;
	if (getenv("OMPI_MCA_orte_bound_at_launch"))
		return is_default_of_version_4(machine, cpus);
	return policy_is_default(machine, cpus) && !mapping_chooses_cores() && is_as_launched(cpus);
}
