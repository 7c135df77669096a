/* SPDX-License-Identifier: MIT */
/* A graph: commands in their order, on values that a run binds to memory. */
#ifndef LT_GRAPH_GRAPH_H
#define LT_GRAPH_GRAPH_H

#include <libtensor/graph.h>
#include <pthread.h>

#include "stream/recorder.h"
#include "stream/work.h"

#define MAX_ARENAS 8 /* one for each device that has temporaries */
#define NO_STEP INT32_MAX

enum value_kind {
	VALUE_TEMPORARY, /* in an arena */
	VALUE_BOUND,	 /* an input or output, or the graph parameters */
	VALUE_EXTERNAL,	 /* storage from before the capture */
};

/* In a step's views, `storage` points at `name`, which has the device and the size. */
struct value {
	struct storage name;
	enum value_kind kind;
	int number;		  /* among all the values */
	int place;		  /* its arena, or its place among the bound ones */
	int64_t offset;		  /* in its arena */
	struct storage *external; /* held */
	unsigned access;	  /* as if all the steps were one */

	/* For the passes. */
	int writers, readers; /* counted by operands */
	int writer, first_use, last_use;
	struct value *next;
};

static inline struct value *value_of(const struct view *view)
{
	return (struct value *)view->storage;
}

struct operand {
	struct view view;
	int next_write; /* the first later step that writes its value, or NO_STEP */
};

struct graph_step {
	struct command
		command; /* whose views are those of `operands`: the inputs, then the outputs */
	struct program *program;
	struct operand *operands; /* NULL once the step is dropped */
	bool is_fused;
	bool has_epilogue; /* which is the next step */
};

#define FOR_EACH_STEP(step, graph)                                \
	for (struct graph_step *step = (graph)->steps;            \
	     step < (graph)->steps + (graph)->step_count; step++) \
		if (step->operands)

static inline int operand_count(const struct graph_step *step)
{
	return step->command.input_count + step->command.output_count;
}

/* What a run must be given in one place: a tensor, or the graph parameters. */
struct port {
	struct view layout; /* It has no storage; its offset counts from the value's first byte. */
	struct value *value;
};

struct lt_graph {
	atomic_long references;
	struct device *device; /* whose streams run it */
	size_t captured_steps;

	struct graph_step *steps;
	size_t step_count;
	struct value *values; /* a list */
	int value_count;

	/* The inputs, the outputs, and the graph parameters if there are any. */
	struct port ports[LT_MAX_GRAPH_TENSORS + 1];
	size_t input_count, output_count, port_count;
	struct graph_parameter *parameters;
	size_t parameter_count;

	struct use *externals;
	size_t external_count;
	bool externals_alias; /* one that is written shares memory with another */

	struct arena {
		struct device *device;
		size_t bytes;
	} arenas[MAX_ARENAS];
	int arena_count;

	pthread_mutex_t sequences_lock;
	struct sequences *sequences;
};

/* Takes another reference, which lt_graph_free() gives back. `graph` may be NULL. */
lt_graph *graph_retain(lt_graph *graph);

/* Returns the memory that one run takes for its temporaries, on all devices together. */
size_t graph_arena_bytes(const lt_graph *graph);

/* graph.c. The first makes a step own copies of a command's views and program. */
lt_status step_set(struct graph_step *step, const struct command *command);
void step_drop(struct graph_step *step);
bool storages_overlap(const struct storage *a, int64_t a_offset, size_t a_bytes,
		      const struct storage *b, int64_t b_offset, size_t b_bytes);

/* The passes, in their order. */
void drop_dead_steps(lt_graph *graph);
lt_status fuse_maps(lt_graph *graph);
void join_epilogues(lt_graph *graph);
lt_status plan_arenas(lt_graph *graph);

/*
 * `read` sees the elements of `written`, which is dense: permuted, reshaped or broadcast. This
 * gives another view of that shape the same treatment, if strides can say it.
 */
bool view_follow(struct view *input, const struct view *written, const struct view *read);

/* Where one run's values lie. */
struct binding {
	const lt_graph *graph;
	const struct use *ports;
	struct storage *arenas[MAX_ARENAS];
	const struct device *preferred;
};

/* run.c */
lt_status run_steps(const struct binding *binding, size_t first, size_t end);

/* sequences.c */
lt_status run_in_sequences(lt_graph *graph, const struct binding *binding);
void forget_sequences(lt_graph *graph);

#endif
