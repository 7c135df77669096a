/* SPDX-License-Identifier: MIT */
#include "onnx/walk.h"

#include <stdlib.h>

#include "onnx/operators/call.h"

struct slot slot_of(const struct run *run, const struct value *value)
{
	if (!value || value->constant)
		return (struct slot){ value ? value->constant : LT_NONE, IS_KNOWN };
	return run->slots[value->slot];
}

void assign(struct run *run, const struct value *value, struct slot slot)
{
	struct slot *place = value ? &run->slots[value->slot] : NULL;

	if (!place)
		return;
	slot.tensor = slot.tensor ? lt_retain(slot.tensor) : NULL;
	run->pending_count += (slot.state == IS_PENDING) - (place->state == IS_PENDING);
	lt_release(place->tensor);
	*place = slot;
}

/* The model's own inputs need not pass through the graph: they take their placeholders' places. */
static void restore_arguments(struct run *run)
{
	const struct list *inputs = &run->model->graph->inputs;

	for (size_t i = 0, given = 0; given < run->argument_count; i++) {
		const struct value *input = list_at(inputs, i);

		/* An input with its default is known, and is not released before the run ends. */
		if (slot_of(run, input).state == IS_KNOWN)
			continue;
		if (slot_of(run, input).tensor)
			assign(run, input, (struct slot){ run->arguments[given] });
		given++;
	}
}

lt_status settle(struct run *run)
{
	lt_tensor *tensors[LT_MAX_GRAPH_TENSORS];
	size_t count = 0, slot_count = run->model->value_count;
	lt_status status;
	lt_graph *graph;

	if (run->mode == RUN_IN_CAPTURE)
		return fail(LT_ERR_STATE, "it needs the values of the model's inputs, so the model "
					  "cannot be run during a capture");
	run->is_replayable = false;
	run->model->reads_values = true;
	if (!run->is_capturing)
		return LT_OK;
	restore_arguments(run);
	for (size_t i = 0; i < slot_count; i++)
		if (run->slots[i].state == IS_PENDING)
			tensors[count++] = run->slots[i].tensor;
	run->is_capturing = false;
	graph = lt_capture_end(tensors, count);
	lt_use_stream(run->caller);
	status = graph ? lt_graph_run(graph, run->arguments, run->argument_count, tensors, count) :
			 failed();
	lt_graph_free(graph);
	run->argument_count = 0;
	TRY(status);
	for (size_t i = 0, done = 0; done < count; i++) {
		struct slot *slot = &run->slots[i];

		if (slot->state != IS_PENDING)
			continue;
		lt_release(slot->tensor);
		slot->tensor = lt_keep(tensors[done++]);
		slot->state = lt_numel(slot->tensor) <= SMALL_VALUE ? IS_KNOWN : IS_REAL;
	}
	run->pending_count = 0;
	return LT_OK;
}

static bool is_on_host(const lt_tensor *x)
{
	return x == LT_NONE || !strncmp(lt_device_of(x), "cpu", 3);
}

lt_tensor *on_device(const struct run *run, const struct value *value)
{
	lt_tensor *x = slot_of(run, value).tensor;
	bool was_paused;

	if (run->model->is_on_cpu || x == LT_NONE || !is_on_host(x))
		return x;
	was_paused = lt_set_capture_paused(true);
	x = lt_to_device(x, run->model->info.device);
	lt_set_capture_paused(was_paused);
	return x;
}

/* A call's lists lie in `room` unless the node has more operands than that holds. */
static lt_status start_call(struct call *call, const struct node *node,
			    lt_tensor *room[2 * FIXED_OPERANDS])
{
	size_t inputs = max64(node->input_count, FIXED_OPERANDS);
	size_t count = inputs + max64(node->output_count, FIXED_OPERANDS);

	*call = (struct call){ node,
			       count > 2 * FIXED_OPERANDS ? malloc(count * sizeof(void *)) : room };
	if (!call->in)
		return fail(LT_ERR_MEMORY, "out of memory");
	call->out = call->in + inputs;
	for (size_t i = 0; i < count; i++)
		call->in[i] = i < inputs ? LT_NONE : NULL;
	return LT_OK;
}

static lt_status make_call(struct call *call)
{
	for (size_t i = 0; i < call->node->input_count; i++)
		if (!call->in[i])
			return failed();
	call->out[0] = call->node->op->function(call);
	for (size_t i = 0; i < call->node->output_count; i++)
		if ((!i || wants(call, i)) && !call->out[i])
			return failed();
	return LT_OK;
}

static lt_status blame(const struct node *node)
{
	return explain_error("the %s node \"%s\"", node->op->name, node->name);
}

lt_status fold_node(const struct node *node)
{
	lt_tensor *room[2 * FIXED_OPERANDS];
	struct call call;
	lt_status status;
	lt_scope scope;

	TRY(start_call(&call, node, room));
	scope = lt_scope_open();
	call.known = UINT32_MAX;
	for (size_t i = 0; i < node->input_count; i++)
		call.in[i] = constant_of(node, i) ?: LT_NONE;
	status = make_call(&call);
	for (size_t i = 0; !status && i < node->output_count; i++)
		if (node->outputs[i])
			node->outputs[i]->constant = lt_retain(call.out[i]);
	lt_scope_close(scope);
	if (call.in != room)
		free(call.in);
	return status ? blame(node) : LT_OK;
}

static void observe(const struct run *run, const struct call *call)
{
	const struct node *node = call->node;
	const char *name = node->name;

	for (size_t i = node->output_count; i--;) {
		name = node->outputs[i] ? node->outputs[i]->name : name;
		call->out[i] = node->outputs[i] ? call->out[i] : LT_NONE;
	}
	run->model->options.observer(node->op->name, name, call->out, node->output_count,
				     run->model->options.context);
}

static bool is_kind(const struct node *node, size_t input, char kind)
{
	return (input_kind(node->op, input) | ('a' - 'A')) == kind;
}

/* A graph that kept a small view of a known value would keep all of that value. */
static lt_status copy_small_parts(struct call *call)
{
	const struct value *whole = input_of(call->node, 0);

	if (!whole || whole->constant || !is_kind(call->node, 0, 't') ||
	    lt_numel(call->in[0]) <= SMALL_VALUE)
		return LT_OK;
	for (size_t i = 0; i < call->node->output_count; i++)
		if (call->out[i] && lt_numel(call->out[i]) < lt_numel(call->in[0]) / 2 &&
		    !(call->out[i] = lt_clone(call->out[i])))
			return failed();
	return LT_OK;
}

/* Calls the node's function, whose results will be in `state`. */
static lt_status call_node(struct run *run, const struct node *node, enum slot_state state)
{
	bool runs_on_host = state == IS_KNOWN, was_paused;
	lt_tensor *room[2 * FIXED_OPERANDS];
	struct call call;
	lt_status status;
	lt_scope scope;

	TRY(start_call(&call, node, room));
	for (size_t i = 0; !run->model->is_on_cpu && i < node->input_count; i++)
		runs_on_host &=
			!is_kind(node, i, 't') || is_on_host(slot_of(run, node->inputs[i]).tensor);
	lt_use_stream(runs_on_host ? run->host : run->model->stream);
	was_paused = lt_set_capture_paused(state != IS_PENDING);
	scope = lt_scope_open();
	for (size_t i = 0; i < node->input_count; i++) {
		struct slot slot = slot_of(run, node->inputs[i]);

		call.in[i] = runs_on_host || !is_kind(node, i, 't') ?
				     slot.tensor :
				     on_device(run, node->inputs[i]);
		call.known |= (uint32_t)(i < FIXED_OPERANDS && slot.state == IS_KNOWN) << i % 32;
	}
	status = make_call(&call);
	if (!status && state == IS_KNOWN)
		status = copy_small_parts(&call);
	for (size_t i = 0; !status && i < node->output_count; i++)
		assign(run, node->outputs[i], (struct slot){ call.out[i], state });
	if (!status && run->model->options.observer)
		observe(run, &call);
	lt_scope_close(scope);
	lt_set_capture_paused(was_paused);
	if (call.in != room)
		free(call.in);
	return status;
}

static void count_baked_inputs(struct run *run, const struct node *node)
{
	for (size_t i = 0; i < node->input_count; i++) {
		struct slot *slot = node->inputs[i] ? &run->slots[node->inputs[i]->slot] : NULL;

		if (slot && slot->state == IS_KNOWN && !slot->is_counted &&
		    node->inputs[i]->producer) {
			run->baked_bytes += lt_nbytes(slot->tensor);
			slot->is_counted = true;
		}
	}
}

static bool is_known(const struct run *run, const struct node *node)
{
	for (size_t i = 0; i < node->input_count; i++)
		if (slot_of(run, node->inputs[i]).state != IS_KNOWN && !is_kind(node, i, 's'))
			return false;
	return !(node->op->traits & IS_RANDOM);
}

/*
 * A graph keeps commands for every step, and replaying them is no faster than making the calls.
 * The steps lie along one of the first two axes, whatever the operator and its layout.
 */
static bool has_many_steps(const struct run *run, const struct node *node)
{
	enum { MAX_CAPTURED_STEPS = 64 };
	lt_shape shape = lt_shape_of(slot_of(run, node->inputs[0]).tensor);

	return shape.ndim >= 2 && max64(shape.dims[0], shape.dims[1]) > MAX_CAPTURED_STEPS;
}

static lt_status run_node(struct run *run, const struct node *node)
{
	bool is_lazy = run->mode == RUN_LAZILY, must_settle = lacks_room(run, node);
	bool is_eager = node->op->traits & IS_EAGER ||
			(is_lazy && (node->output_count > LT_MAX_GRAPH_TENSORS ||
				     (node->op->traits & IS_STEPWISE &&
				      (run->model->reads_values || has_many_steps(run, node)))));

	if (node->op->control)
		return node->op->control(run, node);
	if (is_known(run, node))
		return call_node(run, node, IS_KNOWN);
	if (run->mode == RUN_EAGERLY)
		return call_node(run, node, IS_REAL);
	for (size_t i = 0; i < node->input_count; i++)
		must_settle |=
			is_kind(node, i, 'v') && slot_of(run, node->inputs[i]).state == IS_PENDING;
	if (must_settle || is_eager) {
		TRY(settle(run));
		if (is_eager || is_known(run, node))
			return call_node(run, node, is_known(run, node) ? IS_KNOWN : IS_REAL);
	}
	if (is_lazy && !run->is_capturing) {
		TRY(lt_capture_begin());
		run->is_capturing = true;
	}
	count_baked_inputs(run, node);
	return call_node(run, node, IS_PENDING);
}

lt_status walk_graph(struct run *run, const struct graph *graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct node *node = list_at(&graph->nodes, i);

		if (run_node(run, node))
			return blame(node);
		for (size_t j = 0; j < node->use_count; j++) {
			const struct value *input = node->inputs[j];

			if (input && input->last_user == node && !input->fallback)
				assign(run, input, (struct slot){ 0 });
		}
	}
	return LT_OK;
}
