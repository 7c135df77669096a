/* SPDX-License-Identifier: MIT */
/* Putting an op into the current stream. */
#ifndef LT_MPI_CALL_H
#define LT_MPI_CALL_H

#include "agree.h"
#include "exchange.h"

struct call {
	struct exchange exchange;
	lt_status (*run)(const struct exchange *exchange);
	int partner; /* who must make the same claim: one rank, or ALL_RANKS */
	struct claim claim;
	uint64_t number;
};

/* Fails if this rank could not even tell the others of a failure. */
lt_status check_usable(const char *op, const lt_mpi_comm *comm);

/* Either tensor may be NULL, if the op has none. */
lt_status call_submit(struct call *call, const lt_tensor *in, lt_tensor *out);

/* Takes the op's place, to give the others the thread's error. Returns its status. */
lt_status call_refuse(struct call *call);

#endif
