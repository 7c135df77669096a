/* SPDX-License-Identifier: MIT */
/*
 * Placing each temporary in its device's arena. It keeps that place from its first use to its last.
 */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "graph/graph.h"

/* This is the alignment of a GPU's allocations, and a multiple of the cache line. */
#define ALIGNMENT 256

/* Each step searches all the gaps, so above this number we stop reusing the smallest. */
#define MAX_GAPS 1024

/* The free ranges of one arena. They are sorted, and no two are adjacent. */
struct gaps {
	struct gap {
		int64_t start, end;
	} * list;
	size_t count;
};

static int64_t room_for(const struct value *value)
{
	return round_up((int64_t)value->name.bytes, ALIGNMENT);
}

static void remove_gap(struct gaps *gaps, struct gap *gap)
{
	memmove(gap, gap + 1, (gaps->list + --gaps->count - gap) * sizeof(*gap));
}

/* Returns the offset of `bytes` in the smallest gap that fits. If none does, the arena grows. */
static int64_t take(struct gaps *gaps, struct arena *arena, int64_t bytes)
{
	struct gap *best = NULL, *last = gaps->count ? &gaps->list[gaps->count - 1] : NULL;
	int64_t start;

	for (struct gap *gap = gaps->list; gap < gaps->list + gaps->count; gap++)
		if (gap->end - gap->start >= bytes &&
		    (!best || gap->end - gap->start < best->end - best->start))
			best = gap;
	if (!best && last && last->end == (int64_t)arena->bytes)
		best = last;
	start = best ? best->start : (int64_t)arena->bytes;
	arena->bytes = max64((int64_t)arena->bytes, start + bytes);
	if (best && (best->start += bytes) >= best->end)
		remove_gap(gaps, best);
	return start;
}

static void drop_smallest(struct gaps *gaps)
{
	struct gap *smallest = gaps->list;

	for (struct gap *gap = gaps->list; gap < gaps->list + gaps->count; gap++)
		if (gap->end - gap->start < smallest->end - smallest->start)
			smallest = gap;
	remove_gap(gaps, smallest);
}

static void give(struct gaps *gaps, int64_t start, int64_t end)
{
	struct gap *gap = gaps->list;

	while (gap < gaps->list + gaps->count && gap->end < start)
		gap++;
	while (gap < gaps->list + gaps->count && gap->start <= end) {
		start = min64(start, gap->start);
		end = max64(end, gap->end);
		remove_gap(gaps, gap);
	}
	memmove(gap + 1, gap, (gaps->list + gaps->count++ - gap) * sizeof(*gap));
	*gap = (struct gap){ start, end };
	if (gaps->count > MAX_GAPS)
		drop_smallest(gaps);
}

static lt_status find_lives(lt_graph *graph)
{
	for (struct value *value = graph->values; value; value = value->next)
		value->first_use = value->last_use = NO_STEP;
	FOR_EACH_STEP(step, graph) {
		for (int i = 0; i < operand_count(step); i++) {
			struct value *value = value_of(&step->operands[i].view);
			int arena = 0;

			if (value->kind != VALUE_TEMPORARY)
				continue;

			value->first_use = (int)min64(value->first_use, step - graph->steps);
			value->last_use = (int)(step - graph->steps);
			while (arena < graph->arena_count &&
			       graph->arenas[arena].device != value->name.device)
				arena++;
			if (arena == MAX_ARENAS)
				return fail(LT_ERR_LIMIT, "capture_end",
					    "over the limit of %d devices", MAX_ARENAS);
			graph->arena_count = (int)max64(graph->arena_count, arena + 1);
			graph->arenas[arena].device = value->name.device;
			value->place = arena;
		}
	}
	return LT_OK;
}

/* Returns true if the map reads `value` only where it writes its result. */
static bool reads_in_step(const struct command *map, const struct value *value)
{
	for (int i = 0; i < map->input_count; i++)
		if (value_of(map->in[i]) == value && (map->in[i]->dtype != map->out[0]->dtype ||
						      !views_coincide(map->in[i], map->out[0])))
			return false;
	return true;
}

/*
 * A map's result takes the place of an input that is not used again. It is then written to lines
 * that have just been read, which saves fetching others.
 */
static void reuse_an_input(const struct graph_step *step, int now, int arena)
{
	const struct command *map = &step->command;
	struct value *result = value_of(map->out[0]);

	if (map->kind != COMMAND_MAP || map->output_count != 1 || result->first_use != now ||
	    result->place != arena)
		return;
	for (int i = 0; i < map->input_count; i++) {
		struct value *input = value_of(map->in[i]);

		if (input->last_use != now || input->first_use == now || input->place != arena ||
		    input->name.bytes != result->name.bytes || !reads_in_step(map, input))
			continue;
		result->offset = input->offset;
		result->first_use = input->last_use = NO_STEP;
		return;
	}
}

static lt_status plan_arena(lt_graph *graph, int number, struct gaps *gaps)
{
	FOR_EACH_STEP(step, graph) {
		int now = (int)(step - graph->steps);

		if (step->kind == STEP_COMMAND)
			reuse_an_input(step, now, number);
		/*
		 * The first round places the step's other operands, and the second frees those
		 * whose last use this is. So no other output takes an input's place.
		 */
		for (int i = 0; i < 2 * operand_count(step); i++) {
			struct value *value =
				value_of(&step->operands[i % operand_count(step)].view);
			int *event = i < operand_count(step) ? &value->first_use : &value->last_use;

			if (*event != now || value->place != number || !value->name.bytes)
				continue;
			*event = NO_STEP;
			if (event == &value->last_use)
				give(gaps, value->offset, value->offset + room_for(value));
			else if (value->name.bytes + graph->arenas[number].bytes > INT64_MAX / 2)
				return fail(LT_ERR_MEMORY, "capture_end",
					    "the graph's temporaries need more memory than any "
					    "machine has");
			else
				value->offset = take(gaps, &graph->arenas[number], room_for(value));
		}
	}
	return LT_OK;
}

lt_status plan_arenas(lt_graph *graph)
{
	struct gap *list = calloc(MAX_GAPS + 1, sizeof(*list));
	lt_status status =
		list ? find_lives(graph) : fail(LT_ERR_MEMORY, "capture_end", "out of memory");

	for (int i = 0; !status && i < graph->arena_count; i++)
		status = plan_arena(graph, i, &(struct gaps){ list });
	free(list);
	return status;
}
