/* SPDX-License-Identifier: MIT */
/* Starting and ending MPI, and counting the communicators that must be freed before the end. */
#include "runtime.h"

#include <stdatomic.h>

static bool was_started_here;
static atomic_int handle_count;

static bool query_flag(int (*query)(int *flag))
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

bool has_started(void)
{
	int flag = 0;

	return !MPI_Initialized(&flag) && flag;
}

bool has_ended(void)
{
	return query_flag(MPI_Finalized);
}

void end_if_started_here(void)
{
	if (was_started_here)
		MPI_Finalize();
}

lt_status check_running(const char *op)
{
	if (has_ended())
		return lt_error_set_in(LT_ERR_STATE, op, "MPI has ended, and cannot start again");
	if (!has_started())
		return lt_error_set_in(LT_ERR_STATE, op,
				       "MPI has not started (call `lt_mpi_init()`)");
	if (thread_level() < MPI_THREAD_SERIALIZED && !query_flag(MPI_Is_thread_main))
		return lt_error_set_in(LT_ERR_STATE, op,
				       "MPI was started for its main thread alone (ask it for "
				       "MPI_THREAD_MULTIPLE)");
	return LT_OK;
}

lt_status lt_mpi_init(void)
{
	const char *op = "mpi_init";
	int level;

	if (has_started())
		return check_running(op);
	TRY(check_mpi(op, MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level)));
	was_started_here = true;
	/* MPI reports an error that belongs to no communicator to MPI_COMM_WORLD. */
	return check_mpi(op, MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
}

lt_status lt_mpi_finalize(void)
{
	const char *op = "mpi_finalize";

	if (!was_started_here || has_ended())
		return LT_OK;
	if (!query_flag(MPI_Is_thread_main))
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

/* The new handle inherits the parent's error handler, so that is changed for the split. */
lt_status handle_split(const char *op, MPI_Comm parent, int color, int key, MPI_Comm *handle)
{
	MPI_Errhandler saved_handler;
	lt_status status;

	TRY(check_running(op));
	if (!parent || parent == MPI_COMM_NULL)
		return lt_error_set_in(LT_ERR_ARGUMENT, op, "`parent` is MPI_COMM_NULL");
	TRY(check_mpi(op, MPI_Comm_get_errhandler(parent, &saved_handler)));
	status = split_returning_errors(op, parent, color, key, handle);
	MPI_Comm_set_errhandler(parent, saved_handler);
	MPI_Errhandler_free(&saved_handler);
	handle_count += !status;
	return status;
}

void handle_free(MPI_Comm handle)
{
	if (!has_ended())
		MPI_Comm_free(&handle);
	handle_count--;
}
