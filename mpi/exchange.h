/* SPDX-License-Identifier: MIT */
/* What each op does to row-major host memory, once the ranks agree on it. */
#ifndef LT_MPI_EXCHANGE_H
#define LT_MPI_EXCHANGE_H

#include "comm.h"

/* Each is an input and an output of a host call, which also has the stage. */
#define BUCKET_TENSORS ((LT_MAX_HOST_TENSORS - 1) / 2)

struct exchange {
	const char *op;
	lt_mpi_comm *comm;
	lt_dtype dtype;
	size_t bytes; /* the size of the input, or of the output if there is no input */
	lt_mpi_fold fold;
	int peer; /* the root of a broadcast, or the other end of a transfer */

	/* Only an all-reduce may have the same memory as `in` and `out`. */
	const char *in;
	char *out, *stage;

	/* A bucket has several tensors, each of which is reduced in place. */
	void *const *tensors;
	size_t sizes[BUCKET_TENSORS];
	int tensor_count;
};

lt_status exchange_all_reduce(const struct exchange *exchange);
lt_status exchange_bucket(const struct exchange *exchange);
lt_status exchange_reduce_scatter(const struct exchange *exchange);
lt_status exchange_all_gather(const struct exchange *exchange);
lt_status exchange_broadcast(const struct exchange *exchange);
lt_status exchange_send(const struct exchange *exchange);
lt_status exchange_receive(const struct exchange *exchange);

/* Returns NULL if there is no such fold. */
const char *fold_name(lt_mpi_fold fold);

#endif
