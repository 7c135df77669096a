/* SPDX-License-Identifier: MIT */
/* Making sure that the ranks mean the same, so that they fail together or not at all. */
#ifndef LT_MPI_AGREE_H
#define LT_MPI_AGREE_H

#include "comm.h"

#define ALL_RANKS (-1)

/* What a rank is about to do, in words; or, with a status, why it cannot. */
struct claim {
	lt_status status;
	char text[508];
};

struct claim failed_claim(lt_status status, const char *message);

/*
 * Compares it with that of `peer`, or of ALL_RANKS. If it is itself a failure, that status comes
 * back and no error is recorded.
 */
lt_status agree(const char *op, lt_mpi_comm *comm, int peer, const struct claim *own);

/* Fails on all ranks if any has just failed. */
lt_status agree_on_outcome(const char *op, lt_mpi_comm *comm, lt_status status);

#endif
