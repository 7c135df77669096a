/* SPDX-License-Identifier: MIT */
/* What a communicator holds. */
#ifndef LT_MPI_COMM_H
#define LT_MPI_COMM_H

#include <stdatomic.h>

#include "status.h"

/* The stage's size bounds the memory that a reduction takes, whatever the tensor's size. */
#define STAGE_BYTES ((size_t)8 << 20)

/* This has the layout of MPI_LONG_INT. */
struct ranked {
	long value;
	int rank;
};

struct lt_mpi_comm {
	MPI_Comm handle;
	int rank, size;
	atomic_long references; /* Graphs and reducers keep the struct after it has been freed. */
	atomic_bool is_freed;
	bool can_overlap;      /* Buckets are sent by another thread. */
	lt_stream *background; /* That thread's stream is made on first use. */

	/*
	 * The other ranks' parts arrive in this staging buffer to be reduced. Every op lists it as
	 * an output, which keeps the ops in the order of their calls across streams.
	 */
	lt_tensor *stage;

	uint64_t calls;		/* how many calls have been made */
	_Atomic uint64_t begun; /* the number of the latest call that began to run */
	int failure;		/* MPI's first error, after which its state is unknown */

	_Atomic double timeout; /* in seconds, or negative */
	atomic_bool has_timed_out;
	/* MPI cannot cancel a collective, so the values of one that timed out must stay here. */
	struct ranked compared[2];
};

lt_mpi_comm *comm_retain(lt_mpi_comm *comm);
void comm_release(lt_mpi_comm *comm);

#endif
