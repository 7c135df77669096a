/* SPDX-License-Identifier: MIT */
/* The public ops: their checks, their results' shapes, and their signatures. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "call.h"

/* This is a dtype and a shape as text, such as "f32 [2, 3]". */
struct type_text {
	char text[16 + LT_MAX_RANK * 22];
};

static struct type_text type_text(lt_dtype dtype, lt_shape shape)
{
	struct type_text type;
	char *end = type.text + sprintf(type.text, "%s [", lt_dtype_name(dtype));

	for (int i = 0; i < shape.ndim; i++)
		end += sprintf(end, "%s%" PRId64, i ? ", " : "", shape.dims[i]);
	memcpy(end, "]", 2);
	return type;
}

static lt_status check_tensor(const char *op, const char *name, const lt_tensor *x)
{
	if (is_invalid_arg(op, name, x))
		return failed();
	if (lt_is_fake(x))
		return lt_error_set_in(LT_ERR_DEVICE, op, "`%s` is fake, and has no values", name);
	if (lt_is_quantized(x))
		return lt_error_set_in(LT_ERR_DTYPE, op, "`%s` is quantized (dequantize it)", name);
	if (lt_requires_grad(x) && lt_grad_enabled())
		return lt_error_set_in(
			LT_ERR_STATE, op,
			"`%s` requires a gradient, which cannot pass between ranks (detach it)",
			name);
	return LT_OK;
}

/* Checks `x`, and writes the call's signature from `what` and the dtype and shape of `x`. */
static lt_status take_operand(struct call *call, const char *what, const lt_tensor *x)
{
	TRY(check_tensor(call->exchange.op, "x", x));
	call->exchange.dtype = lt_dtype_of(x);
	call->exchange.bytes = lt_nbytes(x);
	snprintf(call->signature.text, sizeof(call->signature.text), "%s of %s", what,
		 type_text(lt_dtype_of(x), lt_shape_of(x)).text);
	return LT_OK;
}

static lt_status check_rank(const char *op, const char *name, const lt_mpi_comm *comm, int rank)
{
	if (rank < 0 || rank >= comm->size)
		return lt_error_set_in(LT_ERR_INDEX, op, "`%s` is %d, and there are %d rank(s)",
				       name, rank, comm->size);
	return LT_OK;
}

/* In a collective, every rank has both an input and an output. */
struct collective {
	const char *name;
	lt_status (*run)(const struct exchange *exchange);
	int added_axes; /* 1 adds an axis of the ranks, and -1 removes it */
};

static const struct collective all_gather = { "an all-gather", exchange_all_gather, 1 };
static const struct collective all_reduce = { "an all-reduce", exchange_all_reduce, 0 };
static const struct collective reduce_scatter = { "a reduce-scatter", exchange_reduce_scatter, -1 };

static lt_status infer_shape(const struct exchange *exchange, int added_axes, lt_shape *shape)
{
	int ranks = exchange->comm->size;

	if (added_axes > 0) {
		if (shape->ndim == LT_MAX_RANK)
			return lt_error_set_in(LT_ERR_LIMIT, exchange->op,
					       "`x` has %d axes, which is the limit, and the "
					       "result needs one more",
					       LT_MAX_RANK);
		memmove(shape->dims + 1, shape->dims, shape->ndim++ * sizeof(int64_t));
		shape->dims[0] = ranks;
	} else if (added_axes < 0) {
		if (!shape->ndim || shape->dims[0] != ranks)
			return lt_error_set_in(LT_ERR_SHAPE, exchange->op,
					       "`x` is %s, not a row for each of %d rank(s)",
					       type_text(exchange->dtype, *shape).text, ranks);
		memmove(shape->dims, shape->dims + 1, --shape->ndim * sizeof(int64_t));
	}
	return LT_OK;
}

/* Checks the arguments, writes the signature, and sets `shape` to that of the result. */
static lt_status prepare(struct call *call, const struct collective *kind, const lt_tensor *x,
			 lt_shape *shape)
{
	const struct exchange *exchange = &call->exchange;
	const char *fold = fold_name(exchange->fold);
	char what[64];

	if (!fold)
		return lt_error_set_in(LT_ERR_ARGUMENT, exchange->op,
				       "`fold` is %d, which is not a value of lt_mpi_fold",
				       (int)exchange->fold);
	snprintf(what, sizeof(what), kind == &all_gather ? "%s" : "%s (%s)", kind->name, fold);
	TRY(take_operand(call, what, x));
	if (exchange->fold == LT_MPI_MEAN && !is_float(exchange->dtype))
		return lt_error_set_in(LT_ERR_DTYPE, exchange->op,
				       "`x` is %s, and the mean is for floats",
				       lt_dtype_name(exchange->dtype));
	*shape = lt_shape_of(x);
	return infer_shape(exchange, kind->added_axes, shape);
}

static lt_status check_out(const struct exchange *exchange, const lt_tensor *out, lt_shape shape)
{
	TRY(check_tensor(exchange->op, "out", out));
	if (lt_dtype_of(out) == exchange->dtype && lt_shape_equal(lt_shape_of(out), shape))
		return LT_OK;
	return lt_error_set_in(lt_dtype_of(out) == exchange->dtype ? LT_ERR_SHAPE : LT_ERR_DTYPE,
			       exchange->op, "`out` is %s, but the result is %s",
			       type_text(lt_dtype_of(out), lt_shape_of(out)).text,
			       type_text(exchange->dtype, shape).text);
}

static lt_status collective_into(const char *op, const struct collective *kind, lt_tensor *out,
				 lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold)
{
	struct call call = { { op, comm, .fold = fold }, kind->run, ALL_RANKS };
	lt_shape shape = { 0 };

	TRY(check_usable(op, comm));
	if (prepare(&call, kind, x, &shape) || check_out(&call.exchange, out, shape))
		return call_submit_failure(&call);
	return call_submit(&call, x, out);
}

static lt_tensor *collective(const char *op, const struct collective *kind, lt_mpi_comm *comm,
			     const lt_tensor *x, lt_mpi_fold fold)
{
	struct call call = { { op, comm, .fold = fold }, kind->run, ALL_RANKS };
	lt_tensor *result = NULL;
	lt_shape shape = { 0 };

	if (check_usable(op, comm))
		return NULL;
	if (!prepare(&call, kind, x, &shape))
		result = lt_empty(shape, lt_dtype_of(x), LT_PLACE(.device = lt_device_of(x)));
	if (!(result ? call_submit(&call, x, result) : call_submit_failure(&call)))
		return result;
	lt_release(result);
	return NULL;
}

lt_tensor *lt_mpi_all_reduce(lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold)
{
	return collective("mpi_all_reduce", &all_reduce, comm, x, fold);
}

lt_status lt_mpi_all_reduce_(lt_mpi_comm *comm, lt_tensor *x, lt_mpi_fold fold)
{
	return collective_into("mpi_all_reduce_", &all_reduce, x, comm, x, fold);
}

lt_status lt_mpi_all_reduce_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x,
				 lt_mpi_fold fold)
{
	return collective_into("mpi_all_reduce_into", &all_reduce, out, comm, x, fold);
}

lt_tensor *lt_mpi_all_gather(lt_mpi_comm *comm, const lt_tensor *x)
{
	return collective("mpi_all_gather", &all_gather, comm, x, LT_MPI_SUM);
}

lt_status lt_mpi_all_gather_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x)
{
	return collective_into("mpi_all_gather_into", &all_gather, out, comm, x, LT_MPI_SUM);
}

lt_tensor *lt_mpi_reduce_scatter(lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold)
{
	return collective("mpi_reduce_scatter", &reduce_scatter, comm, x, fold);
}

lt_status lt_mpi_reduce_scatter_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x,
				     lt_mpi_fold fold)
{
	return collective_into("mpi_reduce_scatter_into", &reduce_scatter, out, comm, x, fold);
}

lt_status lt_mpi_broadcast_(lt_mpi_comm *comm, lt_tensor *x, int root)
{
	const char *op = "mpi_broadcast_";
	struct call call = { { op, comm, .peer = root }, exchange_broadcast, ALL_RANKS };
	char what[64];

	TRY(check_usable(op, comm));
	snprintf(what, sizeof(what), "a broadcast from rank %d", root);
	if (check_rank(op, "root", comm, root) || take_operand(&call, what, x))
		return call_submit_failure(&call);
	return root == comm->rank ? call_submit(&call, x, NULL) : call_submit(&call, NULL, x);
}

static lt_status transfer(const char *op, lt_mpi_comm *comm, lt_tensor *x, int peer, bool sends)
{
	struct call call = { { op, comm, .peer = peer },
			     sends ? exchange_send : exchange_receive,
			     peer };
	const char *name = sends ? "to" : "from";
	char what[64];

	TRY(check_usable(op, comm));
	TRY(check_rank(op, name, comm, peer));
	if (peer == comm->rank)
		return lt_error_set_in(LT_ERR_ARGUMENT, op, "`%s` is this rank itself", name);
	snprintf(what, sizeof(what), "a transfer to rank %d", sends ? peer : comm->rank);
	if (take_operand(&call, what, x))
		return call_submit_failure(&call);
	return sends ? call_submit(&call, x, NULL) : call_submit(&call, NULL, x);
}

lt_status lt_mpi_send(lt_mpi_comm *comm, const lt_tensor *x, int to)
{
	return transfer("mpi_send", comm, (lt_tensor *)x, to, true);
}

lt_status lt_mpi_receive_(lt_mpi_comm *comm, lt_tensor *x, int from)
{
	return transfer("mpi_receive_", comm, x, from, false);
}

/* Comparing the signatures already makes every rank wait for the others. */
lt_status lt_mpi_barrier(lt_mpi_comm *comm)
{
	const char *op = "mpi_barrier";
	struct call call = { { op, comm }, NULL, ALL_RANKS, { LT_OK, "a barrier" } };

	return check_usable(op, comm) ?: call_submit(&call, NULL, NULL);
}
