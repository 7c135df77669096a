/* SPDX-License-Identifier: MIT */
/*
 * What each op does to memory. MPI only moves bytes: its own reductions have no half types, need
 * not give all ranks the same bits, and leave NaN and overflow undefined. Here each element is
 * reduced by one rank, with libtensor's kernels.
 */
#include "exchange.h"

#include <string.h>
#include <sys/param.h>

#include "agree.h"
#include "wire.h"

/*
 * A reduction goes in rounds, whose rows are still in the cache when they are folded and sent on.
 * They use the first half of the stage. A bucket's small tensors are packed in the second half.
 */
#define ROW_BYTES ((size_t)256 << 10)
#define SMALL_BYTES ((size_t)64 << 10)

_Static_assert(SMALL_BYTES *BUCKET_TENSORS <= STAGE_BYTES / 2, "the small tensors fit");

static const struct {
	const char *name;
	lt_tensor *(*apply)(const lt_tensor *x, lt_axes axes, bool keepdim);
} folds[] = {
	[LT_MPI_SUM] = { "sum", lt_sum },    [LT_MPI_PROD] = { "prod", lt_prod },
	[LT_MPI_MIN] = { "min", lt_min },    [LT_MPI_MAX] = { "max", lt_max },
	[LT_MPI_MEAN] = { "mean", lt_mean },
};

const char *fold_name(lt_mpi_fold fold)
{
	return (size_t)fold < sizeof(folds) / sizeof(*folds) ? folds[fold].name : NULL;
}

/* Rank i's part is `length` bytes at first + i * stride, cut short at `end`. */
struct parts {
	size_t first, stride, length, end;
};

static struct message part_for(int peer, const char *base, const struct parts *parts, int owner)
{
	size_t start = MIN(parts->first + owner * parts->stride, parts->end);

	return (struct message){ peer, base + start, MIN(parts->length, parts->end - start) };
}

/* At each step, every rank sends to one rank and receives from one rank. */
static int rank_after(const lt_mpi_comm *comm, int step)
{
	return (comm->rank + comm->size + step) % comm->size;
}

/* Gathers this rank's part of every rank's input into the stage, with a row for each rank. */
static lt_status gather_parts(const struct exchange *exchange, const struct parts *parts)
{
	lt_mpi_comm *comm = exchange->comm;
	struct message own = part_for(comm->rank, exchange->in, parts, comm->rank);

	for (int step = 1; step < comm->size; step++) {
		int to = rank_after(comm, step), from = rank_after(comm, -step);

		TRY(wire_swap(
			exchange->op, comm, part_for(to, exchange->in, parts, to),
			(struct message){ from, exchange->stage + from * own.bytes, own.bytes }));
	}
	memcpy(exchange->stage + comm->rank * own.bytes, own.data, own.bytes);
	return LT_OK;
}

static lt_status fold_stage(const struct exchange *exchange, void *target, size_t bytes)
{
	size_t count = bytes / lt_dtype_size(exchange->dtype);
	lt_scope scope = lt_scope_open();
	lt_tensor *rows = lt_wrap(exchange->stage, STAGE_BYTES,
				  LT_SHAPE(exchange->comm->size, count), exchange->dtype, NULL);
	lt_status status = lt_copy_(lt_wrap(target, bytes, LT_SHAPE(count), exchange->dtype, NULL),
				    folds[exchange->fold].apply(rows, LT_AXES(0), false));

	lt_scope_close(scope);
	return status;
}

/* Sends this rank's part of the output to the other ranks, and receives their parts. */
static lt_status distribute_parts(const struct exchange *exchange, const struct parts *parts)
{
	lt_mpi_comm *comm = exchange->comm;

	for (int step = 1; step < comm->size; step++) {
		int to = rank_after(comm, step), from = rank_after(comm, -step);

		TRY(wire_swap(exchange->op, comm, part_for(to, exchange->out, parts, comm->rank),
			      part_for(from, exchange->out, parts, from)));
	}
	return LT_OK;
}

/* Returns the longest row that the stage has room for, in bytes that fit any dtype evenly. */
static size_t longest_row(const lt_mpi_comm *comm)
{
	return MIN(ROW_BYTES, STAGE_BYTES / 2 / comm->size / sizeof(double) * sizeof(double));
}

/*
 * A rank whose reduction runs out of memory goes on exchanging, and leaves the failure in
 * `status`, to tell the others at the end.
 */
static lt_status reduce_in_rounds(const struct exchange *exchange, lt_status *status)
{
	lt_mpi_comm *comm = exchange->comm;
	size_t element = lt_dtype_size(exchange->dtype), round = longest_row(comm) * comm->size;

	for (size_t done = 0; done < exchange->bytes; done += round) {
		size_t bytes = MIN(round, exchange->bytes - done);
		size_t share = (bytes / element + comm->size - 1) / comm->size * element;
		const struct parts parts = { done, share, share, done + bytes };
		struct message own = part_for(comm->rank, exchange->out, &parts, comm->rank);

		TRY(gather_parts(exchange, &parts));
		if (!*status && own.bytes)
			*status = fold_stage(exchange, (void *)own.data, own.bytes);
		TRY(distribute_parts(exchange, &parts));
	}
	return LT_OK;
}

lt_status exchange_all_reduce(const struct exchange *exchange)
{
	lt_status status = LT_OK;

	TRY(reduce_in_rounds(exchange, &status));
	return agree_on_outcome(exchange->op, exchange->comm, status);
}

static lt_status reduce_in_place(struct exchange exchange, char *data, size_t bytes,
				 lt_status *status)
{
	exchange.in = exchange.out = data;
	exchange.bytes = bytes;
	return reduce_in_rounds(&exchange, status);
}

/* The small tensors share their messages. The others are reduced where they lie. */
lt_status exchange_bucket(const struct exchange *exchange)
{
	char *packed = exchange->stage + STAGE_BYTES / 2, *end = packed;
	const size_t *sizes = exchange->sizes;
	lt_status status = LT_OK;

	for (int i = 0; i < exchange->tensor_count; i++)
		if (sizes[i] > SMALL_BYTES)
			TRY(reduce_in_place(*exchange, exchange->tensors[i], sizes[i], &status));
		else if (sizes[i])
			end = mempcpy(end, exchange->tensors[i], sizes[i]);
	TRY(reduce_in_place(*exchange, packed, end - packed, &status));
	for (int i = 0; i < exchange->tensor_count; i++)
		if (sizes[i] && sizes[i] <= SMALL_BYTES) {
			memcpy(exchange->tensors[i], packed, sizes[i]);
			packed += sizes[i];
		}
	return agree_on_outcome(exchange->op, exchange->comm, status);
}

lt_status exchange_reduce_scatter(const struct exchange *exchange)
{
	size_t row = exchange->bytes / exchange->comm->size, round = longest_row(exchange->comm);
	lt_status status = LT_OK;

	for (size_t done = 0; done < row; done += round) {
		const struct parts parts = { done, row, MIN(round, row - done), exchange->bytes };

		TRY(gather_parts(exchange, &parts));
		status = status ?: fold_stage(exchange, exchange->out + done, parts.length);
	}
	return agree_on_outcome(exchange->op, exchange->comm, status);
}

lt_status exchange_all_gather(const struct exchange *exchange)
{
	size_t row = exchange->bytes;

	memcpy(exchange->out + exchange->comm->rank * row, exchange->in, row);
	return distribute_parts(exchange,
				&(struct parts){ 0, row, row, row * exchange->comm->size });
}

lt_status exchange_broadcast(const struct exchange *exchange)
{
	return wire_broadcast(
		exchange->op, exchange->comm,
		(struct message){ exchange->peer, exchange->in ?: exchange->out, exchange->bytes });
}

lt_status exchange_send(const struct exchange *exchange)
{
	return wire_swap(exchange->op, exchange->comm,
			 (struct message){ exchange->peer, exchange->in, exchange->bytes },
			 (struct message){ 0 });
}

lt_status exchange_receive(const struct exchange *exchange)
{
	return wire_swap(exchange->op, exchange->comm, (struct message){ 0 },
			 (struct message){ exchange->peer, exchange->out, exchange->bytes });
}
