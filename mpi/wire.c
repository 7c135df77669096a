/* SPDX-License-Identifier: MIT */
/* Moving any number of bytes between ranks. */
#include "wire.h"

#include <sched.h>
#include <time.h>

#define MOST_BYTES ((size_t)1 << 30) /* in one message: MPI counts in an int */
#define SPIN_SECONDS 1e-3
#define NAP_NS 50000

static lt_status note(const char *op, lt_mpi_comm *comm, int code)
{
	comm->failure = comm->failure ?: code;
	return check_mpi(op, code);
}

/* MPI_Wait() alone would spin, on a core that the work beside this one needs. */
static int finish(MPI_Request *request, bool may_sleep)
{
	double start = MPI_Wtime();
	int is_done = 0;

	while (!MPI_Request_get_status(*request, &is_done, MPI_STATUS_IGNORE) && !is_done) {
		if (may_sleep && MPI_Wtime() - start > SPIN_SECONDS)
			nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
		else
			sched_yield();
	}
	return MPI_Wait(request, MPI_STATUS_IGNORE);
}

/* Takes the next piece off the front. */
static struct message next_piece(struct message *rest)
{
	struct message piece = { rest->bytes ? rest->peer : MPI_PROC_NULL, rest->data,
				 rest->bytes < MOST_BYTES ? rest->bytes : MOST_BYTES };

	if (piece.bytes)
		rest->data = (const char *)rest->data + piece.bytes;
	rest->bytes -= piece.bytes;
	return piece;
}

/* Whatever fails, no request is left that could touch the memory later. */
static int swap_pieces(MPI_Comm handle, struct message out, struct message in, bool may_sleep)
{
	MPI_Request receive = MPI_REQUEST_NULL, send = MPI_REQUEST_NULL;
	int code, received;

	code = MPI_Irecv((void *)in.data, (int)in.bytes, MPI_BYTE, in.peer, 0, handle, &receive);
	code = code ?: MPI_Isend(out.data, (int)out.bytes, MPI_BYTE, out.peer, 0, handle, &send);
	code = code ?: finish(&send, may_sleep);
	if (code && receive != MPI_REQUEST_NULL)
		MPI_Cancel(&receive);
	received = finish(&receive, may_sleep);
	return code ?: received;
}

lt_status wire_least(const char *op, lt_mpi_comm *comm, struct ranked *values, int count)
{
	MPI_Request request;
	int code = MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_LONG_INT, MPI_MINLOC,
				  comm->handle, &request);

	return note(op, comm, code ?: finish(&request, true));
}

lt_status wire_greet(const char *op, lt_mpi_comm *comm, struct message out, struct message in)
{
	return note(op, comm, swap_pieces(comm->handle, out, in, true));
}

lt_status wire_swap(const char *op, lt_mpi_comm *comm, struct message out, struct message in)
{
	while (out.bytes || in.bytes)
		TRY(note(op, comm,
			 swap_pieces(comm->handle, next_piece(&out), next_piece(&in), false)));
	return LT_OK;
}

lt_status wire_broadcast(const char *op, lt_mpi_comm *comm, struct message from_root)
{
	while (from_root.bytes) {
		struct message piece = next_piece(&from_root);
		MPI_Request request;
		int code = MPI_Ibcast((void *)piece.data, (int)piece.bytes, MPI_BYTE, piece.peer,
				      comm->handle, &request);

		TRY(note(op, comm, code ?: finish(&request, false)));
	}
	return LT_OK;
}
