/* SPDX-License-Identifier: MIT */
/* The ranks of mpirun. The program's error handler exits, and mpirun then ends the others. */
#include <libtensor/mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "ranks.h"

static lt_mpi_comm *world;
static lt_stream *exchanges;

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
	exchanges = lt_stream_new("cpu", NULL);
	print_rank();
}

void ranks_finish(void)
{
	lt_stream_free(exchanges);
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

/* This hook only queues the sum. The optimizer's step reads the gradient, and so waits for it. */
static lt_status sum_in_background(lt_tensor *grad, void *context)
{
	lt_stream *computing = lt_current_stream();

	lt_use_stream(exchanges);
	ranks_sum(grad);
	return lt_use_stream(computing);
}

void ranks_sum_gradients(lt_tensor *leaf)
{
	if (rank_count() > 1)
		lt_set_grad_hook(leaf, sum_in_background, NULL);
}
