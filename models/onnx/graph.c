/* SPDX-License-Identifier: MIT */
/* Keeping a model's graphs in order: sorting, counting uses, and removing what is dead. */
#include "onnx/graph.h"

struct value *value_new(lt_model *model, struct graph *graph, const char *name)
{
	struct value *value = NEW(&model->arena, struct value, 1);

	if (!value)
		return NULL;
	*value = (struct value){ name, graph, .next = model->values, .slot = model->value_count++ };
	return model->values = value;
}

struct value *constant_new(lt_model *model, const lt_tensor *tensor)
{
	struct value *value = tensor ? value_new(model, model->graph, "") : NULL;

	if (value)
		value->constant = lt_retain(tensor);
	return value;
}

static void release_if_unused(struct value *value)
{
	if (value->uses)
		return;
	lt_release(value->constant);
	value->constant = NULL;
}

static void drop_uses(struct value *const *values, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!values[i])
			continue;
		values[i]->uses--;
		release_if_unused(values[i]);
	}
}

static void add_uses(struct value *const *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (values[i])
			values[i]->uses++;
}

lt_status set_inputs(lt_model *model, struct node *node, struct value *const *inputs, size_t count)
{
	struct value **copy = NEW(&model->arena, struct value *, count);

	if (!copy)
		return failed();
	for (size_t i = 0; i < count; i++)
		copy[i] = inputs[i];
	add_uses(copy, count);
	drop_uses(node->inputs, node->use_count);
	node->inputs = copy;
	node->input_count = node->use_count = count;
	return LT_OK;
}

lt_status set_input(lt_model *model, struct node *node, size_t position, struct value *input)
{
	if (!input)
		return failed();
	if (position >= node->input_count) {
		struct value **longer = NEW(&model->arena, struct value *, position + 1);

		if (!longer)
			return failed();
		for (size_t i = 0; i < node->input_count; i++)
			longer[i] = node->inputs[i];
		node->inputs = longer;
		node->input_count = node->use_count = position + 1;
	}
	input->uses++;
	drop_uses(&node->inputs[position], 1);
	node->inputs[position] = input;
	return LT_OK;
}

void drop_input(struct node *node, size_t position)
{
	if (position >= node->use_count)
		return;
	drop_uses(&node->inputs[position], 1);
	node->inputs[position] = NULL;
}

void remove_node(struct node *node)
{
	drop_uses(node->inputs, node->use_count);
	node->input_count = node->use_count = 0;
	node->op = NULL;
	for (size_t i = 0; i < node->output_count; i++) {
		if (!node->outputs[i])
			continue;
		node->outputs[i]->producer = NULL;
		release_if_unused(node->outputs[i]);
	}
}

#define PLACED SIZE_MAX

/*
 * This is a depth-first search with a stack of its own, since a chain of nodes may be long. While a
 * node is on the stack, `visited` is one more than the number of its inputs that have been seen.
 */
lt_status sort_nodes(struct arena *scratch, struct graph *graph)
{
	struct node **nodes = graph->nodes.items;
	size_t count = graph->nodes.count, placed = 0, depth = 0;
	struct node **stack = NEW(scratch, struct node *, count);
	struct node **order = NEW(scratch, struct node *, count);

	if (!stack || !order)
		return failed();
	for (size_t i = 0; i < count; i++) {
		if (!nodes[i]->visited++)
			stack[depth++] = nodes[i];
		else
			nodes[i]->visited = PLACED;
		while (depth) {
			struct node *node = stack[depth - 1], *source;
			const struct value *input;

			if (node->visited > node->use_count) {
				node->visited = PLACED;
				order[placed++] = stack[--depth];
				continue;
			}
			input = node->inputs[node->visited++ - 1];
			source = input && input->graph == graph ? input->producer : NULL;
			if (!source || source->visited == PLACED)
				continue;
			if (source->visited)
				return fail(LT_ERR_FORMAT, "the nodes form a cycle through \"%s\"",
					    input->name);
			source->visited = 1;
			stack[depth++] = source;
		}
	}
	for (size_t i = 0; i < count; i++)
		nodes[i] = order[i];
	return LT_OK;
}

void count_uses(lt_model *model)
{
	for (size_t i = 0; i < model->graphs.count; i++) {
		const struct graph *graph = list_at(&model->graphs, i);

		add_uses(graph->outputs.items, graph->outputs.count);
		for (size_t j = 0; j < graph->nodes.count; j++) {
			const struct node *node = list_at(&graph->nodes, j);
			const struct attribute *attributes = node->attributes.items;

			add_uses(node->inputs, node->use_count);
			for (size_t k = 0; k < node->attributes.count; k++)
				if (attributes[k].type == TENSOR)
					attributes[k].tensor->uses++;
		}
	}
	for (struct value *value = model->values; value; value = value->next)
		release_if_unused(value);
}

/* Leaves out the outputs that nothing uses, so that the operator need not compute them. */
static bool keep_used_outputs(struct node *node)
{
	bool is_used = false;

	for (size_t i = 0; i < node->output_count; i++) {
		if (node->outputs[i] && !node->outputs[i]->uses)
			node->outputs[i] = NULL;
		is_used |= node->outputs[i] != NULL;
	}
	return is_used;
}

/* A subgraph's own nodes count their uses of a constant, and may replace it with a packed one. */
static void forget_outer_constants(struct node *node)
{
	for (size_t i = node->input_count; i < node->use_count; i++)
		if (node->inputs[i] && node->inputs[i]->constant)
			drop_input(node, i);
}

void prune_nodes(lt_model *model)
{
	for (size_t i = model->graphs.count; i--;) {
		struct graph *graph = list_at(&model->graphs, i);
		struct node **nodes = graph->nodes.items;
		size_t count = 0;

		for (size_t j = graph->nodes.count; j--;) {
			forget_outer_constants(nodes[j]);
			if (nodes[j]->op && !keep_used_outputs(nodes[j]))
				remove_node(nodes[j]);
		}
		for (size_t j = 0; j < graph->nodes.count; j++)
			if (nodes[j]->op)
				nodes[count++] = nodes[j];
		graph->nodes.count = count;
	}
}

void find_last_users(lt_model *model)
{
	for (size_t i = 0; i < model->graphs.count; i++) {
		const struct graph *graph = list_at(&model->graphs, i);

		for (size_t j = 0; j < graph->nodes.count; j++) {
			struct node *node = list_at(&graph->nodes, j);

			for (size_t k = 0; k < node->use_count; k++)
				if (node->inputs[k] && node->inputs[k]->graph == graph)
					node->inputs[k]->last_user = node;
		}
		for (size_t j = 0; j < graph->outputs.count; j++) {
			struct value *output = list_at(&graph->outputs, j);

			if (output->graph == graph)
				output->last_user = NULL;
		}
	}
}
