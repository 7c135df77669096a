/* SPDX-License-Identifier: MIT */
/* A program's own function as an op. */
#include <libtensor/extension.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "core/eventcount.h"
#include "core/options.h"
#include "lower/result.h"
#include "stream/open.h"
#include "stream/order.h"
#include "stream/recorder.h"
#include "stream/trace.h"
#include "stream/work.h"
#include "tape/record.h"

struct host_call {
	lt_host_function *function;
	void *context;
	size_t context_size, input_count;
	char name[64];
	/*
	 * The tensor that the trace describes: the first output or, without outputs, the first
	 * input.
	 */
	struct view traced;
};

_Static_assert(sizeof(struct use[LT_MAX_HOST_TENSORS]) + sizeof(struct host_call) +
			       alignof(max_align_t) + LT_MAX_HOST_CONTEXT <=
		       WORK_ROOM,
	       "a host call fits a queue's slot");

static lt_status run_call(const struct work *work, const struct device *device)
{
	const struct host_call *call = work->subject;
	void *addresses[LT_MAX_HOST_TENSORS];
	lt_host_data data = { sizeof(data), (const void *const *)addresses,
			      addresses + call->input_count, LT_OK, "" };
	int64_t start_ns = is_tracing ? clock_ns() : 0;
	struct failure *failure = NULL;
	lt_status status;

	for (size_t i = 0; i < work->own.count; i++) {
		const struct use *use = &work->own.first[i];

		addresses[i] = use->storage->base + use->offset;
		if (!failure && use->access & READS)
			failure = failure_retain(use->storage->failure);
	}
	if (failure) {
		data.status = failure->error.status;
		data.message = failure->error.message;
	}
	status = call->function(&data, call->context);
	if (start_ns)
		trace_span(call->name, &call->traced, host_for((struct device *)device), start_ns);
	if (failure) {
		record_kept_error(&failure->error);
		status = failure->error.status;
	} else if (status && status != lt_error_status()) {
		(void)fail(status, call->name,
			   "failed, and recorded no error (use `lt_error_set()`)");
	}
	failure_release(failure);
	return status;
}

static const void *keep_call(const void *subject, void *room)
{
	struct host_call *kept = memcpy(room, subject, sizeof(*kept));
	char *end = (char *)(kept + 1);

	if (kept->context_size)
		kept->context = memcpy(end + -(uintptr_t)end % alignof(max_align_t), kept->context,
				       kept->context_size);
	return kept;
}

static lt_status check_operand(const char *op, const lt_tensor *x, bool is_output)
{
	if (invalid_arg(op, is_output ? "outputs" : "inputs", x) || check_has_values(op, x->view) ||
	    check_outside_capture(op, x->view->storage))
		return failed();
	if (device_memory_of(x->view->storage->device))
		return fail(LT_ERR_DEVICE, op,
			    "one of the `%s` is on %s, not in host memory (move it with "
			    "`lt_to_device()`)",
			    is_output ? "outputs" : "inputs", device_of(x)->name);
	if (tape_follows(&x, 1))
		return fail(LT_ERR_STATE, op,
			    "one of the `%s` requires a gradient, which cannot pass through "
			    "(detach it)",
			    is_output ? "outputs" : "inputs");
	return is_output ? check_writable(op, x->view) : LT_OK;
}

static struct use use_of(const struct view *view, bool is_output)
{
	bool is_whole = view_bytes(view) == view->storage->bytes;
	unsigned writes = is_whole ? WRITES | OVERWRITES : WRITES;

	return (struct use){ view->storage, view->offset, is_output ? writes : READS };
}

static lt_status submit_call(const struct host_call *call, const struct use *uses, size_t count,
			     bool runs_after_failure)
{
	static const struct work_kind kinds[] = {
		{ run_call, keep_call },
		{ run_call, keep_call, .survives_failure = true },
	};
	lt_stream *stream = lt_current_stream();

	if (!stream)
		return failed();
	for (size_t i = call->input_count; i < count; i++)
		uses[i].storage->version++;
	/*
	 * A queue keeps only a pointer to the op's name, so a queued call cannot use the caller's
	 * string.
	 */
	return work_submit(stream,
			   &(struct work){ &kinds[runs_after_failure],
					   stream->queue ? "call_host" : call->name,
					   call,
					   { uses, count } },
			   NULL);
}

lt_status lt_call_host(lt_host_function *function, void *context, lt_tensor *const *inputs,
		       size_t input_count, lt_tensor *const *outputs, size_t output_count,
		       const lt_host_options *options)
{
	struct host_call call = { function, context, .input_count = input_count };
	struct use uses[LT_MAX_HOST_TENSORS];
	lt_host_options known = { 0 };
	const char *op = call.name;

	TRY(READ_OPTIONS("call_host", &known, options));
	snprintf(call.name, sizeof(call.name), "%s", known.name ?: "call_host");
	call.context_size = known.context_size;
	if (invalid_arg(op, "function", (void *)function) ||
	    (input_count && INVALID_ARG(op, inputs)) ||
	    (output_count && INVALID_ARG(op, outputs)) ||
	    (call.context_size && INVALID_ARG(op, context)) || check_outside_capture(op, NULL))
		return failed();
	if (input_count > LT_MAX_HOST_TENSORS || output_count > LT_MAX_HOST_TENSORS - input_count)
		return fail(LT_ERR_LIMIT, op,
			    "`input_count` and `output_count` are over the limit of %d",
			    LT_MAX_HOST_TENSORS);
	if (call.context_size > LT_MAX_HOST_CONTEXT)
		return fail(LT_ERR_LIMIT, op, "`context_size` is %zu, over the limit of %d",
			    call.context_size, LT_MAX_HOST_CONTEXT);
	for (size_t i = 0; i < input_count + output_count; i++) {
		const lt_tensor *x = i < input_count ? inputs[i] : outputs[i - input_count];

		TRY(check_operand(op, x, i >= input_count));
		uses[i] = use_of(x->view, i >= input_count);
		if (!i || i == input_count)
			call.traced = *x->view;
	}
	return submit_call(&call, uses, input_count + output_count, known.runs_after_failure);
}
