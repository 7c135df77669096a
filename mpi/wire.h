/* SPDX-License-Identifier: MIT */
/* Moving any number of bytes between ranks. */
#ifndef LT_MPI_WIRE_H
#define LT_MPI_WIRE_H

#include "comm.h"

/* One direction of a swap. Nothing moves if it has no bytes. */
struct message {
	int peer;
	const void *data;
	size_t bytes;
};

/* MPI_LONG_INT. */
struct ranked {
	long value;
	int rank;
};

/* These wait for a peer that may be far behind, and so sleep. */
lt_status wire_least(const char *op, lt_mpi_comm *comm, struct ranked *values, int count);
lt_status wire_greet(const char *op, lt_mpi_comm *comm, struct message out, struct message in);

/* These come after one of those, when the peers are known to be there. */
lt_status wire_swap(const char *op, lt_mpi_comm *comm, struct message out, struct message in);
lt_status wire_broadcast(const char *op, lt_mpi_comm *comm, struct message from_root);

#endif
