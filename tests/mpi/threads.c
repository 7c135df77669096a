/* SPDX-License-Identifier: MIT */
/* Two ranks of a program that starts and ends MPI itself, for its main thread alone. */
#include <libtensor/mpi.h>

#include "support.h"

static void *call_from_another_thread(void *comm)
{
	assert_fails(lt_mpi_barrier(comm), LT_ERR_STATE, "main thread alone");
	return NULL;
}

TEST(the_ops_keep_to_what_the_program_asked_of_mpi)
{
	lt_stream *stream = lt_stream_new("cpu", NULL);
	lt_mpi_comm *comm;
	lt_tensor *x;
	int level;

	assert_refused(lt_mpi_comm_new(MPI_COMM_WORLD), LT_ERR_STATE, "has not started");
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
	assert_int_equal(level, MPI_THREAD_FUNNELED);
	assert_ok(lt_mpi_init());
	comm = lt_mpi_comm_new(MPI_COMM_WORLD);

	assert_ok(lt_use_stream(stream));
	x = lt_ones(LT_SHAPE(2), LT_F32, NULL);
	assert_ok(lt_mpi_all_reduce_(comm, x, LT_MPI_SUM));
	assert_int_equal(lt_progress_of(x), LT_READY);
	assert_ptr_equal(lt_current_stream(), stream);
	assert_values(x, 2, 2);
	lt_stream_free(stream);
	run_on_threads(1, call_from_another_thread, comm);

	assert_ok(lt_mpi_finalize());
	assert_ok(lt_mpi_barrier(comm));
	MPI_Finalize();
	assert_fails(lt_mpi_barrier(comm), LT_ERR_STATE, "has ended");
	assert_fails(lt_mpi_init(), LT_ERR_STATE, "has ended");
	lt_mpi_comm_free(comm);
}
