/* SPDX-License-Identifier: MIT */
/* A program's own function as an op. */
#include "ops/data/host_call.h"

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
#include "tape/record.h"

_Static_assert(sizeof(struct use[LT_MAX_HOST_TENSORS]) + sizeof(struct host_call) +
			       alignof(max_align_t) + LT_MAX_HOST_CONTEXT <=
		       WORK_ROOM,
	       "a host call fits a queue's slot");

lt_status host_call_run(const struct host_call *call, const struct use *uses,
			const struct device *device)
{
	void *addresses[LT_MAX_HOST_TENSORS];
	lt_host_data data = { sizeof(data), (const void *const *)addresses,
			      addresses + call->input_count, LT_OK, "" };
	int64_t start_ns = is_tracing ? clock_ns() : 0;
	struct failure *failure = NULL;
	lt_status status;

	for (size_t i = 0; i < call->input_count + call->output_count; i++) {
		const struct use *use = &uses[i];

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

size_t host_call_bytes(const struct host_call *call)
{
	return sizeof(*call) + alignof(max_align_t) + call->options.context_size;
}

struct host_call *host_call_copy(const struct host_call *call, void *room)
{
	struct host_call *kept = memcpy(room, call, sizeof(*kept));
	char *end = (char *)(kept + 1);

	if (kept->options.context_size)
		kept->context = memcpy(end + -(uintptr_t)end % alignof(max_align_t), kept->context,
				       kept->options.context_size);
	return kept;
}

static lt_status run_call(const struct work *work, const struct device *device)
{
	return host_call_run(work->subject, work->own.first, device);
}

static const void *keep_call(const void *subject, void *room)
{
	return host_call_copy(subject, room);
}

static lt_status check_operand(const char *op, const lt_tensor *x, bool is_output)
{
	if (invalid_arg(op, is_output ? "outputs" : "inputs", x) || check_has_values(op, x->view) ||
	    (!thread_recorder && check_outside_capture(op, x->view->storage)))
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

static lt_status submit_call(const struct host_call *call, const struct view *const *views,
			     size_t count)
{
	static const struct work_kind kinds[] = {
		{ run_call, keep_call },
		{ run_call, keep_call, .survives_failure = true },
	};
	lt_stream *stream = lt_current_stream();
	struct use uses[LT_MAX_HOST_TENSORS];

	if (!stream)
		return failed();
	for (size_t i = 0; i < count; i++) {
		uses[i] = use_of(views[i], i >= call->input_count);
		if (i >= call->input_count)
			uses[i].storage->version++;
	}
	if (thread_recorder)
		return thread_recorder->host_call(thread_recorder, call, views);
	/*
	 * A queue keeps only a pointer to the op's name, so a queued call cannot use the caller's
	 * string.
	 */
	return work_submit(stream,
			   &(struct work){ &kinds[call->options.runs_after_failure],
					   stream->queue ? "call_host" : call->name,
					   call,
					   { uses, count } },
			   NULL);
}

lt_status lt_call_host(lt_host_function *function, void *context, lt_tensor *const *inputs,
		       size_t input_count, lt_tensor *const *outputs, size_t output_count,
		       const lt_host_options *options)
{
	struct host_call call = { function, context, input_count, output_count };
	const struct view *views[LT_MAX_HOST_TENSORS];
	const lt_host_options *known = &call.options;
	const char *op = call.name;

	TRY(READ_OPTIONS("call_host", &call.options, options));
	snprintf(call.name, sizeof(call.name), "%s", known->name ?: "call_host");
	if (invalid_arg(op, "function", (void *)function) ||
	    (input_count && INVALID_ARG(op, inputs)) ||
	    (output_count && INVALID_ARG(op, outputs)) ||
	    (known->context_size && INVALID_ARG(op, context)))
		return failed();
	if (thread_recorder && context && !known->is_capturable)
		return fail(LT_ERR_STATE, op,
			    "the call cannot be captured, since a graph could outlast its context");
	if (input_count > LT_MAX_HOST_TENSORS || output_count > LT_MAX_HOST_TENSORS - input_count)
		return fail(LT_ERR_LIMIT, op,
			    "`input_count` and `output_count` are over the limit of %d",
			    LT_MAX_HOST_TENSORS);
	if (known->context_size > LT_MAX_HOST_CONTEXT)
		return fail(LT_ERR_LIMIT, op, "`context_size` is %zu, over the limit of %d",
			    known->context_size, LT_MAX_HOST_CONTEXT);
	for (size_t i = 0; i < input_count + output_count; i++) {
		const lt_tensor *x = i < input_count ? inputs[i] : outputs[i - input_count];

		TRY(check_operand(op, x, i >= input_count));
		views[i] = x->view;
		if (!i || i == input_count)
			call.traced = *x->view;
	}
	return submit_call(&call, views, input_count + output_count);
}
