/* SPDX-License-Identifier: MIT */
/* Setting a graph's steps, describing a graph, and freeing it. */
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/options.h"

lt_status step_set(struct graph_step *step, const struct command *command)
{
	int inputs = command->input_count, count = inputs + command->output_count;
	size_t code_bytes = command->program ? program_bytes(command->program) : 0;
	struct graph_step made = { *command, code_bytes ? malloc(sizeof(struct program)) : NULL,
				   calloc(count, sizeof(struct operand)) };

	if (!made.operands || (code_bytes && !made.program)) {
		step_drop(&made);
		return fail(LT_ERR_MEMORY, command->op, "out of memory");
	}
	if (code_bytes)
		made.command.program = memcpy(made.program, command->program, code_bytes);
	for (int i = 0; i < count; i++) {
		const struct view **view =
			i < inputs ? &made.command.in[i] : &made.command.out[i - inputs];

		made.operands[i].view = **view;
		*view = &made.operands[i].view;
	}
	step_drop(step);
	*step = made;
	return LT_OK;
}

void step_drop(struct graph_step *step)
{
	free_call(step->call);
	free(step->program);
	free(step->operands);
	*step = (struct graph_step){ 0 };
}

bool storages_overlap(const struct storage *a, int64_t a_offset, size_t a_bytes,
		      const struct storage *b, int64_t b_offset, size_t b_bytes)
{
	uintptr_t a_start = (uintptr_t)a->base + a_offset, b_start = (uintptr_t)b->base + b_offset;

	return a_bytes && b_bytes && a_start < b_start + b_bytes && b_start < a_start + a_bytes;
}

lt_graph *graph_retain(lt_graph *graph)
{
	if (graph)
		count_up(&graph->references);
	return graph;
}

size_t graph_arena_bytes(const lt_graph *graph)
{
	size_t bytes = 0;

	for (int i = 0; i < graph->arena_count; i++)
		bytes += graph->arenas[i].bytes;
	return bytes;
}

void lt_graph_free(lt_graph *graph)
{
	if (!graph || !count_down(&graph->references))
		return;
	forget_sequences(graph);
	FOR_EACH_STEP(step, graph)
		step_drop(step);
	while (graph->values) {
		struct value *value = graph->values;

		graph->values = value->next;
		if (value->external)
			storage_release(value->external);
		free(value);
	}
	for (size_t i = 0; i < graph->parameter_count; i++)
		graph_parameter_source_release(graph->parameters[i].source);
	free(graph->parameters);
	free(graph->externals);
	free(graph->steps);
	free(graph);
}

lt_status lt_graph_get_info(const lt_graph *graph, lt_graph_info *info)
{
	const char *op = "graph_get_info";
	lt_graph_info known;

	if (INVALID_ARG(op, graph))
		return failed();
	known = (lt_graph_info){
		sizeof(known),	       graph->input_count, graph->output_count,
		graph->captured_steps, graph->step_count,  graph_arena_bytes(graph)
	};
	FOR_EACH_STEP(step, graph)
		known.commands -= step->has_epilogue;
	return WRITE_ANSWER(op, info, &known);
}
