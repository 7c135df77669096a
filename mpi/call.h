/* SPDX-License-Identifier: MIT */
/* Putting an op into the current stream. */
#ifndef LT_MPI_CALL_H
#define LT_MPI_CALL_H

#include "agree.h"
#include "exchange.h"

struct call {
	struct exchange exchange;
	lt_status (*run)(const struct exchange *exchange);
	int partner; /* the rank whose signature must match, or ALL_RANKS */
	struct signature signature;
	uint64_t number;
};

static inline bool is_float(lt_dtype dtype)
{
	return dtype == LT_F16 || dtype == LT_BF16 || dtype == LT_F32 || dtype == LT_F64;
}

bool is_on_host(const lt_tensor *x);

/* Fails if this rank cannot communicate at all, not even to report a failure to the others. */
lt_status check_usable(const char *op, const lt_mpi_comm *comm);

/* Either tensor may be NULL, if the op has none. */
lt_status call_submit(struct call *call, const lt_tensor *in, lt_tensor *out);

/* Exchanges dense host tensors in place, beside the current stream's or the graph's other work. */
lt_status call_submit_bucket(struct call *call, lt_tensor *const *tensors, int count);

/*
 * Queues the thread's error in place of the op, so that the other ranks fail too. It returns the
 * error's status. A capture takes nothing, since the program may yet make the call outside it.
 */
lt_status call_submit_failure(struct call *call);

#endif
