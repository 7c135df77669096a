/* SPDX-License-Identifier: MIT */
/* The ranks of mpirun. The program's error handler exits, and mpirun then ends the others. */
#include <libtensor/mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "ranks.h"

static lt_mpi_comm *world;
static lt_mpi_reducer *reducer;

static void print_rank(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256], cores[sizeof(line)] = "unknown";

	while (status && fgets(line, sizeof(line), status))
		sscanf(line, "Cpus_allowed_list: %255s", cores);
	if (status)
		fclose(status);
	printf("rank %d of %d: process %d, on cores %s\n", own_rank(), rank_count(), getpid(),
	       cores);
}

void ranks_start(char **argv)
{
	lt_mpi_init();
	lt_mpi_share_cores();
	world = lt_mpi_comm_new(MPI_COMM_WORLD);
	print_rank();
}

void ranks_finish(void)
{
	lt_mpi_reducer_free(reducer);
	lt_mpi_comm_free(world);
	lt_mpi_finalize();
}

int own_rank(void)
{
	return lt_mpi_rank(world);
}

int rank_count(void)
{
	return lt_mpi_size(world);
}

void ranks_sum(lt_tensor *x)
{
	lt_mpi_all_reduce_(world, x, LT_MPI_SUM);
}

void ranks_copy_first(lt_tensor *x)
{
	lt_mpi_broadcast_(world, x, 0);
}

/* The buckets are small, so that the last layers' gradients leave before the convolutions'. */
void ranks_average_gradients(lt_tensor *const *leaves, size_t count)
{
	if (rank_count() > 1)
		reducer = lt_mpi_reducer_new(world, leaves, count,
					     LT_MPI_REDUCER(.bucket_bytes = 256 << 10));
}
