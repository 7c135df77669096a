/* SPDX-License-Identifier: MIT */
/* Handing a command to a capture, a queue or a device. */
#include "stream/submit.h"

#include <string.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "core/stack.h"
#include "core/util.h"
#include "stream/notes.h"
#include "stream/order.h"
#include "stream/queue.h"
#include "stream/recorder.h"
#include "stream/stream.h"
#include "stream/trace.h"
#include "stream/work.h"

struct kept_command {
	struct command command;
	struct program program;
	struct view views[MAX_INPUTS + MAX_OUTPUTS];
};

_Static_assert(sizeof(struct kept_command) + (MAX_INPUTS + MAX_OUTPUTS) * sizeof(struct use) <=
		       WORK_ROOM,
	       "a command fits a queue's slot");

struct device *command_device(const struct command *command)
{
	struct device *target = command->out[0]->storage->device;

	if (command->kind == COMMAND_TRANSFER && !device_memory_of(target))
		return command->in[0]->storage->device;
	return target;
}

struct backend_call {
	const struct device *device;
	const struct command *command;
};

static lt_status make_backend_call(void *context)
{
	const struct backend_call *call = context;

	return call->device->backend->run[call->command->kind](call->device, call->command);
}

static lt_status run_on(const struct device *device, const struct command *command)
{
	size_t bytes = device_memory_of(device) ? GPU_STACK_BYTES : CPU_STACK_BYTES;

	if (likely(stack_has_room(bytes)))
		return device->backend->run[command->kind](device, command);
	return call_with_stack(command->op, bytes, make_backend_call,
			       &(struct backend_call){ device, command });
}

/*
 * Runs a command that may read per-node replicas, or that is traced. It is not inlined, so that
 * other commands do not pay for its large stack frame.
 */
__attribute__((noinline)) static lt_status run_local_and_traced(const struct device *device,
								struct command command)
{
	int64_t start_ns = is_tracing ? clock_ns() : 0;
	struct view views[MAX_INPUTS];
	lt_status status;

	for (int i = 0; i < command.input_count; i++) {
		struct storage *local = storage_near(command.in[i]->storage, device->node);

		if (local == command.in[i]->storage)
			continue;
		views[i] = *command.in[i];
		views[i].storage = local;
		command.in[i] = &views[i];
	}
	status = run_on(device, &command);
	if (start_ns)
		trace_span(command.op, command.out[0], device, start_ns);
	return status;
}

lt_status run_command(const struct command *command, const struct device *preferred)
{
	const struct device *device = command_device(command);

	/* A stream on a NUMA node runs its commands on that node's threads. */
	if (preferred->node != ANY_NODE && devices_mix(preferred, device))
		device = preferred;
	if (likely(device->node == ANY_NODE && !is_tracing))
		return run_on(device, command);
	return run_local_and_traced(device, *command);
}

unsigned access_of_output(const struct command *command, int output)
{
	const struct view *view = command->out[output];
	bool is_whole = view_bytes(view) == view->storage->bytes;

	return is_whole && command->kind != COMMAND_SCATTER ? WRITES | OVERWRITES : WRITES;
}

static lt_status run_subject(const struct work *work, const struct device *device)
{
	return run_command(work->subject, device);
}

static const void *keep_command(const void *subject, void *room)
{
	const struct command *command = subject;
	struct kept_command *kept = room;
	struct view *view = kept->views;

	kept->command = *command;
	for (int i = 0; i < command->input_count; i++, view++)
		kept->command.in[i] = memcpy(view, command->in[i], sizeof(*view));
	for (int i = 0; i < command->output_count; i++, view++)
		kept->command.out[i] = memcpy(view, command->out[i], sizeof(*view));
	if (command->program)
		kept->command.program =
			memcpy(&kept->program, command->program, program_bytes(command->program));
	return kept;
}

static lt_stream *stream_for(const struct command *command)
{
	const struct storage *target = command->out[0]->storage;
	lt_stream *stream = queued_stream_for(target->device);

	if (target->version == 1 && fence_stream(stream_notes(target)->placed_on))
		return fence_stream(stream_notes(target)->placed_on);
	if (!stream && command->kind == COMMAND_TRANSFER)
		stream = queued_stream_for(command->in[0]->storage->device);
	return stream ?: &command_device(command)->default_stream;
}

static lt_status submit_in_order(const struct command *command)
{
	static const struct work_kind kind = { run_subject, keep_command };
	struct use uses[MAX_INPUTS + MAX_OUTPUTS];
	bool must_run_now = false;
	size_t count = 0;

	if (thread_recorder && (command->input_count || !is_borrowed(command->out[0]->storage)))
		return is_borrowed(command->out[0]->storage) ?
			       check_outside_capture(command->op, NULL) :
			       thread_recorder->command(thread_recorder, command);
	for (int i = 0; i < command->input_count; i++)
		uses[count++] = (struct use){ command->in[i]->storage, .access = READS };
	for (int i = 0; i < command->output_count; i++)
		uses[count++] = (struct use){ command->out[i]->storage,
					      .access = access_of_output(command, i) };
	for (size_t i = 0; i < count; i++) {
		if (stream_notes(uses[i].storage)->is_captured)
			return check_outside_capture(command->op, uses[i].storage);
		must_run_now |= is_borrowed(uses[i].storage);
	}
	return work_submit(must_run_now ? &command_device(command)->default_stream :
					  stream_for(command),
			   &(struct work){ &kind, command->op, command, { uses, count } }, NULL);
}

/*
 * Returns true if a command on this storage may need ordering, or more than a direct call of the
 * back end.
 */
static bool needs_order(const struct storage *storage)
{
	return stream_notes(storage)->is_captured ||
	       atomic_load_explicit(&stream_notes(storage)->is_tracked, memory_order_relaxed) ||
	       atomic_load_explicit(&stream_notes(storage)->mirror, memory_order_relaxed);
}

lt_status submit(const struct command *command)
{
	const struct device *device = command->out[0]->storage->device;
	bool is_plain = !thread_recorder && !queued_stream_for(NULL);

	for (int i = 0; i < command->output_count; i++) {
		atomic_fetch_add_explicit(&command->out[i]->storage->version, 1,
					  memory_order_relaxed);
		is_plain &= !needs_order(command->out[i]->storage);
	}
	if (is_fake(device) || !view_numel(command->out[0]))
		return LT_OK;
	for (int i = 0; i < command->input_count; i++)
		is_plain &= !needs_order(command->in[i]->storage);
	return likely(is_plain) ? run_command(command, device) : submit_in_order(command);
}
