/* SPDX-License-Identifier: MIT */
/* Reading graphs: resolving names, finding each node's operator, and inlining functions. */
#include <search.h>

#include "onnx/operators/table.h"
#include "onnx/read/reader.h"

/* A function's optional input that the caller leaves out has no value. */
struct binding {
	const char *name;
	struct value *value;
};

static int compare_bindings(const void *a, const void *b)
{
	return strcmp(((const struct binding *)a)->name, ((const struct binding *)b)->name);
}

static struct binding *find_binding(const struct names *names, const char *name)
{
	struct binding **found = tfind(&(struct binding){ name }, &names->tree, compare_bindings);

	return found ? *found : NULL;
}

static lt_status bind_name(struct reader *reader, struct names *names, const char *name,
			   struct value *value)
{
	struct binding *binding = NEW(&reader->scratch, struct binding, 1), **found;

	if (!binding || !name)
		return failed();
	*binding = (struct binding){ name, value };
	found = tsearch(binding, &names->tree, compare_bindings);
	if (!found)
		return fail(LT_ERR_MEMORY, "out of memory");
	if (*found != binding)
		return fail(LT_ERR_FORMAT, "the value \"%s\" is defined twice", name);
	return LT_OK;
}

static void keep_binding(void *binding)
{
}

/* Sets `value` to what a name stands for, and tells each graph in between that it reads it. */
static lt_status look_up(struct reader *reader, const struct names *names, struct span span,
			 struct value **value)
{
	const char *name = decode_text(reader->source, &reader->scratch, span);
	const struct binding *binding = NULL;

	*value = NULL;
	if (!name || !*name)
		return name ? LT_OK : failed();
	for (const struct names *outer = names; outer && !binding; outer = outer->outer)
		binding = find_binding(outer, name);
	if (!binding)
		return fail(LT_ERR_FORMAT, "nothing defines the value \"%s\"", name);
	*value = binding->value;
	for (struct graph *graph = names->graph; *value && graph != (*value)->graph;
	     graph = graph->parent)
		TRY(list_push(&reader->scratch, &graph->outer_values, *value));
	return LT_OK;
}

static struct value **look_up_all(struct reader *reader, const struct names *names,
				  const struct list *field)
{
	struct value **values = NEW(&reader->model->arena, struct value *, field->count);

	for (size_t i = 0; values && i < field->count; i++)
		if (look_up(reader, names, span_at(field, i), &values[i]))
			return NULL;
	return values;
}

static lt_status add_node(struct reader *reader, const struct node *made)
{
	struct node *node = NEW(&reader->model->arena, struct node, 1);

	if (!node)
		return failed();
	*node = *made;
	for (size_t i = 0; i < node->output_count; i++)
		if (node->outputs[i])
			node->outputs[i]->producer = node;
	return list_push(&reader->model->arena, &node->graph->nodes, node);
}

static lt_status read_nodes(struct reader *reader, struct names *names, const struct list *field);

static lt_status inline_body(struct reader *reader, struct names *names, const struct node *call)
{
	const onnx_Function *function = &names->call->function->message;
	struct value **results;

	if (names->depth > MAX_NESTING)
		return fail(LT_ERR_LIMIT, "functions and subgraphs nest more than %d deep",
			    MAX_NESTING);
	if (call->input_count > function->inputs.count ||
	    call->output_count > function->outputs.count)
		return fail(LT_ERR_FORMAT, "it has more inputs or outputs than its function");
	TRY(count_size(reader, function->inputs.count + function->outputs.count));
	for (size_t i = 0; i < function->inputs.count; i++)
		TRY(bind_name(reader, names,
			      decode_text(reader->source, &reader->scratch,
					  span_at(&function->inputs, i)),
			      input_of(call, i)));
	TRY(read_nodes(reader, names, &function->nodes));
	results = look_up_all(reader, names, &function->outputs);
	for (size_t i = 0; results && i < call->output_count; i++) {
		if (!call->outputs[i])
			continue;
		if (!results[i])
			return fail(LT_ERR_FORMAT, "its function gives no output %zu", i);
		TRY(add_node(reader, &(struct node){ find_operator("", "Identity"), call->name,
						     names->graph, 1, &results[i],
						     &call->outputs[i], 1, 1, 1 }));
	}
	return results ? LT_OK : failed();
}

static lt_status inline_call(struct reader *reader, const struct call_site *site,
			     const struct node *call)
{
	struct names names = { call->graph, .opsets = &site->function->opsets, .call = site,
			       .depth = site->names->depth + 1 };
	lt_status status = inline_body(reader, &names, call);

	tdestroy(names.tree, keep_binding);
	return status;
}

static const struct function *find_function(const struct reader *reader, const char *domain,
					    const char *name, const char *overload)
{
	const struct function *functions = reader->functions.items;

	for (size_t i = 0; i < reader->functions.count; i++)
		if (same_text(functions[i].name, name) && same_text(functions[i].domain, domain) &&
		    same_text(functions[i].overload, overload))
			return &functions[i];
	return NULL;
}

/* Sets the node's operator, unless the library lacks it at the version that the file imports. */
static lt_status choose_operator(struct reader *reader, const struct names *names,
				 const char *domain, const char *type, struct node *node)
{
	const struct operator_row *op = find_operator(domain, type);
	const struct opset *opsets = names->opsets->items;
	const char *dot = *domain ? "." : "";
	int64_t version = 0;

	if (!op)
		return note_missing(reader, "the operator %s%s%s", domain, dot, type);
	for (size_t i = 0; i < names->opsets->count; i++)
		if (same_text(opsets[i].domain, domain))
			version = opsets[i].version;
	if (version < 1)
		return fail(LT_ERR_FORMAT, "the model imports no opset of its domain");
	if (version < op->first_opset || (*domain && version > op->first_opset))
		return note_missing(reader, "the operator %s%s%s of opset %" PRId64, domain, dot,
				    type, version);
	node->op = op;
	node->opset = (int)min64(version, NEWEST_OPSET);
	return LT_OK;
}

static lt_status check_operands(struct reader *reader, const struct node *node)
{
	const struct operator_row *op = node->op;
	size_t length = strlen(op->inputs);
	bool is_variadic = length && op->inputs[length - 1] == '*';

	/* A letter that repeats may come no times at all, unless it is the only one. */
	length -= is_variadic + (is_variadic && length > 2);
	for (size_t i = 0; i < length || i < node->input_count; i++) {
		char kind = input_kind(op, i);

		if (!input_of(node, i) && kind >= 'A' && kind <= 'Z')
			return fail(LT_ERR_FORMAT, "it lacks its input %zu", i);
		if (input_of(node, i) && (kind == '-' || !kind))
			TRY(note_missing(reader, "%s with an input %zu", op->name, i));
	}
	for (size_t i = op->outputs ?: 1; i < node->output_count; i++)
		if (node->outputs[i])
			TRY(note_missing(reader, "%s with an output %zu", op->name, i));
	return LT_OK;
}

static lt_status add_outer_values(struct reader *reader, struct node *node)
{
	const struct attribute *attributes = node->attributes.items;
	struct list uses = { node->inputs, node->input_count, node->input_count };

	for (size_t i = 0; i < node->attributes.count; i++) {
		const struct graph *graph =
			attributes[i].type == GRAPH ? attributes[i].graph : NULL;

		for (size_t j = 0; graph && j < graph->outer_values.count; j++)
			TRY(list_push(&reader->model->arena, &uses,
				      list_at(&graph->outer_values, j)));
	}
	node->inputs = uses.items;
	node->use_count = uses.count;
	return LT_OK;
}

/* A Constant's tensor becomes its output at once, even in a subgraph, where nothing is folded. */
static bool adopt_constant(const struct node *node)
{
	const struct attribute *value = node->attributes.items;

	if (!node->op || !same_text(node->op->name, "Constant") || node->attributes.count != 1 ||
	    value->type != TENSOR || !node->output_count || !node->outputs[0])
		return false;
	node->outputs[0]->constant = value->tensor->constant;
	node->outputs[0]->has_four_bits = value->tensor->has_four_bits;
	value->tensor->constant = NULL;
	return true;
}

static lt_status read_node(struct reader *reader, const struct names *names,
			   const onnx_Node *message, const char *type, struct node *node)
{
	const char *domain = read_domain(reader, &message->domain);
	const char *overload = read_text(reader, &message->overload);
	struct call_site site = { NULL, message, names };

	node->inputs = look_up_all(reader, names, &message->inputs);
	node->input_count = message->inputs.count;
	if (!domain || !overload || !node->inputs)
		return failed();
	site.function = find_function(reader, domain, type, overload);
	if (site.function)
		return inline_call(reader, &site, node);
	reader->model->info.node_count++;
	TRY(choose_operator(reader, names, domain, type, node));
	TRY(read_attributes(reader, names, message, node));
	if (node->op)
		TRY(check_operands(reader, node));
	TRY(add_outer_values(reader, node));
	return adopt_constant(node) ? LT_OK : add_node(reader, node);
}

static lt_status define_outputs(struct reader *reader, struct names *names,
				const onnx_Node *message, struct node *node)
{
	struct arena *arena = &reader->model->arena;

	TRY(count_size(reader, 1 + message->inputs.count + message->outputs.count +
				       message->attributes.count));
	*node = (struct node){ .name = read_text(reader, &message->name),
			       .graph = names->graph,
			       .outputs = NEW(arena, struct value *, message->outputs.count),
			       .output_count = message->outputs.count };
	if (!node->name || !node->outputs)
		return failed();
	for (size_t i = 0; i < node->output_count; i++) {
		const char *name =
			decode_text(reader->source, arena, span_at(&message->outputs, i));

		if (name && !*name)
			continue;
		node->outputs[i] = name ? value_new(reader->model, names->graph, name) : NULL;
		if (!node->outputs[i] || bind_name(reader, names, name, node->outputs[i]))
			return failed();
		node->name = *node->name ? node->name : name;
	}
	return LT_OK;
}

/* Every output is defined before any input is looked up, since the nodes may be in any order. */
static lt_status read_nodes(struct reader *reader, struct names *names, const struct list *field)
{
	onnx_Node *messages;
	struct node *nodes;

	TRY(count_size(reader, field->count));
	reader->size -= field->count;
	messages = NEW(&reader->scratch, onnx_Node, field->count);
	nodes = NEW(&reader->scratch, struct node, field->count);
	if (!messages || !nodes)
		return failed();
	for (size_t i = 0; i < field->count; i++) {
		TRY(READ(reader, span_at(field, i), Node, &messages[i]));
		TRY(define_outputs(reader, names, &messages[i], &nodes[i]));
	}
	for (size_t i = 0; i < field->count; i++) {
		const char *type = read_text(reader, &messages[i].type);

		if (!type)
			return failed();
		/*
		 * An error of nesting would name every level, and so push its cause out of sight.
		 */
		if (read_node(reader, names, &messages[i], type, &nodes[i]))
			return failed() == LT_ERR_LIMIT ?
				       LT_ERR_LIMIT :
				       explain_error("the %s node \"%s\"", type, nodes[i].name);
	}
	return LT_OK;
}

/*
 * An initializer that is also an input is that input's default. Before IR version 4 every
 * initializer had to be listed as an input, so there it is a constant and no input.
 */
static lt_status read_input(struct reader *reader, struct names *names, struct span span)
{
	struct graph *graph = names->graph;
	lt_model_port *port = &graph->input_ports[graph->inputs.count];
	const struct binding *binding;
	struct value *value;

	TRY(read_port(reader, span, port));
	binding = find_binding(names, port->name);
	if (binding && binding->value->uses)
		return fail(LT_ERR_FORMAT, "the input \"%s\" is listed twice", port->name);
	if (binding && reader->ir_version < 4)
		return LT_OK;
	value = binding ? binding->value : value_new(reader->model, graph, port->name);
	if (!value || (!binding && bind_name(reader, names, port->name, value)))
		return failed();
	port->has_default = binding;
	value->fallback = value->constant;
	value->constant = NULL;
	value->is_fixed = false;
	value->uses++;
	return list_push(&reader->model->arena, &graph->inputs, value);
}

static lt_status read_output(struct reader *reader, const struct names *names, struct span span)
{
	struct graph *graph = names->graph;
	struct value *value;
	onnx_Port message;

	TRY(read_port(reader, span, &graph->output_ports[graph->outputs.count]));
	TRY(READ(reader, span, Port, &message));
	TRY(look_up(reader, names, span_of(&message.name), &value));
	if (!value)
		return fail(LT_ERR_FORMAT, "an output has no name");
	return list_push(&reader->model->arena, &graph->outputs, value);
}

static lt_status read_weight(struct reader *reader, struct names *names, struct span span)
{
	struct value *value = read_constant(reader, names->graph, span);

	return value ? bind_name(reader, names, value->name, value) : failed();
}

static lt_status read_members(struct reader *reader, struct names *names, struct span span)
{
	lt_model *model = reader->model;
	onnx_Graph message;

	TRY(READ(reader, span, Graph, &message));
	TRY(count_size(reader, 1 + 4 * (message.inputs.count + message.outputs.count)));
	model->graph = model->graph ?: names->graph;
	names->graph->input_ports = NEW(&model->arena, lt_model_port, message.inputs.count);
	names->graph->output_ports = NEW(&model->arena, lt_model_port, message.outputs.count);
	if (!names->graph->input_ports || !names->graph->output_ports)
		return failed();
	for (size_t i = 0; i < message.sparse_initializers.count; i++) {
		onnx_SparseTensor sparse;

		TRY(note_missing(reader, "sparse weights"));
		TRY(READ(reader, span_at(&message.sparse_initializers, i), SparseTensor, &sparse));
		TRY(read_weight(reader, names, span_of(&sparse.values)));
	}
	for (size_t i = 0; i < message.initializers.count; i++)
		TRY(read_weight(reader, names, span_at(&message.initializers, i)));
	for (size_t i = 0; i < message.inputs.count; i++)
		TRY(read_input(reader, names, span_at(&message.inputs, i)));
	TRY(read_nodes(reader, names, &message.nodes));
	for (size_t i = 0; i < message.outputs.count; i++)
		TRY(read_output(reader, names, span_at(&message.outputs, i)));
	return sort_nodes(&reader->scratch, names->graph);
}

struct graph *read_graph(struct reader *reader, struct names names, struct span span)
{
	struct graph *graph = NEW(&reader->model->arena, struct graph, 1);
	lt_status status;

	if (names.depth > MAX_NESTING)
		return fail_null(LT_ERR_LIMIT, "functions and subgraphs nest more than %d deep",
				 MAX_NESTING);
	if (!graph || list_push(&reader->model->arena, &reader->model->graphs, graph))
		return NULL;
	graph->parent = names.graph;
	names.graph = graph;
	status = read_members(reader, &names, span);
	tdestroy(names.tree, keep_binding);
	return status ? NULL : graph;
}
