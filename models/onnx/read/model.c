/* SPDX-License-Identifier: MIT */
/* Reading a model's outermost message: its versions, its functions and its graph. */
#include <stdarg.h>
#include <stdio.h>

#include "onnx/operators/table.h"
#include "onnx/read/read.h"
#include "onnx/read/reader.h"

#define MAX_MISSING 200
#define MAX_FUNCTIONS 10000
#define MAX_OPSETS 1000

lt_status note_missing(struct reader *reader, const char *format, ...)
{
	va_list arguments;
	char text[200], *copy;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	for (size_t i = 0; i < reader->missing.count; i++)
		if (i + 1 == MAX_MISSING || same_text(list_at(&reader->missing, i), text))
			return LT_OK;
	copy = NEW(&reader->scratch, char, sizeof(text));
	return copy ? list_push(&reader->scratch, &reader->missing,
				memcpy(copy, text, sizeof(text))) :
		      failed();
}

static lt_status join_missing(struct reader *reader)
{
	size_t bytes = 1;
	char *end;

	for (size_t i = 0; i < reader->missing.count; i++)
		bytes += strlen(list_at(&reader->missing, i)) + 1;
	reader->model->info.missing = end = NEW(&reader->model->arena, char, bytes);
	for (size_t i = 0; end && i < reader->missing.count; i++)
		end = stpcpy(stpcpy(end, i ? "\n" : ""), list_at(&reader->missing, i));
	return end ? LT_OK : failed();
}

lt_status count_size(struct reader *reader, size_t count)
{
	reader->size += count;
	if (reader->size > MAX_VALUES)
		return fail(LT_ERR_LIMIT, "the model has over %d nodes, operands and attributes",
			    MAX_VALUES);
	return LT_OK;
}

const char *read_domain(struct reader *reader, const struct list *field)
{
	const char *domain = read_text(reader, field);

	return domain && same_text(domain, "ai.onnx") ? "" : domain;
}

static lt_status read_opsets(struct reader *reader, const struct list *field, struct list *opsets)
{
	if (field->count > MAX_OPSETS)
		return fail(LT_ERR_LIMIT, "the model imports over %d opsets", MAX_OPSETS);
	for (size_t i = 0; i < field->count; i++) {
		struct opset *opset = list_extend(&reader->scratch, opsets, 1, sizeof(*opset));
		onnx_Opset message;

		if (!opset || READ(reader, span_at(field, i), Opset, &message))
			return failed();
		*opset = (struct opset){ read_domain(reader, &message.domain),
					 integer_in(&message.version) };
		if (!opset->domain)
			return failed();
		if (*opset->domain)
			continue;
		reader->model->info.opset = reader->model->info.opset ?: opset->version;
		if (opset->version > NEWEST_OPSET)
			TRY(note_missing(reader, "opset %" PRId64 " (the newest is %d)",
					 opset->version, NEWEST_OPSET));
	}
	return LT_OK;
}

static lt_status read_functions(struct reader *reader, const struct list *field)
{
	struct function *functions;

	if (field->count > MAX_FUNCTIONS)
		return fail(LT_ERR_LIMIT, "the model has over %d functions", MAX_FUNCTIONS);
	functions =
		list_extend(&reader->scratch, &reader->functions, field->count, sizeof(*functions));
	for (size_t i = 0; functions && i < field->count; i++) {
		struct function *function = &functions[i];

		TRY(READ(reader, span_at(field, i), Function, &function->message));
		function->domain = read_domain(reader, &function->message.domain);
		function->name = read_text(reader, &function->message.name);
		function->overload = read_text(reader, &function->message.overload);
		if (!function->domain || !function->name || !function->overload)
			return failed();
		TRY(read_opsets(reader, &function->message.opsets, &function->opsets));
	}
	return functions ? LT_OK : failed();
}

static lt_status check_four_bits(struct reader *reader, const struct graph *graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct node *node = list_at(&graph->nodes, i);

		for (size_t j = 0; node->op && j < node->input_count; j++)
			if (node->inputs[j] && node->inputs[j]->has_four_bits &&
			    !(node->op->traits & TAKES_FOUR_BITS))
				TRY(note_missing(reader, "%s of 4-bit integers", node->op->name));
	}
	for (size_t i = 0; i < graph->outputs.count; i++)
		if (((const struct value *)list_at(&graph->outputs, i))->has_four_bits)
			TRY(note_missing(reader, "outputs of 4-bit integers"));
	return LT_OK;
}

/* The nodes are sorted, and a graph comes before those inside it. */
static lt_status check_forms(struct reader *reader, const struct graph *graph)
{
	for (size_t i = 0; i < graph->nodes.count; i++) {
		const struct node *node = list_at(&graph->nodes, i);
		const char *form = node->op && node->op->lacks ? node->op->lacks(node) : NULL;
		bool is_fixed = true;

		if (form)
			TRY(note_missing(reader, "%s with %s", node->op->name, form));
		for (size_t j = 0; j < node->use_count; j++)
			is_fixed &= !node->inputs[j] || node->inputs[j]->is_fixed;
		for (size_t j = 0; j < node->output_count; j++)
			if (node->outputs[j])
				node->outputs[j]->is_fixed = is_fixed;
	}
	return LT_OK;
}

static lt_status read_whole_model(struct reader *reader)
{
	lt_model *model = reader->model;
	struct list opsets = { 0 };
	onnx_Model message;

	TRY(source_check(reader->source));
	TRY(READ(reader, ((struct span){ 0, reader->source->bytes }), Model, &message));
	if (!message.graph.count || !message.opsets.count)
		return fail(LT_ERR_FORMAT, "the file has no %s: it is cut off, or is not ONNX",
			    message.graph.count ? "opset" : "graph");
	reader->ir_version = integer_in(&message.ir_version);
	model->info.producer = read_text(reader, &message.producer);
	if (!model->info.producer || read_opsets(reader, &message.opsets, &opsets) ||
	    read_functions(reader, &message.functions) ||
	    !read_graph(reader, (struct names){ .opsets = &opsets }, span_of(&message.graph)))
		return failed();
	for (size_t i = 0; i < model->graphs.count; i++) {
		TRY(check_four_bits(reader, list_at(&model->graphs, i)));
		TRY(check_forms(reader, list_at(&model->graphs, i)));
	}
	TRY(source_finish(reader->source));
	TRY(source_finish(&reader->external));
	return join_missing(reader);
}

lt_status read_model(lt_model *model, struct source *source, char *const folders[2])
{
	struct reader reader = { model, source, .folders = folders };
	lt_status status = read_whole_model(&reader);

	if (reader.location)
		source_close(&reader.external);
	arena_free(&reader.scratch);
	return status;
}
