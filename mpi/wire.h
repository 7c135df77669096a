/* SPDX-License-Identifier: MIT */
/* Moving any number of bytes between ranks. */
#ifndef LT_MPI_WIRE_H
#define LT_MPI_WIRE_H

#include "comm.h"

/* A message is one direction of a swap. Nothing moves if it has no bytes. */
struct message {
	int peer;
	const void *data;
	size_t bytes;
};

/*
 * These may wait for a peer that is far behind, so they sleep while they wait. wire_min() replaces
 * each value with its minimum over the ranks, and the lowest rank that has it.
 */
lt_status wire_min(const char *op, lt_mpi_comm *comm, struct ranked values[2]);
lt_status wire_handshake(const char *op, lt_mpi_comm *comm, struct message out, struct message in);

/*
 * These follow one of the calls above, when the peers are known to be ready, so they never sleep.
 */
lt_status wire_swap(const char *op, lt_mpi_comm *comm, struct message out, struct message in);
lt_status wire_broadcast(const char *op, lt_mpi_comm *comm, struct message from_root);

#endif
