/* SPDX-License-Identifier: MIT */
/* Branches and loops. A branch is part of the walk, and a loop's body runs eagerly. */
#include <time.h>

#include "onnx/operators/call.h"
#include "onnx/walk.h"

static const struct graph *subgraph(const struct node *node, const char *name)
{
	return find_attribute(node, name)->graph;
}

/* Sets `number` to a value's one element, unless the value is left out. */
static lt_status read_number(struct run *run, const struct value *value, int64_t *number)
{
	struct integers list;
	lt_scope scope;

	if (!value)
		return LT_OK;
	if (slot_of(run, value).state == IS_PENDING)
		TRY(settle(run));
	scope = lt_scope_open();
	list = integers_of(slot_of(run, value).tensor);
	if (list.count == 1)
		*number = *list.at;
	lt_scope_close(scope);
	if (list.at && list.count != 1)
		return fail(LT_ERR_SHAPE, "\"%s\" has %" PRId64 " elements, not one", value->name,
			    list.count);
	return list.at ? LT_OK : failed();
}

static void release_outputs(struct run *run, const struct graph *graph)
{
	for (size_t i = 0; i < graph->outputs.count; i++) {
		const struct value *output = list_at(&graph->outputs, i);

		if (output->graph == graph)
			assign(run, output, (struct slot){ 0 });
	}
}

static lt_status check_counts(const struct graph *graph, size_t inputs, size_t outputs)
{
	if (graph->inputs.count != inputs || graph->outputs.count < outputs)
		return fail(LT_ERR_FORMAT,
			    "its subgraph has %zu inputs and %zu outputs, and needs %zu and %zu",
			    graph->inputs.count, graph->outputs.count, inputs, outputs);
	return LT_OK;
}

static lt_status prepare_branch(lt_model *model, struct node *node)
{
	TRY(check_counts(subgraph(node, "then_branch"), 0, node->output_count));
	return check_counts(subgraph(node, "else_branch"), 0, node->output_count);
}

static lt_status branch(struct run *run, const struct node *node)
{
	const struct graph *graph;
	int64_t condition = 0;

	TRY(read_number(run, node->inputs[0], &condition));
	graph = subgraph(node, condition ? "then_branch" : "else_branch");
	TRY(walk_graph(run, graph));
	/* An output may be a second name for a value that stays pending. */
	if (lacks_room(run, node))
		TRY(settle(run));
	for (size_t i = 0; i < node->output_count; i++)
		assign(run, node->outputs[i], slot_of(run, list_at(&graph->outputs, i)));
	release_outputs(run, graph);
	return LT_OK;
}

/*
 * A loop carries some values from each step to the next, and collects the body's other outputs.
 * Among the body's inputs and outputs, the carried values come after `skipped_inputs` and
 * `skipped_outputs` others; among the node's inputs, they come after `skipped_inputs` too.
 */
struct loop {
	struct run *run;
	const struct node *node;
	const struct graph *body;
	size_t carried_count, skipped_inputs, skipped_outputs;
	int64_t checked_ms; /* when it last asked whether to stop */
	struct arena arena;
	struct slot *carried;
	struct list *collected; /* for each of the node's outputs, retained tensors */
};

static lt_status start_loop(struct loop *loop)
{
	loop->carried = NEW(&loop->arena, struct slot, loop->carried_count);
	loop->collected = NEW(&loop->arena, struct list, loop->node->output_count);
	if (!loop->carried || !loop->collected)
		return failed();
	for (size_t i = 0; i < loop->carried_count; i++) {
		loop->carried[i] = slot_of(loop->run, loop->node->inputs[loop->skipped_inputs + i]);
		loop->carried[i].tensor = lt_retain(loop->carried[i].tensor);
	}
	return LT_OK;
}

#define CHECK_INTERVAL_MS 50

/* A loop may never end, so it asks the thread's check now and then, as a wait does. */
static lt_status check_interrupt(struct loop *loop)
{
	lt_interrupt_check *check = lt_set_interrupt_check(NULL);
	struct timespec time;
	int64_t ms;

	lt_set_interrupt_check(check);
	clock_gettime(CLOCK_MONOTONIC, &time);
	ms = time.tv_sec * 1000 + time.tv_nsec / 1000000;
	loop->checked_ms = loop->checked_ms ?: ms;
	if (!check || ms - loop->checked_ms < CHECK_INTERVAL_MS)
		return LT_OK;
	loop->checked_ms = ms;
	return check() ? fail(LT_ERR_INTERRUPTED, "the loop was interrupted") : LT_OK;
}

/* The caller has assigned the body's other inputs. */
static lt_status take_step(struct loop *loop)
{
	const struct graph *body = loop->body;
	struct run *run = loop->run;

	TRY(check_interrupt(loop));
	for (size_t i = 0; i < loop->carried_count; i++)
		assign(run, list_at(&body->inputs, loop->skipped_inputs + i), loop->carried[i]);
	TRY(walk_graph(run, body));
	for (size_t i = 0; i < loop->carried_count; i++) {
		lt_release(loop->carried[i].tensor);
		loop->carried[i] = slot_of(run, list_at(&body->outputs, loop->skipped_outputs + i));
		loop->carried[i].tensor = lt_retain(loop->carried[i].tensor);
	}
	for (size_t i = loop->carried_count; i < loop->node->output_count; i++) {
		const struct value *output = list_at(&body->outputs, loop->skipped_outputs + i);
		lt_tensor *x = loop->node->outputs[i] ? lt_retain(on_device(run, output)) : LT_NONE;

		if (!x || (x != LT_NONE && list_push(&loop->arena, &loop->collected[i], x))) {
			lt_release(x);
			return failed();
		}
	}
	return LT_OK;
}

/* With no steps, only the file says what the steps would have given. */
static lt_tensor *stack_steps(const struct loop *loop, size_t output)
{
	const lt_model_port *port = &loop->body->output_ports[loop->skipped_outputs + output];
	const struct list *steps = &loop->collected[output];
	lt_shape shape = { 1 };

	if (steps->count)
		return lt_stack(steps->items, steps->count, 0);
	if (!port->dtype)
		return fail_null(LT_ERR_DTYPE,
				 "it took no steps, and the file gives no dtype for \"%s\"",
				 port->name);
	for (int i = 0; i < port->shape.ndim && shape.ndim < LT_MAX_RANK; i++)
		shape.dims[shape.ndim++] = max64(port->shape.dims[i], 0);
	return lt_empty(shape, port->dtype, NULL);
}

static int64_t entry_of(const struct node *node, const char *name, size_t position)
{
	struct integers list = integers_attribute(node, name);

	return position < (size_t)list.count ? list.at[position] : 0;
}

static lt_status finish_loop(struct loop *loop)
{
	const struct node *node = loop->node;

	lt_use_stream(loop->run->model->stream);
	for (size_t i = 0; i < node->output_count; i++) {
		size_t position = i - loop->carried_count;
		lt_tensor *x;
		int axis;

		if (i < loop->carried_count)
			assign(loop->run, node->outputs[i], loop->carried[i]);
		if (i < loop->carried_count || !node->outputs[i])
			continue;
		x = stack_steps(loop, i);
		if (!x || to_axis(entry_of(node, "scan_output_axes", position), lt_ndim(x), &axis))
			return failed();
		if (entry_of(node, "scan_output_directions", position))
			x = lt_flip(x, LT_AXES(0));
		x = lt_moveaxis(x, LT_AXES(0), LT_AXES(axis));
		if (!x)
			return failed();
		assign(loop->run, node->outputs[i], (struct slot){ x });
	}
	release_outputs(loop->run, loop->body);
	return LT_OK;
}

static lt_status run_loop(struct loop loop, lt_status (*take_steps)(struct loop *loop))
{
	enum run_mode mode = loop.run->mode;
	lt_status status;
	lt_scope scope;

	TRY(settle(loop.run));
	scope = lt_scope_open();
	loop.run->mode = RUN_EAGERLY;
	status = start_loop(&loop) ?: take_steps(&loop) ?: finish_loop(&loop);
	loop.run->mode = mode;
	lt_scope_close(scope);
	for (size_t i = 0; loop.carried && i < loop.carried_count; i++)
		lt_release(loop.carried[i].tensor);
	for (size_t i = 0; loop.collected && i < loop.node->output_count; i++)
		for (size_t j = 0; j < loop.collected[i].count; j++)
			lt_release(list_at(&loop.collected[i], j));
	arena_free(&loop.arena);
	return status;
}

static lt_status assign_number(struct run *run, const struct value *value, int64_t number,
			       lt_dtype dtype)
{
	lt_tensor *x = lt_full(lt_int(number), LT_SHAPE_0D, dtype, LT_PLACE(.stream = run->host));

	assign(run, value, (struct slot){ x, IS_KNOWN });
	return x ? LT_OK : failed();
}

static lt_status count_steps(struct loop *loop)
{
	const struct graph *body = loop->body;
	int64_t limit = INT64_MAX, goes_on = 1;
	struct run *run = loop->run;
	lt_status status = LT_OK;

	TRY(read_number(run, input_of(loop->node, 0), &limit));
	TRY(read_number(run, input_of(loop->node, 1), &goes_on));
	for (int64_t step = 0; !status && goes_on && step < limit; step++) {
		lt_scope scope = lt_scope_open();

		if (assign_number(run, list_at(&body->inputs, 0), step, LT_I64) ||
		    assign_number(run, list_at(&body->inputs, 1), 1, LT_BOOL) || take_step(loop) ||
		    read_number(run, list_at(&body->outputs, 0), &goes_on))
			status = failed();
		lt_scope_close(scope);
	}
	return status;
}

static size_t carried_by_loop(const struct node *node)
{
	return node->input_count > 2 ? node->input_count - 2 : 0;
}

static lt_status prepare_loop(lt_model *model, struct node *node)
{
	return check_counts(subgraph(node, "body"), 2 + carried_by_loop(node),
			    1 + max64(node->output_count, carried_by_loop(node)));
}

static lt_status loop(struct run *run, const struct node *node)
{
	return run_loop(
		(struct loop){ run, node, subgraph(node, "body"), carried_by_loop(node), 2, 1 },
		count_steps);
}

static lt_status scan_steps(struct loop *loop)
{
	const struct node *node = loop->node;
	size_t first = loop->carried_count;
	lt_tensor **sequences = NEW(&loop->arena, lt_tensor *, node->input_count);
	lt_status status = sequences ? LT_OK : failed();

	for (size_t i = first; !status && i < node->input_count; i++) {
		lt_tensor *x = on_device(loop->run, node->inputs[i]);
		int axis;

		if (!x || to_axis(entry_of(node, "scan_input_axes", i - first), lt_ndim(x), &axis))
			return failed();
		x = lt_moveaxis(x, LT_AXES(axis), LT_AXES(0));
		sequences[i] = entry_of(node, "scan_input_directions", i - first) ?
				       lt_flip(x, LT_AXES(0)) :
				       x;
		if (!sequences[i])
			return failed();
		if (lt_dim(sequences[i], 0) != lt_dim(sequences[first], 0))
			return fail(LT_ERR_SHAPE, "its sequences differ in length");
	}
	for (int64_t step = 0; !status && step < lt_dim(sequences[first], 0); step++) {
		lt_scope scope = lt_scope_open();

		for (size_t i = first; !status && i < node->input_count; i++) {
			lt_tensor *x = lt_select(sequences[i], 0, step);

			assign(loop->run, list_at(&loop->body->inputs, i), (struct slot){ x });
			status = x ? LT_OK : failed();
		}
		status = status ?: take_step(loop);
		lt_scope_close(scope);
	}
	return status;
}

static lt_status prepare_scan(lt_model *model, struct node *node)
{
	int64_t count = integer_attribute(node, "num_scan_inputs", 0);

	if (count < 1 || count > (int64_t)node->input_count)
		return fail(LT_ERR_FORMAT, "num_scan_inputs is %" PRId64 ", and it has %zu inputs",
			    count, node->input_count);
	return check_counts(subgraph(node, "body"), node->input_count,
			    max64(node->output_count, node->input_count - count));
}

static lt_status scan(struct run *run, const struct node *node)
{
	return run_loop(
		(struct loop){ run, node, subgraph(node, "body"),
			       node->input_count - integer_attribute(node, "num_scan_inputs", 0) },
		scan_steps);
}

const struct operator_row control_operators[] = {
	{ "If", 1, NULL, "V", "else_branch:g! then_branch:g!", ANY_NUMBER,
	  .prepare = prepare_branch, .control = branch },
	{ "Loop", 1, NULL, "vvT*", "body:g!", ANY_NUMBER, IS_EAGER, prepare_loop, loop },
	{ "Scan", 9, NULL, "T*",
	  "body:g! num_scan_inputs:i! scan_input_axes:I scan_input_directions:I scan_output_axes:I "
	  "scan_output_directions:I",
	  ANY_NUMBER, IS_EAGER, prepare_scan, scan },
	{ NULL },
};
