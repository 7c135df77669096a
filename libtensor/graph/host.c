/* SPDX-License-Identifier: MIT */
/*
 * The steps that call the host. A call that overlaps later steps runs on a thread, which first
 * waits for the thread of the call before it.
 */
#include <stdlib.h>

#include "core/error.h"
#include "core/thread.h"
#include "graph/graph.h"
#include "ops/data/host_call.h"
#include "stream/order.h"

struct background_call {
	pthread_t thread;
	struct background_call *previous;
	const struct host_call *call;
	const struct device *device;
	struct failure *failure; /* the first, of this call and those before it */
	struct use uses[LT_MAX_HOST_TENSORS];
};

static lt_status allocate_step(struct graph_step *step, enum step_kind kind, const char *op,
			       int input_count, int output_count)
{
	*step = (struct graph_step){
		.command = { COMMAND_KINDS, op, input_count, output_count },
		.operands = calloc(input_count + output_count + 1, sizeof(struct operand)),
		.kind = kind,
	};
	return step->operands ? LT_OK : fail(LT_ERR_MEMORY, op, "out of memory");
}

lt_status step_set_call(struct graph_step *step, const struct host_call *call,
			const struct view *const *views)
{
	void *room;

	TRY(allocate_step(step, STEP_CALL, call->name, (int)call->input_count,
			  (int)call->output_count));
	room = malloc(host_call_bytes(call));
	if (!room) {
		step_drop(step);
		return fail(LT_ERR_MEMORY, call->name, "out of memory");
	}
	step->call = host_call_copy(call, room);
	step->command.op = step->call->name;
	for (int i = 0; i < operand_count(step); i++)
		step->operands[i].view = *views[i];
	if (call->options.retain)
		call->options.retain(step->call->context);
	return LT_OK;
}

lt_status step_set_wait(struct graph_step *step, const struct graph_step *call)
{
	TRY(allocate_step(step, STEP_WAIT, "wait", operand_count(call), 0));
	for (int i = 0; i < operand_count(call); i++)
		step->operands[i] = call->operands[i];
	return LT_OK;
}

void free_call(struct host_call *call)
{
	if (call && call->options.release)
		call->options.release(call->context);
	free(call);
}

/* Waits for the call, frees it, and returns its failure or NULL. */
static struct failure *join(struct background_call *last)
{
	struct failure *failure;

	if (!last)
		return NULL;
	pthread_join(last->thread, NULL);
	failure = last->failure;
	free(last);
	return failure;
}

/* A call runs even if the one before it has failed, as it would on a stream. */
static void *run_in_background(void *argument)
{
	struct background_call *own = argument;

	own->failure = join(own->previous);
	if (host_call_run(own->call, own->uses, own->device) && !own->failure)
		own->failure = failure_of_last_error();
	return NULL;
}

lt_status wait_for_calls(struct binding *binding)
{
	struct failure *failure = join(binding->background);
	lt_status status = failure ? failure->error.status : LT_OK;

	binding->background = NULL;
	if (failure)
		record_kept_error(&failure->error);
	failure_release(failure);
	return status;
}

/* Returns false if there can be no thread. */
static bool start(struct binding *binding, const struct background_call *model)
{
	struct background_call *own = malloc(sizeof(*own));
	int error;

	if (!own)
		return false;
	*own = *model;
	error = thread_start(&own->thread, run_in_background, own);
	if (error)
		free(own);
	else
		binding->background = own;
	return !error;
}

lt_status run_call_step(struct binding *binding, const struct graph_step *step)
{
	struct background_call own = { .previous = binding->background,
				       .call = step->call,
				       .device = binding->preferred };

	for (int i = 0; i < operand_count(step); i++) {
		struct view view = step->operands[i].view;

		bind_view(binding, &view);
		own.uses[i] = (struct use){ view.storage, view.offset };
	}
	/* The waits were placed by value, and so miss a step that reaches the memory by another. */
	if (step->call->options.overlaps && !binding->graph->externals_alias &&
	    start(binding, &own))
		return LT_OK;
	return wait_for_calls(binding) ?: host_call_run(own.call, own.uses, own.device);
}
