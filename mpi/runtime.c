/* SPDX-License-Identifier: MIT */
/* MPI's own life, and the handles that must not outlive it. */
#include "runtime.h"

#include <stdatomic.h>

static bool was_started_here;
static atomic_int handle_count;

static bool holds(int (*query)(int *flag))
{
	int flag = 0;

	query(&flag);
	return flag;
}

static int thread_level(void)
{
	int level = MPI_THREAD_SINGLE;

	MPI_Query_thread(&level);
	return level;
}

bool allows_any_thread(void)
{
	return thread_level() == MPI_THREAD_MULTIPLE;
}

lt_status check_running(const char *op)
{
	if (holds(MPI_Finalized))
		return lt_error_set_in(LT_ERR_STATE, op, "MPI has ended, and cannot start again");
	if (!holds(MPI_Initialized))
		return lt_error_set_in(LT_ERR_STATE, op,
				       "MPI has not started (call `lt_mpi_init()`)");
	if (thread_level() < MPI_THREAD_SERIALIZED && !holds(MPI_Is_thread_main))
		return lt_error_set_in(LT_ERR_STATE, op,
				       "MPI was started for its main thread alone (ask it for "
				       "MPI_THREAD_MULTIPLE)");
	return LT_OK;
}

lt_status lt_mpi_init(void)
{
	const char *op = "mpi_init";
	int level;

	if (holds(MPI_Initialized))
		return check_running(op);
	TRY(check_mpi(op, MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level)));
	was_started_here = true;
	/* An error that belongs to no communicator goes to this one. */
	return check_mpi(op, MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
}

lt_status lt_mpi_finalize(void)
{
	const char *op = "mpi_finalize";

	if (!was_started_here || holds(MPI_Finalized))
		return LT_OK;
	if (!holds(MPI_Is_thread_main))
		return lt_error_set_in(LT_ERR_STATE, op, "another thread called `lt_mpi_init()`");
	if (handle_count)
		return lt_error_set_in(LT_ERR_STATE, op, "%d communicator(s) have not been freed",
				       handle_count);
	return check_mpi(op, MPI_Finalize());
}

static lt_status split_returning_errors(const char *op, MPI_Comm parent, int color, int key,
					MPI_Comm *handle)
{
	int is_inter = 0;

	TRY(check_mpi(op, MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN)));
	TRY(check_mpi(op, MPI_Comm_test_inter(parent, &is_inter)));
	if (is_inter)
		return lt_error_set_in(LT_ERR_ARGUMENT, op, "`parent` is an intercommunicator");
	return check_mpi(op, MPI_Comm_split(parent, color, key, handle));
}

/* The new handle inherits the error handler that the parent has for the moment. */
lt_status handle_split(const char *op, MPI_Comm parent, int color, int key, MPI_Comm *handle)
{
	MPI_Errhandler programs;
	lt_status status;

	TRY(check_running(op));
	if (!parent || parent == MPI_COMM_NULL)
		return lt_error_set_in(LT_ERR_ARGUMENT, op, "`parent` is MPI_COMM_NULL");
	TRY(check_mpi(op, MPI_Comm_get_errhandler(parent, &programs)));
	status = split_returning_errors(op, parent, color, key, handle);
	MPI_Comm_set_errhandler(parent, programs);
	MPI_Errhandler_free(&programs);
	handle_count += !status;
	return status;
}

void handle_free(MPI_Comm handle)
{
	if (!holds(MPI_Finalized))
		MPI_Comm_free(&handle);
	handle_count--;
}
