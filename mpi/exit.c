/* SPDX-License-Identifier: MIT */
/* Ending MPI as the process exits, or the whole job if this rank leaves it early. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agree.h"
#include "runtime.h"

static pid_t rank_process; /* A forked child inherits the handler, but is no rank. */

/* A rank that is still at work meets this call with another, and both then fail. */
static lt_status meet_at_exit(lt_mpi_comm *comm)
{
	static const struct signature signature = { LT_OK, "the end of the job" };

	TRY(lt_clear_failure(comm->stage));
	comm->timeout = -1; /* Another rank may have long work of its own left. */
	return agree("exit", comm, ALL_RANKS, &signature);
}

static void end_job(int status, void *argument)
{
	lt_mpi_comm *comm = argument;

	if (getpid() != rank_process || has_ended())
		return;
	lt_set_error_handler(NULL, NULL);
	lt_set_interrupt_check(NULL);
	lt_capture_cancel();
	if (!status && !comm->is_freed && meet_at_exit(comm)) {
		fprintf(stderr, "libtensor: %s\n", lt_error_message());
		status = EXIT_FAILURE;
	}
	/* srun, unlike mpirun, leaves the other ranks running when one merely exits. */
	if (status && comm->size > 1) {
		fflush(NULL);
		MPI_Abort(MPI_COMM_WORLD, status);
	}
	end_if_started_here();
}

lt_status lt_mpi_finalize_at_exit(lt_mpi_comm *comm)
{
	const char *op = "mpi_finalize_at_exit";

	if (INVALID_ARG(op, comm))
		return failed();
	if (rank_process)
		return lt_error_set_in(LT_ERR_STATE, op, "it has been called already");
	if (on_exit(end_job, comm))
		return lt_error_set_in(LT_ERR_MEMORY, op, "out of memory");
	comm_retain(comm);
	rank_process = getpid();
	return LT_OK;
}
