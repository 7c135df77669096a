/* SPDX-License-Identifier: MIT */
/* Making and freeing communicators. */
#include "comm.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "agree.h"
#include "launcher.h"
#include "runtime.h"

/*
 * Within a machine it is the processor that moves the bytes. A rank that has only one would gain
 * nothing from a second thread, and would pay for the switches.
 */
static bool gains_from_overlap(void)
{
	int index, local_count, count = 0;
	cpu_set_t cpus;

	MPI_Comm_size(MPI_COMM_WORLD, &count);
	return !find_local_rank(&index, &local_count) || local_count < count ||
	       sched_getaffinity(0, sizeof(cpus), &cpus) || CPU_COUNT(&cpus) > 1;
}

static lt_mpi_comm *allocate(const char *op, const lt_mpi_comm *model)
{
	lt_mpi_comm *comm = malloc(sizeof(*comm));

	if (!comm) {
		lt_error_set_in(LT_ERR_MEMORY, op, "out of memory");
		return NULL;
	}
	*comm = *model;
	comm->stage = lt_keep(lt_empty(LT_SHAPE(STAGE_BYTES), LT_U8, LT_PLACE(.device = "cpu")));
	if (comm->stage)
		return comm;
	free(comm);
	return NULL;
}

lt_mpi_comm *lt_mpi_comm_new(MPI_Comm parent)
{
	const char *op = "mpi_comm_new";
	lt_mpi_comm model = { .references = 1, .timeout = -1 }, *comm;

	if (lt_is_capturing()) {
		lt_error_set_in(LT_ERR_STATE, op, "a communicator cannot be made in a capture");
		return NULL;
	}
	if (handle_split(op, parent, 0, 0, &model.handle))
		return NULL;
	MPI_Comm_rank(model.handle, &model.rank);
	MPI_Comm_size(model.handle, &model.size);
	model.can_overlap = allows_any_thread() && gains_from_overlap();
	comm = allocate(op, &model);
	if (!agree_on_outcome(op, &model, comm ? LT_OK : failed()))
		return comm;
	if (comm)
		lt_release(comm->stage);
	free(comm);
	handle_free(model.handle);
	return NULL;
}

void lt_mpi_comm_free(lt_mpi_comm *comm)
{
	/*
	 * Clearing a failure waits for all the ops that use the stage, and reports none of theirs.
	 */
	if (!comm || lt_clear_failure(comm->stage))
		return;
	comm->is_freed = true;
	lt_stream_free(comm->background);
	handle_free(comm->handle);
	lt_release(comm->stage);
	comm_release(comm);
}

lt_mpi_comm *comm_retain(lt_mpi_comm *comm)
{
	comm->references++;
	return comm;
}

void comm_release(lt_mpi_comm *comm)
{
	if (!--comm->references)
		free(comm);
}

lt_status lt_mpi_set_timeout(lt_mpi_comm *comm, double seconds)
{
	const char *op = "mpi_set_timeout";

	if (INVALID_ARG(op, comm))
		return failed();
	if (isnan(seconds))
		return lt_error_set_in(LT_ERR_ARGUMENT, op, "`seconds` is NaN");
	comm->timeout = seconds;
	return LT_OK;
}

int lt_mpi_rank(const lt_mpi_comm *comm)
{
	return INVALID_ARG("mpi_rank", comm) ? -1 : comm->rank;
}

int lt_mpi_size(const lt_mpi_comm *comm)
{
	return INVALID_ARG("mpi_size", comm) ? -1 : comm->size;
}
