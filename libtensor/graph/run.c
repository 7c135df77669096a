/* SPDX-License-Identifier: MIT */
/*
 * Running a graph. A run is one piece of work for a stream: it allocates its arenas, and runs the
 * steps.
 */

#include "graph/graph.h"
#include "lower/copy.h"
#include "stream/allocate.h"
#include "stream/open.h"
#include "stream/order.h"
#include "stream/stream.h"
#include "stream/submit.h"
#include "tape/record.h"

_Static_assert(sizeof(struct use[LT_MAX_GRAPH_TENSORS + 1]) <= WORK_ROOM,
	       "a run fits a queue's slot");

void bind_view(const struct binding *binding, struct view *view)
{
	const struct value *value = value_of(view);

	if (value->kind == VALUE_EXTERNAL) {
		view->storage = value->external;
	} else if (value->kind == VALUE_BOUND) {
		view->storage = binding->ports[value->place].storage;
		view->offset += binding->ports[value->place].offset;
	} else {
		view->storage = binding->arenas[value->place];
		view->offset += value->offset;
	}
}

struct bound_step {
	struct command command;
	struct view views[MAX_INPUTS + MAX_OUTPUTS];
};

static struct command *bind_step(const struct binding *binding, size_t number,
				 struct bound_step *bound)
{
	const struct graph_step *step = &binding->graph->steps[number];
	int inputs = step->command.input_count;

	bound->command = step->command;
	for (int i = 0; i < operand_count(step); i++) {
		bound->views[i] = step->operands[i].view;
		bind_view(binding, &bound->views[i]);
		*(i < inputs ? &bound->command.in[i] : &bound->command.out[i - inputs]) =
			&bound->views[i];
	}
	return &bound->command;
}

/*
 * A product runs its epilogue even if that step is past `end`, and a later call then skips the
 * step.
 */
lt_status run_steps(struct binding *binding, size_t first, size_t end)
{
	const struct graph_step *steps = binding->graph->steps;
	struct bound_step rooms[2];

	for (size_t i = first; i < end; i++) {
		struct command *command;

		if (i && steps[i - 1].has_epilogue)
			continue;
		if (steps[i].kind != STEP_COMMAND) {
			TRY(steps[i].call ? run_call_step(binding, &steps[i]) :
					    wait_for_calls(binding));
			continue;
		}
		command = bind_step(binding, i, &rooms[0]);
		if (steps[i].has_epilogue)
			command->epilogue = bind_step(binding, i + 1, &rooms[1]);
		TRY(run_command(command, binding->preferred));
	}
	return LT_OK;
}

/*
 * The allocator caches a block of every size, and graphs of many shapes would leave it one each. So
 * sizes are rounded up to powers of two, whose spare pages the CPU never touches. A large arena is
 * left as it is, since the rounding could take it past the limit on memory.
 */
static size_t rounded_arena_bytes(const struct device *home, size_t bytes)
{
	enum { MAX_ROUNDED_BYTES = 64 * MiB };

	if (!is_cpu(home) || bytes < 2 || bytes > MAX_ROUNDED_BYTES)
		return bytes;
	return (size_t)2 << (63 - __builtin_clzll(bytes - 1));
}

static lt_status run_graph(const struct work *work, const struct device *device)
{
	lt_graph *graph = (lt_graph *)work->subject;
	struct binding binding = { graph, work->own.first, .preferred = device };
	lt_status status = LT_OK;

	for (int i = 0; !status && i < graph->arena_count; i++) {
		struct device *home = graph->arenas[i].device;

		/*
		 * A stream that is bound to a NUMA node keeps its temporaries in that node's
		 * memory.
		 */
		if (is_cpu(home) && is_cpu(device) && device->node != ANY_NODE)
			home = cpu_device(device->node);
		binding.arenas[i] = device_allocate_now(
			home, rounded_arena_bytes(home, graph->arenas[i].bytes));
		status = binding.arenas[i] ? LT_OK : failed();
	}
	if (!status)
		status = graph->device->backend->sequencer ?
				 run_in_sequences(graph, &binding) :
				 run_steps(&binding, 0, graph->step_count);
	/* After a failure, a call may still be using the arenas. */
	status = wait_for_calls(&binding) ?: status;
	for (int i = 0; i < graph->arena_count && binding.arenas[i]; i++)
		storage_release(binding.arenas[i]);
	return status;
}

static const void *keep_graph(const void *graph, void *room)
{
	return graph_retain((lt_graph *)graph);
}

static void drop_graph(const void *graph)
{
	lt_graph_free((lt_graph *)graph);
}

/* Returns true if the steps can use this tensor, which has the port's shape, without a copy. */
static bool has_layout_of(const struct port *port, const struct view *view)
{
	for (int i = 0; i < view->shape.ndim; i++)
		if (view->shape.dims[i] > 1 && view->strides[i] != port->layout.strides[i])
			return !view_numel(view);
	return !view_is_weak(view);
}

static lt_status check_tensor(const char *op, const lt_graph *graph, size_t place,
			      const lt_tensor *x)
{
	const struct port *port = &graph->ports[place];
	bool is_input = place < graph->input_count;
	bool is_written = !is_input || port->value->access & WRITES;
	const char *role = is_input ? "input" : "output";
	size_t number = is_input ? place : place - graph->input_count;

	if (invalid_arg(op, is_input ? "inputs" : "outputs", x))
		return failed();
	if (x->view->dtype != port->layout.dtype ||
	    !shape_equal(&x->view->shape, &port->layout.shape))
		return fail_on(is_input ? "inputs" : "outputs",
			       x->view->dtype != port->layout.dtype ? LT_ERR_DTYPE : LT_ERR_SHAPE,
			       op, "%s %zu is %s %s, and was captured as %s %s", role, number,
			       dtypes[x->view->dtype].name, SHAPE_TEXT(&x->view->shape),
			       dtypes[port->layout.dtype].name, SHAPE_TEXT(&port->layout.shape));
	if (!view_is_weak(x->view) && !devices_mix(device_of(x), port->value->name.device))
		return fail(LT_ERR_DEVICE, op, "%s %zu is on %s, and was captured on %s", role,
			    number, device_of(x)->name, port->value->name.device->name);
	if (tape_follows(&x, 1))
		return fail(
			LT_ERR_STATE, op,
			"%s %zu requires a gradient, which cannot pass through a graph (detach it)",
			role, number);
	TRY(check_outside_capture(op, x->view->storage));
	if (is_written)
		TRY(check_writable(op, x->view));
	/*
	 * A tensor with other strides is copied. That cannot work if the graph writes it, or if the
	 * captured layout repeats elements.
	 */
	if (!has_layout_of(port, x->view) && (is_written || view_may_repeat(&port->layout)))
		return fail(LT_ERR_SHAPE, op,
			    "the graph %s %s %zu in place, so that tensor must %s",
			    is_written ? "writes to" : "reads", role, number,
			    view_is_contiguous(&port->layout) ? "be contiguous" :
								"have the captured strides");
	return LT_OK;
}

/* The passes have assumed that the ports do not overlap each other or the external values. */
static lt_status check_apart(const char *op, const lt_graph *graph, const struct use *ports)
{
	for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
		size_t bytes = graph->ports[i].value->name.bytes;

		for (size_t j = 0; j < i + graph->external_count; j++) {
			const struct use *other = j < i ? &ports[j] : &graph->externals[j - i];

			if ((ports[i].access | other->access) & WRITES &&
			    storages_overlap(ports[i].storage, ports[i].offset, bytes,
					     other->storage, other->offset,
					     j < i ? graph->ports[j].value->name.bytes :
						     other->storage->bytes))
				return fail(LT_ERR_ARGUMENT, op,
					    "a tensor that the graph writes overlaps another that "
					    "it uses");
		}
	}
	return LT_OK;
}

static struct use use_of(const lt_graph *graph, size_t place, const struct view *view)
{
	const struct value *value = graph->ports[place].value;
	unsigned access = place < graph->input_count ? value->access : WRITES | OVERWRITES;

	if (value->name.bytes != view->storage->bytes)
		access &= ~OVERWRITES;
	return (struct use){ view->storage, view->offset - graph->ports[place].layout.offset,
			     access };
}

static lt_status take_parameters(const lt_graph *graph, struct use *use)
{
	const struct port *port = &graph->ports[graph->port_count - 1];
	lt_tensor *block =
		new_result(port->value->name.device, &port->layout.shape, port->layout.dtype, NULL);
	union scalar *values;

	if (!block)
		return failed();
	values = (union scalar *)view_data(block->view);
	for (const struct graph_parameter *parameter = graph->parameters;
	     parameter < graph->parameters + graph->parameter_count; parameter++) {
		if (parameter->count)
			parameter->source->next(parameter->source, parameter->argument, values);
		values += parameter->count;
	}
	*use = (struct use){ block->view->storage, 0, READS };
	return LT_OK;
}

/* The copies that this makes of inputs belong to the caller's scope. */
static lt_status submit_run(const char *op, lt_graph *graph, lt_tensor *const *inputs,
			    lt_tensor *const *outputs)
{
	static const struct work_kind kind = { run_graph, keep_graph, drop_graph };
	struct use ports[LT_MAX_GRAPH_TENSORS + 1];
	struct work work = {
		&kind, op, graph, { ports }, { graph->externals, graph->external_count }
	};

	for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
		const lt_tensor *x =
			i < graph->input_count ? inputs[i] : outputs[i - graph->input_count];
		const struct port *port = &graph->ports[i];

		TRY(check_tensor(op, graph, i, x));
		if (!has_layout_of(port, x->view))
			x = copy_into(op, new_with_strides(port->value->name.device, &port->layout),
				      x->view);
		if (!x)
			return failed();
		ports[work.own.count++] = use_of(graph, i, x->view);
	}
	TRY(check_apart(op, graph, ports));
	for (size_t i = 0; i < graph->external_count; i++)
		if (graph->externals[i].access & WRITES && graph->externals[i].storage->read_only)
			return fail(LT_ERR_STATE, op,
				    "the graph writes to a tensor that has since been frozen");
	for (const struct graph_parameter *parameter = graph->parameters;
	     parameter < graph->parameters + graph->parameter_count; parameter++)
		if (parameter->source->check)
			TRY(parameter->source->check(op, parameter));
	if (graph->parameter_count)
		TRY(take_parameters(graph, &ports[work.own.count++]));
	FOR_EACH_USE(use, &work)
		if (use->access & WRITES)
			use->storage->version++;
	return work_submit(queued_stream_for(graph->device) ?: &graph->device->default_stream,
			   &work, NULL);
}

static lt_status check_call(const char *op, const lt_graph *graph, lt_tensor *const *inputs,
			    size_t input_count, lt_tensor *const *outputs, size_t output_count)
{
	if (INVALID_ARG(op, graph) || (input_count && INVALID_ARG(op, inputs)) ||
	    (output_count && INVALID_ARG(op, outputs)))
		return failed();
	if (input_count != graph->input_count || output_count != graph->output_count)
		return fail_on("input_count output_count", LT_ERR_ARGUMENT, op,
			       "the graph has %zu input(s) and %zu output(s), not %zu and %zu",
			       graph->input_count, graph->output_count, input_count, output_count);
	if (thread_recorder)
		return fail(LT_ERR_STATE, op, "a graph cannot be run in a capture");
	return LT_OK;
}

static lt_status run_in_scope(const char *op, lt_graph *graph, lt_tensor *const *inputs,
			      lt_tensor *const *outputs)
{
	lt_scope scope = lt_scope_open();
	lt_status status = submit_run(op, graph, inputs, outputs);

	lt_scope_close(scope);
	return status;
}

lt_status lt_graph_run_into(lt_graph *graph, lt_tensor *const *inputs, size_t input_count,
			    lt_tensor *const *outputs, size_t output_count)
{
	const char *op = "graph_run_into";

	return check_call(op, graph, inputs, input_count, outputs, output_count) ?:
		       run_in_scope(op, graph, inputs, outputs);
}

/* `outputs` is set last, since it may be the same array as `inputs`. */
lt_status lt_graph_run(lt_graph *graph, lt_tensor *const *inputs, size_t input_count,
		       lt_tensor **outputs, size_t output_count)
{
	const char *op = "graph_run";
	lt_status status = check_call(op, graph, inputs, input_count, outputs, output_count);
	lt_tensor *made[LT_MAX_GRAPH_TENSORS];
	size_t count = 0;

	for (; !status && count < output_count; count++) {
		const struct port *port = &graph->ports[input_count + count];

		made[count] = new_result(port->value->name.device, &port->layout.shape,
					 port->layout.dtype, NULL);
		status = made[count] ? LT_OK : failed();
	}
	if (!status)
		status = run_in_scope(op, graph, inputs, made);
	/* A count over the limit cannot be the true length of the array, so nothing is written. */
	for (size_t i = 0; outputs && output_count <= LT_MAX_GRAPH_TENSORS && i < output_count; i++)
		outputs[i] = i < count ? unless_failed(made[i], status) : NULL;
	return status;
}
