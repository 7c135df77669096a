/* SPDX-License-Identifier: MIT */
/* Recording a thread's commands, and making a graph of them. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "core/thread_exit.h"
#include "core/util.h"
#include "graph/graph.h"
#include "lower/copy.h"
#include "ops/data/host_call.h"
#include "placement/place.h"
#include "stream/allocate.h"
#include "stream/notes.h"
#include "stream/open.h"
#include "stream/submit.h"

struct capture {
	struct recorder recorder;
	lt_graph *graph;
	lt_scope scope;
	size_t step_room, parameter_room;
	void *externals; /* a tsearch() tree of the external values, ordered by their storage */

	/*
	 * The captured commands read the graph parameters from this storage, which has no memory.
	 */
	struct storage *parameter_storage;
	size_t parameter_bytes;

	size_t unwaited; /* The calls that overlap, from this step on, have no wait yet. */
	bool is_broken;	 /* A command could not be recorded, so the graph would be wrong. */
};

static _Thread_local struct exit_hook at_exit;
static _Thread_local struct recorder *paused_recorder;

static struct capture *current_capture(const char *op)
{
	if (!thread_recorder)
		return fail_null(LT_ERR_STATE, op, "this thread %s",
				 paused_recorder ? "has paused its capture" : "is not capturing");
	return container_of(thread_recorder, struct capture, recorder);
}

/* Makes room for one more element. */
static lt_status grow(const char *op, void *array, size_t *room, size_t count, size_t size)
{
	void *elements;

	if (count < *room)
		return LT_OK;
	memcpy(&elements, array, sizeof(elements));
	elements = count < NO_STEP / 2 ? reallocarray(elements, 2 * count + 16, size) : NULL;
	if (!elements)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	memcpy(array, &elements, sizeof(elements));
	*room = 2 * count + 16;
	return LT_OK;
}

static struct value *new_value(const char *op, lt_graph *graph, enum value_kind kind,
			       struct device *device, size_t bytes)
{
	struct value *value = malloc(sizeof(*value));

	if (!value)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	*value = (struct value){ { .device = device, .bytes = bytes },
				 kind,
				 graph->value_count++,
				 .next = graph->values };
	graph->values = value;
	return value;
}

static int compare_externals(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t)((const struct value *)a)->external;
	uintptr_t second = (uintptr_t)((const struct value *)b)->external;

	return (first > second) - (first < second);
}

static struct value *external_value(const char *op, struct capture *capture,
				    struct storage *storage)
{
	struct value **found = tfind(&(struct value){ .external = storage }, &capture->externals,
				     compare_externals);
	struct value *value;

	if (found)
		return *found;
	value = new_value(op, capture->graph, VALUE_EXTERNAL, storage->device, storage->bytes);
	if (!value)
		return NULL;
	value->external = storage_retain(storage);
	return tsearch(value, &capture->externals, compare_externals) ?
		       value :
		       fail_null(LT_ERR_MEMORY, op, "out of memory");
}

/*
 * Returns the value that stands for `storage`. A temporary that is overwritten whole becomes a new
 * value, so that chains of in-place ops can be fused too.
 */
static struct value *value_for(const char *op, struct capture *capture, struct storage *storage,
			       unsigned access)
{
	struct value *value = storage->owner;

	if (!stream_notes(storage)->is_captured)
		return external_value(op, capture, storage);
	if (storage->scalar.u != capture->recorder.serial)
		return fail_null(LT_ERR_STATE, op,
				 "the tensor was made in another capture, and has no values");
	if (!value || (value->kind == VALUE_TEMPORARY && access & OVERWRITES))
		storage->owner = value = new_value(op, capture->graph, VALUE_TEMPORARY,
						   storage->device, storage->bytes);
	return value;
}

static lt_status make_room(const char *op, struct capture *capture)
{
	return grow(op, &capture->graph->steps, &capture->step_room, capture->graph->step_count,
		    sizeof(struct graph_step));
}

static bool overlaps(const struct graph_step *step)
{
	return step->call && step->call->options.overlaps;
}

static lt_status add_waits(const char *op, struct capture *capture)
{
	lt_graph *graph = capture->graph;

	for (; capture->unwaited < graph->step_count; capture->unwaited++) {
		struct graph_step *wait;

		if (!overlaps(&graph->steps[capture->unwaited]))
			continue;
		TRY(make_room(op, capture));
		wait = &graph->steps[graph->step_count];
		TRY(step_set_wait(wait, &graph->steps[capture->unwaited]));
		graph->step_count++;
		for (int i = 0; i < operand_count(wait); i++)
			value_of(&wait->operands[i].view)->background_access = 0;
	}
	return LT_OK;
}

/* A call may update a tensor in place, so its outputs never become new values. */
static unsigned access_of(const struct graph_step *step, int operand)
{
	int output = operand - step->command.input_count;

	return output < 0 ? READS : step->call ? WRITES : access_of_output(&step->command, output);
}

/* Points the step's views at their values, and adds the waits that it needs before it. */
static lt_status connect_step(struct capture *capture, struct graph_step *step)
{
	bool must_wait = false;

	for (int i = 0; i < operand_count(step); i++) {
		struct view *view = &step->operands[i].view;
		unsigned access = access_of(step, i);
		struct value *value = value_for(step->command.op, capture, view->storage, access);

		if (!value)
			return failed();
		if (!(value->access & OVERWRITES))
			value->access |= access;
		view->storage = &value->name;
		if (overlaps(step))
			value->background_access |= access;
		else if (value->background_access)
			must_wait |= (value->background_access | access) & WRITES;
	}
	return must_wait ? add_waits(step->command.op, capture) : LT_OK;
}

/* Takes the step over, unless `status` says that it could not be set. */
static lt_status add_step(struct capture *capture, struct graph_step *step, lt_status status)
{
	status = status ?: connect_step(capture, step) ?: make_room(step->command.op, capture);
	if (status)
		step_drop(step);
	else
		capture->graph->steps[capture->graph->step_count++] = *step;
	capture->is_broken |= status;
	return status;
}

static lt_status note_command(struct recorder *recorder, const struct command *command)
{
	struct graph_step step = { 0 };

	return add_step(container_of(recorder, struct capture, recorder), &step,
			step_set(&step, command));
}

static lt_status note_call(struct recorder *recorder, const struct host_call *call,
			   const struct view *const *views)
{
	struct graph_step step = { 0 };

	return add_step(container_of(recorder, struct capture, recorder), &step,
			step_set_call(&step, call, views));
}

static lt_status note_parameter(struct recorder *recorder, const char *op,
				const struct graph_parameter *parameter, struct device *device,
				struct view *place)
{
	struct capture *capture = container_of(recorder, struct capture, recorder);
	lt_graph *graph = capture->graph;

	if (!capture->parameter_storage)
		capture->parameter_storage = device_allocate(device, 0);
	if (!capture->parameter_storage)
		return failed();
	if (!devices_mix(capture->parameter_storage->device, device))
		return fail(LT_ERR_DEVICE, op,
			    "a graph's random numbers and optimizers are on one device, not on %s "
			    "and %s",
			    capture->parameter_storage->device->name, device->name);
	TRY(grow(op, &graph->parameters, &capture->parameter_room, graph->parameter_count,
		 sizeof(*parameter)));
	count_up(&parameter->source->references);
	graph->parameters[graph->parameter_count++] = *parameter;
	*place = (struct view){ capture->parameter_storage, (int64_t)capture->parameter_bytes };
	capture->parameter_bytes += parameter->count * sizeof(union scalar);
	return LT_OK;
}

lt_status lt_capture_begin(void)
{
	static _Atomic uint64_t serials;
	const char *op = "capture_begin";
	struct capture *capture;
	lt_graph *graph;

	if (thread_recorder || paused_recorder)
		return fail(LT_ERR_STATE, op, "this thread is capturing already");
	capture = malloc(sizeof(*capture));
	graph = calloc(1, sizeof(*graph));
	if (!capture || !graph || (!at_exit.run && !arm_exit_hook(&at_exit, lt_capture_cancel))) {
		free(capture);
		free(graph);
		return fail(LT_ERR_MEMORY, op, "out of memory");
	}
	graph->references = 1;
	pthread_mutex_init(&graph->sequences_lock, NULL);
	*capture = (struct capture){ { note_command, note_call, note_parameter, ++serials },
				     graph,
				     lt_scope_open() };
	thread_recorder = &capture->recorder;
	return LT_OK;
}

bool lt_is_capturing(void)
{
	return thread_recorder;
}

bool lt_set_capture_paused(bool paused)
{
	struct recorder *recorder = thread_recorder ?: paused_recorder;
	bool was_paused = paused_recorder;

	thread_recorder = paused ? NULL : recorder;
	paused_recorder = paused ? recorder : NULL;
	return was_paused;
}

static lt_status add_port(const char *op, lt_graph *graph, struct value *value, struct view layout)
{
	if (!value)
		return failed();
	value->kind = VALUE_BOUND;
	value->place = (int)graph->port_count;
	layout.storage = NULL;
	graph->ports[graph->port_count++] = (struct port){ layout, value };
	return LT_OK;
}

static lt_status check_port(const char *op, const lt_graph *graph, const struct device *device)
{
	if (graph->port_count == LT_MAX_GRAPH_TENSORS)
		return fail(LT_ERR_LIMIT, op, "over the limit of %d inputs and outputs",
			    LT_MAX_GRAPH_TENSORS);
	if (device && is_fake(device))
		return fail(LT_ERR_DEVICE, op, "a fake tensor has no values");
	return device ? LT_OK : failed();
}

/* Makes `input`, a new tensor or NULL, the next port. It releases the tensor if that fails. */
static lt_tensor *add_input(const char *op, struct capture *capture, lt_tensor *input)
{
	lt_graph *graph = capture->graph;
	lt_status status = input ? check_port(op, graph, device_of(input)) : failed();

	if (!status)
		status = add_port(op, graph, value_for(op, capture, input->view->storage, READS),
				  *input->view);
	graph->input_count = graph->port_count;
	return unless_failed(input, status);
}

lt_tensor *lt_capture_input(lt_shape shape, lt_dtype dtype, const lt_placement *place)
{
	const char *op = "capture_input";
	struct capture *capture = current_capture(op);

	return capture ? add_input(op, capture, new_checked(op, &shape, dtype, place)) : NULL;
}

lt_tensor *lt_capture_input_like(const lt_tensor *x)
{
	const char *op = "capture_input_like";
	struct capture *capture = INVALID_ARG(op, x) ? NULL : current_capture(op);

	return capture ? add_input(op, capture, new_with_strides(device_of(x), x->view)) : NULL;
}

/*
 * If the output is all of a temporary, row-major, the steps write it straight into the caller's
 * tensor. Any other output is copied there by a last step.
 */
static lt_status add_output(const char *op, struct capture *capture, const lt_tensor *output)
{
	const struct view *view;
	struct value *value;

	if (invalid_arg(op, "outputs", output) || check_port(op, capture->graph, device_of(output)))
		return failed();
	view = output->view;
	value = stream_notes(view->storage)->is_captured ?
			value_for(op, capture, view->storage, READS) :
			NULL;
	if (stream_notes(view->storage)->is_captured && !value)
		return failed();
	if (!value || value->kind != VALUE_TEMPORARY || !view_is_contiguous(view) ||
	    view_bytes(view) != view->storage->bytes) {
		output = copy_into(
			op, new_result(device_of(output), &view->shape, view->dtype, NULL), view);
		value = output ? value_for(op, capture, output->view->storage, READS) : NULL;
	}
	return value ? add_port(op, capture->graph, value, *output->view) : failed();
}

/* A run writes the graph parameters in host memory. For a GPU, a first step copies them to it. */
static lt_status add_parameter_port(const char *op, struct capture *capture)
{
	lt_graph *graph = capture->graph;
	struct device *device = capture->parameter_storage->device, *host = host_for(device);
	struct value *seen = value_for(op, capture, capture->parameter_storage, READS),
		     *made = seen;
	struct view from = { .dtype = LT_U8,
			     .shape = LT_SHAPE(capture->parameter_bytes),
			     .strides = { 1 } };
	struct view to = from;
	struct graph_step step = { 0 };

	if (!seen || !host)
		return failed();
	seen->name.bytes = capture->parameter_bytes;
	if (host != device) {
		made = new_value(op, graph, VALUE_BOUND, host, capture->parameter_bytes);
		if (!made || make_room(op, capture))
			return failed();
		from.storage = &made->name;
		to.storage = &seen->name;
		TRY(step_set(&step,
			     &(struct command){ COMMAND_TRANSFER, op, 1, 1, { &from }, { &to } }));
		memmove(graph->steps + 1, graph->steps, graph->step_count++ * sizeof(step));
		graph->steps[0] = step;
	}
	return add_port(op, graph, made, from);
}

static void close_up_steps(lt_graph *graph)
{
	size_t count = 0;

	FOR_EACH_STEP(step, graph) {
		struct device *device =
			step->kind == STEP_COMMAND ? command_device(&step->command) : NULL;

		if (device && (!graph->device ||
			       (device_memory_of(device) && !device_memory_of(graph->device))))
			graph->device = device;
		graph->steps[count++] = *step;
	}
	graph->step_count = count;
}

static lt_status complete(const char *op, struct capture *capture, lt_tensor *const *outputs,
			  size_t count)
{
	lt_graph *graph = capture->graph;

	if (CHECK_LENGTH(op, count) || (count && INVALID_ARG(op, outputs)))
		return failed();
	for (size_t i = 0; i < count; i++)
		TRY(add_output(op, capture, outputs[i]));
	if (capture->is_broken)
		return fail(LT_ERR_STATE, op,
			    "an op failed during the capture, so the graph would be incomplete");
	TRY(add_waits(op, capture));
	graph->output_count = count;
	graph->captured_steps = graph->step_count;
	if (capture->parameter_bytes)
		TRY(add_parameter_port(op, capture));
	TRY(list_externals(op, graph));

	drop_dead_steps(graph);
	TRY(fuse_maps(graph));
	close_up_steps(graph);
	join_epilogues(graph);
	graph->device = graph->device ?: cpu_device(ANY_NODE);
	return graph->device ? plan_arenas(graph) : failed();
}

static void keep_value(void *value)
{
}

static lt_graph *end_capture(struct capture *capture, bool succeeded)
{
	lt_graph *graph = capture->graph;

	thread_recorder = NULL;
	lt_scope_close(capture->scope);
	if (capture->parameter_storage)
		storage_release(capture->parameter_storage);
	tdestroy(capture->externals, keep_value);
	free(capture);
	if (succeeded)
		return graph;
	lt_graph_free(graph);
	return NULL;
}

lt_graph *lt_capture_end(lt_tensor *const *outputs, size_t count)
{
	const char *op = "capture_end";
	struct capture *capture;

	lt_set_capture_paused(false);
	capture = current_capture(op);
	return capture ? end_capture(capture, !complete(op, capture, outputs, count)) : NULL;
}

void lt_capture_cancel(void)
{
	lt_set_capture_paused(false);
	if (thread_recorder)
		end_capture(current_capture("capture_cancel"), false);
}
