/* SPDX-License-Identifier: MIT */
/*
 * Running a graph on a GPU in few submissions. A sequence is a run of commands that the device has
 * recorded, such as a CUDA graph. It has its addresses built in, so we keep sequences for each of
 * the last few layouts in memory. The caching allocator soon repeats those.
 */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/stack.h"
#include "graph/graph.h"
#include "stream/submit.h"

#define LAYOUTS 8

/* Fewer commands than this are submitted just as quickly one by one. */
#define SHORTEST_SEQUENCE 3

/*
 * A key holds the addresses of a run's arenas and ports on the device, and whether it may use TF32.
 */
struct key {
	size_t count;
	uintptr_t words[MAX_ARENAS + LT_MAX_GRAPH_TENSORS + 2];
};

struct layout {
	struct key key;
	uint64_t last_run;
	/* These are indexed by their first step. They are recorded in the layout's second run. */
	void **sequences;
};

struct sequences {
	uint64_t runs;
	struct layout layouts[LAYOUTS];
};

struct stretch {
	struct binding *binding;
	size_t first, end;
};

static void forget_layout(const lt_graph *graph, struct layout *layout)
{
	for (size_t i = 0; layout->sequences && i < graph->step_count; i++) {
		if (layout->sequences[i])
			graph->device->backend->sequencer->forget(graph->device,
								  layout->sequences[i]);
		layout->sequences[i] = NULL;
	}
}

void forget_sequences(lt_graph *graph)
{
	for (int i = 0; graph->sequences && i < LAYOUTS; i++) {
		forget_layout(graph, &graph->sequences->layouts[i]);
		free((void *)graph->sequences->layouts[i].sequences);
	}
	free(graph->sequences);
}

static void make_key(const struct binding *binding, struct key *key)
{
	const lt_graph *graph = binding->graph;

	key->words[0] = graph->device->allows_tf32;
	key->count = 1;
	for (int i = 0; i < graph->arena_count; i++)
		if (graph->arenas[i].device == graph->device)
			key->words[key->count++] = (uintptr_t)binding->arenas[i]->base;
	for (const struct use *port = binding->ports; port < binding->ports + graph->port_count;
	     port++)
		if (port->storage->device == graph->device)
			key->words[key->count++] = (uintptr_t)port->storage->base + port->offset;
}

/* Returns NULL if these addresses are new. They then replace the least recently used layout. */
static struct layout *find_layout(const lt_graph *graph, const struct binding *binding)
{
	struct layout *layouts = graph->sequences->layouts, *oldest = layouts;
	struct key key;

	make_key(binding, &key);
	for (struct layout *layout = layouts; layout < layouts + LAYOUTS; layout++) {
		if (layout->last_run &&
		    !memcmp(layout->key.words, key.words, key.count * sizeof(*key.words))) {
			layout->last_run = ++graph->sequences->runs;
			if (!layout->sequences)
				layout->sequences =
					(void **)calloc(graph->step_count, sizeof(void *));
			return layout->sequences ? layout : NULL;
		}
		oldest = layout->last_run < oldest->last_run ? layout : oldest;
	}
	forget_layout(graph, oldest);
	memcpy(oldest->key.words, key.words, key.count * sizeof(*key.words));
	oldest->last_run = ++graph->sequences->runs;
	return NULL;
}

static bool can_record(const lt_graph *graph, size_t step)
{
	const struct command *command = &graph->steps[step].command;

	return graph->steps[step].kind == STEP_COMMAND &&
	       command_device(command) == graph->device &&
	       graph->device->backend->sequencer->can_record(command);
}

static lt_status issue(void *context)
{
	const struct stretch *stretch = context;

	return run_steps(stretch->binding, stretch->first, stretch->end);
}

struct recording {
	const struct device *device;
	struct stretch *stretch;
	void **sequence;
};

static lt_status record(void *context)
{
	const struct recording *recording = context;

	return recording->device->backend->sequencer->record(
		"graph_run", recording->device, issue, recording->stretch, recording->sequence);
}

static lt_status run_layout(const lt_graph *graph, struct binding *binding, void **sequences)
{
	const struct sequencer *sequencer = graph->device->backend->sequencer;
	struct stretch stretch = { binding };
	const char *op = "graph_run";

	for (; stretch.first < graph->step_count; stretch.first = stretch.end) {
		void **sequence = &sequences[stretch.first];

		while (stretch.end < graph->step_count && can_record(graph, stretch.end))
			stretch.end++;
		stretch.end += stretch.end == stretch.first;
		if (stretch.end - stretch.first < SHORTEST_SEQUENCE) {
			TRY(issue(&stretch));
			continue;
		}
		if (!*sequence)
			TRY(call_with_stack(
				op, GPU_STACK_BYTES, record,
				&(struct recording){ graph->device, &stretch, sequence }));
		TRY(sequencer->play(op, graph->device, *sequence));
	}
	return LT_OK;
}

lt_status run_in_sequences(lt_graph *graph, struct binding *binding)
{
	struct layout *layout;
	lt_status status;

	/* While another thread is using the sequences, this one submits its commands one by one. */
	if (pthread_mutex_trylock(&graph->sequences_lock))
		return run_steps(binding, 0, graph->step_count);
	if (!graph->sequences)
		graph->sequences = calloc(1, sizeof(*graph->sequences));
	layout = graph->sequences ? find_layout(graph, binding) : NULL;
	status = layout ? run_layout(graph, binding, layout->sequences) :
			  run_steps(binding, 0, graph->step_count);
	pthread_mutex_unlock(&graph->sequences_lock);
	return status;
}
