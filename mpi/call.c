/* SPDX-License-Identifier: MIT */
/* Putting an op into the current stream, as a host function on contiguous host memory. */
#include "call.h"

#include <string.h>

#include "runtime.h"

struct queued_call {
	struct call call;
	bool has_in, has_out;
};

static lt_status run_call(const lt_host_data *data, void *context)
{
	const struct queued_call *queued = context;
	const struct call *call = &queued->call;
	struct exchange exchange = call->exchange;
	struct signature signature =
		data->status ? failed_signature(data->status, data->message) : call->signature;
	lt_status status;

	exchange.comm->begun = call->number;
	status = agree(exchange.op, exchange.comm, call->partner, &signature);
	/* This rank's own failure has been reported already, or is about to be. */
	if (signature.status)
		return LT_OK;
	if (status || !exchange.bytes)
		return status;
	exchange.in = queued->has_in ? data->inputs[0] : NULL;
	exchange.out = queued->has_out ? data->outputs[0] : NULL;
	exchange.stage = data->outputs[queued->has_out];
	return call->run(&exchange);
}

static lt_status enqueue(const struct call *call, const lt_tensor *in, lt_tensor *out)
{
	struct queued_call queued = { *call, in, out };
	lt_tensor *outputs[] = { out, call->exchange.comm->stage };
	lt_stream *stream = lt_current_stream();
	lt_status status;

	if (!stream || (!allows_any_thread() && lt_use_device("cpu")))
		return failed();
	status = lt_call_host(run_call, &queued, (lt_tensor **)&in, queued.has_in, outputs + !out,
			      1 + queued.has_out,
			      LT_HOST(.name = call->exchange.op, .context_size = sizeof(queued),
				      .runs_after_failure = true));
	lt_use_stream(stream);
	return status;
}

lt_status check_usable(const char *op, const lt_mpi_comm *comm)
{
	if (INVALID_ARG(op, comm))
		return failed();
	if (lt_is_capturing())
		return lt_error_set_in(LT_ERR_STATE, op, "a graph cannot exchange tensors");
	return check_running(op);
}

lt_status call_submit_failure(struct call *call)
{
	lt_status status = failed();

	call->signature = failed_signature(status, lt_error_message());
	call->number = ++call->exchange.comm->calls;
	return enqueue(call, NULL, NULL) ?: status;
}

static bool is_on_host(const lt_tensor *x)
{
	const char *device = lt_device_of(x) ?: "";

	return strncmp(device, "cpu", 3) == 0 || strcmp(device, "reference") == 0;
}

/*
 * Returns `out` if it is contiguous host memory, and else a temporary to copy to `out` afterwards.
 * That copy must not fail, since the other ranks will have their results by then. So this first
 * copies `out` onto itself, to check that it can be written. A tensor that has failed cannot be
 * read, and skips the check.
 */
static lt_tensor *writable_for(const char *op, lt_tensor *out)
{
	if (is_on_host(out) && lt_is_contiguous(out))
		return out;
	if (lt_progress_of(out) != LT_FAILED && lt_copy_(out, out)) {
		lt_error_set_in(failed(), op, "%s", lt_last_error()->text);
		return NULL;
	}
	return lt_empty_like(out, LT_NO_DTYPE, LT_PLACE(.device = "cpu"));
}

/*
 * Returns `in` as contiguous host memory. It is copied if the op writes to another view of its
 * storage.
 */
static const lt_tensor *readable_for(const lt_tensor *in, const lt_tensor *target)
{
	if (!is_on_host(in))
		return lt_contiguous(lt_to_device(in, "cpu"));
	if (target && lt_is_alias_of(in, target) && !lt_is_same(in, target))
		return lt_clone(in);
	return lt_contiguous(in);
}

/* The copies that this makes belong to the caller's scope. */
static lt_status submit_staged(struct call *call, const lt_tensor *in, lt_tensor *out)
{
	lt_tensor *target = out ? writable_for(call->exchange.op, out) : NULL;
	const lt_tensor *source = in ? readable_for(in, target) : NULL;
	lt_mpi_comm *comm = call->exchange.comm;

	if ((out && !target) || (in && !source))
		return call_submit_failure(call);
	call->number = ++comm->calls;
	if (enqueue(call, source, target))
		return comm->begun == call->number ? failed() : call_submit_failure(call);
	return target == out ? LT_OK : lt_copy_(out, target);
}

lt_status call_submit(struct call *call, const lt_tensor *in, lt_tensor *out)
{
	lt_scope scope = lt_scope_open();
	lt_status status = submit_staged(call, in, out);

	lt_scope_close(scope);
	return status;
}
