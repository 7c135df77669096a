/* SPDX-License-Identifier: MIT */
/* Moving any number of bytes between ranks. */
#include "wire.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#define MAX_MESSAGE_BYTES ((size_t)1 << 30) /* MPI counts a message's bytes in an int */
#define SPIN_SECONDS 20e-6		    /* a peer that is running answers within this time */
#define YIELD_SECONDS 1e-3
#define SLEEP_NS 50000

static lt_status check_and_remember(const char *op, lt_mpi_comm *comm, int code)
{
	comm->failure = comm->failure ?: code;
	return check_mpi(op, code);
}

/* MPI_Wait() alone would spin, and take a core from other work. Returns false on a time-out. */
static bool poll_until_done(MPI_Request request, bool may_sleep, double timeout)
{
	double start = MPI_Wtime();
	int is_done = 0;

	while (!MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE) && !is_done) {
		double waited = MPI_Wtime() - start;

		if (timeout >= 0 && waited > timeout)
			return false;
		if (may_sleep && waited > YIELD_SECONDS)
			nanosleep(&(struct timespec){ .tv_nsec = SLEEP_NS }, NULL);
		else if (waited > SPIN_SECONDS)
			sched_yield();
	}
	return true;
}

/*
 * Waits for a request. Returns `code`, the result of starting it, or if that is 0, the result of
 * the wait.
 */
static int finish(int code, MPI_Request *request, bool may_sleep)
{
	int ended;

	poll_until_done(*request, may_sleep, -1);
	ended = MPI_Wait(request, MPI_STATUS_IGNORE);
	return code ?: ended;
}

/* Takes the next piece, of at most MAX_MESSAGE_BYTES, off the front of `rest`. */
static struct message next_piece(struct message *rest)
{
	struct message piece = { rest->bytes ? rest->peer : MPI_PROC_NULL, rest->data,
				 rest->bytes < MAX_MESSAGE_BYTES ? rest->bytes :
								   MAX_MESSAGE_BYTES };

	if (piece.bytes)
		rest->data = (const char *)rest->data + piece.bytes;
	rest->bytes -= piece.bytes;
	return piece;
}

/* Even after a failure, no request is left that could touch the memory later. */
static int swap_pieces(MPI_Comm handle, struct message out, struct message in, bool may_sleep)
{
	MPI_Request receive = MPI_REQUEST_NULL, send = MPI_REQUEST_NULL;
	int code =
		MPI_Irecv((void *)in.data, (int)in.bytes, MPI_BYTE, in.peer, 0, handle, &receive);

	if (!code) {
		code = MPI_Isend(out.data, (int)out.bytes, MPI_BYTE, out.peer, 0, handle, &send);
		code = finish(code, &send, may_sleep);
		if (code)
			MPI_Cancel(&receive);
	}
	return finish(code, &receive, may_sleep);
}

lt_status wire_min(const char *op, lt_mpi_comm *comm, struct ranked values[2])
{
	MPI_Request request = MPI_REQUEST_NULL;
	double timeout = comm->timeout;
	int code;

	memcpy(comm->compared, values, sizeof(comm->compared));
	code = MPI_Iallreduce(MPI_IN_PLACE, comm->compared, 2, MPI_LONG_INT, MPI_MINLOC,
			      comm->handle, &request);
	if (!poll_until_done(request, true, timeout)) {
		/* NOLINTNEXTLINE(*.MPI-Checker): the request is left, with this reference. */
		comm_retain(comm)->has_timed_out = true;
		return lt_error_set_in(LT_ERR_TIMEOUT, op,
				       "another rank has not made the call within %g s", timeout);
	}
	code = finish(code, &request, true);
	memcpy(values, comm->compared, sizeof(comm->compared));
	return check_and_remember(op, comm, code);
}

lt_status wire_handshake(const char *op, lt_mpi_comm *comm, struct message out, struct message in)
{
	return check_and_remember(op, comm, swap_pieces(comm->handle, out, in, true));
}

lt_status wire_swap(const char *op, lt_mpi_comm *comm, struct message out, struct message in)
{
	while (out.bytes || in.bytes)
		TRY(check_and_remember(
			op, comm,
			swap_pieces(comm->handle, next_piece(&out), next_piece(&in), false)));
	return LT_OK;
}

lt_status wire_broadcast(const char *op, lt_mpi_comm *comm, struct message from_root)
{
	while (from_root.bytes) {
		struct message piece = next_piece(&from_root);
		MPI_Request request = MPI_REQUEST_NULL;
		int code = MPI_Ibcast((void *)piece.data, (int)piece.bytes, MPI_BYTE, piece.peer,
				      comm->handle, &request);

		TRY(check_and_remember(op, comm, finish(code, &request, false)));
	}
	return LT_OK;
}
