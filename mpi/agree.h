/* SPDX-License-Identifier: MIT */
/* Checking that all ranks make the same call, so that they fail together or not at all. */
#ifndef LT_MPI_AGREE_H
#define LT_MPI_AGREE_H

#include "comm.h"

#define ALL_RANKS (-1)

/*
 * A signature describes in words the call that a rank is about to make. If `status` is set, the
 * text says instead why the rank cannot make it.
 */
struct signature {
	lt_status status;
	char text[508];
};

struct signature failed_signature(lt_status status, const char *message);

/*
 * Compares `own` with the signature of `peer`, or with those of ALL_RANKS. If `own` is itself a
 * failure, this returns its status and records no error.
 */
lt_status agree(const char *op, lt_mpi_comm *comm, int peer, const struct signature *own);

/* Fails on all ranks if `status` is a failure on any rank. */
lt_status agree_on_outcome(const char *op, lt_mpi_comm *comm, lt_status status);

#endif
