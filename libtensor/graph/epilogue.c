/* SPDX-License-Identifier: MIT */
/*
 * Joining a product and the map after it. The product writes straight into the map's result, and
 * then runs the map in place, as its epilogue.
 */
#include "graph/graph.h"
#include "stream/submit.h"

static bool takes_epilogue(struct command product, const struct command *map)
{
	product.epilogue = map;
	return device_supports(command_device(&product), &product);
}

static bool reads(const struct command *command, const struct storage *storage)
{
	for (int i = 0; i < command->input_count; i++)
		if (command->in[i]->storage == storage)
			return true;
	return false;
}

/*
 * Returns the view through which the map in `step` reads the product's result. Returns NULL unless
 * nothing else reads that result, and the map writes a result of the same size and dtype.
 */
static const struct view *sole_read(const struct command *product, const struct graph_step *step)
{
	const struct command *map = &step->command;
	const struct value *made = value_of(product->out[0]);

	if (map->kind != COMMAND_MAP || map->output_count != 1 ||
	    program_has(step->program, OP_POSITION, OP_POSITION) || made->kind != VALUE_TEMPORARY ||
	    made->writers != 1 || made->readers != 1 || value_of(map->out[0])->external ||
	    map->out[0]->dtype != product->out[0]->dtype ||
	    view_numel(map->out[0]) != view_numel(product->out[0]) ||
	    reads(product, map->out[0]->storage) || reads(map, map->out[0]->storage))
		return NULL;
	for (int i = 0; i < map->input_count; i++)
		if (value_of(map->in[i]) == made)
			return map->in[i];
	return NULL;
}

static void join(struct graph_step *product, struct graph_step *map)
{
	struct view *result = &product->operands[product->command.input_count].view;
	const struct view *read = sole_read(&product->command, map);
	struct view views[MAX_INPUTS + 1], moved = *result;
	int count = operand_count(map);

	if (!read || !view_is_dense(read) || view_numel(read) != view_numel(result))
		return;
	for (int i = 0; i < count; i++) {
		views[i] = map->operands[i].view;
		if (!view_follow(&views[i], read, result))
			return;
	}
	moved.storage = views[count - 1].storage;
	moved.offset = views[count - 1].offset;
	if (!views_coincide(&moved, &views[count - 1]))
		return;
	for (int i = 0; i < count; i++)
		map->operands[i].view = views[i].storage == result->storage ? moved : views[i];
	*result = moved;
	product->has_epilogue = true;
}

void join_epilogues(lt_graph *graph)
{
	for (size_t i = 0; i + 1 < graph->step_count; i++)
		if (graph->steps[i].kind == STEP_COMMAND &&
		    graph->steps[i + 1].kind == STEP_COMMAND &&
		    takes_epilogue(graph->steps[i].command, &graph->steps[i + 1].command))
			join(&graph->steps[i], &graph->steps[i + 1]);
}
