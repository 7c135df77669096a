/* SPDX-License-Identifier: MIT */
/* Putting an op into the current stream, as a host function on contiguous host memory. */
#include "call.h"

#include <string.h>

#include "runtime.h"

struct queued_call {
	struct call call;
	int input_count, output_count; /* The stage is one more output. */
};

static lt_status run_call(const lt_host_data *data, void *context)
{
	const struct queued_call *queued = context;
	const struct call *call = &queued->call;
	struct exchange exchange = call->exchange;
	struct signature signature =
		data->status ? failed_signature(data->status, data->message) : call->signature;
	lt_status status;

	TRY(check_usable(exchange.op, exchange.comm));
	exchange.comm->begun = call->number;
	status = agree(exchange.op, exchange.comm, call->partner, &signature);
	/* This rank's own failure has been reported already, or is about to be. */
	if (signature.status)
		return LT_OK;
	if (status || !exchange.bytes)
		return status;
	exchange.in = queued->input_count ? data->inputs[0] : NULL;
	exchange.out = queued->output_count ? data->outputs[0] : NULL;
	exchange.tensors = data->outputs;
	exchange.tensor_count = queued->output_count;
	exchange.stage = data->outputs[queued->output_count];
	return call->run(&exchange);
}

static void retain_comm(void *queued)
{
	comm_retain(((struct queued_call *)queued)->call.exchange.comm);
}

static void release_comm(void *queued)
{
	comm_release(((struct queued_call *)queued)->call.exchange.comm);
}

/* Without a stream of its own, for want of memory, a bucket is sent on the current one. */
static lt_status choose_stream(lt_mpi_comm *comm, bool overlaps)
{
	if (!allows_any_thread())
		return lt_use_device("cpu");
	if (!overlaps || lt_is_capturing())
		return LT_OK;
	comm->background = comm->background ?: lt_stream_new("cpu", NULL);
	return comm->background ? lt_use_stream(comm->background) : LT_OK;
}

static lt_status enqueue(struct queued_call queued, lt_tensor *const *inputs,
			 lt_tensor *const *given_outputs)
{
	const struct exchange *exchange = &queued.call.exchange;
	bool overlaps = queued.call.run == exchange_bucket && exchange->comm->can_overlap;
	lt_tensor *outputs[BUCKET_TENSORS + 1];
	lt_stream *stream = lt_current_stream();
	lt_status status;

	if (!stream || choose_stream(exchange->comm, overlaps))
		return failed();
	for (int i = 0; i < queued.output_count; i++)
		outputs[i] = given_outputs[i];
	outputs[queued.output_count] = exchange->comm->stage;
	status = lt_call_host(
		run_call, &queued, inputs, queued.input_count, outputs, queued.output_count + 1,
		LT_HOST(.name = exchange->op, .context_size = sizeof(queued),
			.runs_after_failure = true, .retain = retain_comm, .release = release_comm,
			.is_capturable = true, .overlaps = overlaps));
	lt_use_stream(stream);
	return status;
}

/* If the call fails before it has begun, the other ranks must still be told. */
static lt_status submit(struct call *call, lt_tensor *const *inputs, int input_count,
			lt_tensor *const *outputs, int output_count)
{
	lt_mpi_comm *comm = call->exchange.comm;

	call->number = ++comm->calls;
	if (!enqueue((struct queued_call){ *call, input_count, output_count }, inputs, outputs))
		return LT_OK;
	return comm->begun == call->number ? failed() : call_submit_failure(call);
}

lt_status check_usable(const char *op, const lt_mpi_comm *comm)
{
	if (INVALID_ARG(op, comm))
		return failed();
	if (comm->is_freed)
		return lt_error_set_in(LT_ERR_STATE, op, "the communicator has been freed");
	return check_running(op);
}

lt_status call_submit_failure(struct call *call)
{
	lt_status status = failed();

	if (lt_is_capturing())
		return status;
	call->signature = failed_signature(status, lt_error_message());
	call->number = ++call->exchange.comm->calls;
	return enqueue((struct queued_call){ *call }, NULL, NULL) ?: status;
}

bool is_on_host(const lt_tensor *x)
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
	if ((lt_is_capturing() || lt_progress_of(out) != LT_FAILED) && lt_copy_(out, out)) {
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

	if ((out && !target) || (in && !source))
		return call_submit_failure(call);
	TRY(submit(call, (lt_tensor **)&source, !!source, &target, !!target));
	return target == out ? LT_OK : lt_copy_(out, target);
}

lt_status call_submit_bucket(struct call *call, lt_tensor *const *tensors, int count)
{
	return submit(call, tensors, count, tensors, count);
}

lt_status call_submit(struct call *call, const lt_tensor *in, lt_tensor *out)
{
	lt_scope scope = lt_scope_open();
	lt_status status = submit_staged(call, in, out);

	lt_scope_close(scope);
	return status;
}
