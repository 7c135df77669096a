/* SPDX-License-Identifier: MIT */
/* A graph in Graphviz's language: boxes for steps, and ellipses for values. */
#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/memory_file.h"
#include "formats/atomic_file.h"
#include "formats/file_op.h"
#include "graph/graph.h"

static void write_value(FILE *out, const lt_graph *graph, const struct value *value)
{
	size_t place = value->place;

	fprintf(out, "\tv%d [label=\"", value->number);
	if (value->kind != VALUE_BOUND)
		fputs(value->external ? "tensor" : "temporary", out);
	else if (place < graph->input_count)
		fprintf(out, "input %zu", place);
	else if (place < graph->input_count + graph->output_count)
		fprintf(out, "output %zu", place - graph->input_count);
	else
		fputs("counters and rates", out);
	fprintf(out, "\\n%s on %s\"];\n", bytes_text(value->name.bytes).text,
		value->name.device ? value->name.device->name : "any device");
}

static void write_step(FILE *out, const lt_graph *graph, const struct graph_step *step)
{
	static const char *const names[OPCODE_COUNT] = {
#define OP(name, NAME, ...) [OP_##NAME] = #name,
#include "command/ops.def"
	};
	ptrdiff_t number = step - graph->steps;

	fprintf(out, "\ts%td [shape=box, label=\"%s", number, step->command.op);
	for (int i = 0, shown = 0; step->is_fused && i < step->program->length; i++)
		if (names[step->program->code[i].op])
			fprintf(out, "%s%s",
				shown++ ? " " : "\\nfused: ", names[step->program->code[i].op]);
	fputs(step->has_epilogue ? "\\nwith the next as its epilogue\"];\n" : "\"];\n", out);
	for (int i = 0; i < operand_count(step); i++) {
		const struct view *view = &step->operands[i].view;

		write_value(out, graph, value_of(view));
		if (i < step->command.input_count)
			fprintf(out, "\tv%d -> s%td", value_of(view)->number, number);
		else
			fprintf(out, "\ts%td -> v%d", number, value_of(view)->number);
		fprintf(out, " [label=\"%s %s\"];\n", dtypes[view->dtype].name,
			SHAPE_TEXT(&view->shape));
	}
}

static char *write_graph(const lt_graph *graph, struct memory_file *text)
{
	FILE *out = memory_file_open(text);

	if (!out)
		return NULL;
	fputs("digraph {\n", out);
	FOR_EACH_STEP(step, graph)
		write_step(out, graph, step);
	fputs("}\n", out);
	return memory_file_close(text, out);
}

lt_status lt_graph_save_dot(const char *path, const lt_graph *graph)
{
	struct atomic_file file;
	struct memory_file text;
	struct file_op op;
	lt_status status;

	if (INVALID_ARG("graph_save_dot", path) || INVALID_ARG("graph_save_dot", graph))
		return failed();
	name_file_op(&op, "graph_save_dot", path);
	if (!write_graph(graph, &text))
		return fail(LT_ERR_MEMORY, op.text, "out of memory");
	status = atomic_file_open(&file, op.text, path, (int64_t)text.bytes) ?:
			 atomic_file_close(&file, atomic_file_write(&file, text.data, text.bytes));
	free(text.data);
	return status;
}
