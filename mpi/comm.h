/* SPDX-License-Identifier: MIT */
/* What a communicator holds. */
#ifndef LT_MPI_COMM_H
#define LT_MPI_COMM_H

#include <stdatomic.h>

#include "status.h"

/* Bounds the memory of a fold, whatever the tensor's size. */
#define STAGE_BYTES ((size_t)8 << 20)

struct lt_mpi_comm {
	MPI_Comm handle;
	int rank, size;

	/*
	 * Where the others' parts arrive to be folded. Every op lists it as an output, which is
	 * what keeps them in the order of their calls across streams.
	 */
	lt_tensor *stage;

	uint64_t calls;		/* made so far */
	_Atomic uint64_t begun; /* the number of the latest that began to run */
	int failure;		/* MPI's first error, after which its state is unknown */
};

#endif
