/* SPDX-License-Identifier: MIT */
/* One process, without MPI. */
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ranks.h"

/*
 * Under mpirun, each copy of this program would train by itself. So it executes the build of itself
 * that links MPI.
 */
void ranks_start(char **argv)
{
	const char *count = getenv("OMPI_COMM_WORLD_SIZE");
	char self[PATH_MAX], mpi_program[PATH_MAX + 8];

	if (!count || strcmp(count, "1") == 0)
		return;
	if (!realpath("/proc/self/exe", self))
		err(EXIT_FAILURE, "/proc/self/exe");
	snprintf(mpi_program, sizeof(mpi_program), "%s%cmpi", self,
		 strchr(basename(self), '-') ? '-' : '_');
	execv(mpi_program, argv);
	err(EXIT_FAILURE, "%s ranks need %s, which is built where Open MPI is", count, mpi_program);
}

void ranks_finish(void)
{
}

int own_rank(void)
{
	return 0;
}

int rank_count(void)
{
	return 1;
}

void ranks_sum(lt_tensor *x)
{
}

void ranks_copy_first(lt_tensor *x)
{
}

void ranks_average_gradients(lt_tensor *const *leaves, size_t count)
{
}
