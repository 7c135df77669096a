/* SPDX-License-Identifier: MIT */
/*
 * A graph is a list of steps, each of which is a command or a call to the host. The steps read and
 * write values, and each run gives those values their memory.
 */
#ifndef LT_GRAPH_GRAPH_H
#define LT_GRAPH_GRAPH_H

#include <libtensor/graph.h>
#include <pthread.h>

#include "stream/recorder.h"
#include "stream/work.h"

#define MAX_ARENAS 8 /* one for each device that has temporaries */
#define NO_STEP INT32_MAX

enum value_kind {
	VALUE_TEMPORARY, /* It lies in one of the run's arenas. */
	VALUE_BOUND,	 /* It is an input, an output, or the block of graph parameters. */
	VALUE_EXTERNAL,	 /* It is storage from before the capture. */
};

/*
 * A value stands for one storage. The views of a step point to its `name`, a storage that has a
 * device and a size but no memory. value_of() leads from there to the value.
 */
struct value {
	struct storage name;
	enum value_kind kind;
	int number; /* This identifies the value in a drawing. */
	/* A temporary has the number of its arena here, and a bound value that of its port. */
	int place;
	int64_t offset;		  /* where a temporary lies in its arena */
	struct storage *external; /* The graph holds a reference to it. */
	/* This is how the graph as a whole uses the value: READS, WRITES and OVERWRITES. */
	unsigned access;

	/* The passes use these fields. `writer` is the first step that writes the value. */
	int writers, readers; /* Each operand of each step counts once. */
	int writer, first_use, last_use;
	unsigned background_access; /* how the overlapping calls use it, until their wait */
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

enum step_kind {
	STEP_COMMAND,
	STEP_CALL,
	/*
	 * It waits for a call that overlaps. It reads that call's operands, to keep their memory.
	 */
	STEP_WAIT,
};

struct graph_step {
	/*
	 * The command's views point into `operands`, which has the inputs and then the outputs. The
	 * other kinds of step set only the command's `op` and its two counts.
	 */
	struct command command;
	struct program *program;
	struct operand *operands; /* This is NULL once the step has been dropped. */
	bool is_fused;
	bool has_epilogue; /* The next step is a map that runs as part of this one. */
	enum step_kind kind;
	struct host_call *call;
};

#define FOR_EACH_STEP(step, graph)                                \
	for (struct graph_step *step = (graph)->steps;            \
	     step < (graph)->steps + (graph)->step_count; step++) \
		if (step->operands)

static inline int operand_count(const struct graph_step *step)
{
	return step->command.input_count + step->command.output_count;
}

/* A port is a value that each run is given: an input, an output, or the graph parameters. */
struct port {
	/* The layout has no storage, and its offset counts from the value's first byte. */
	struct view layout;
	struct value *value;
};

struct lt_graph {
	atomic_long references;
	struct device *device; /* The streams of this device run the graph. */
	size_t captured_steps;

	struct graph_step *steps;
	size_t step_count;
	struct value *values; /* a list, linked by `next` */
	int value_count;

	/*
	 * The ports are the inputs, then the outputs, then the graph parameters if there are any.
	 */
	struct port ports[LT_MAX_GRAPH_TENSORS + 1];
	size_t input_count, output_count, port_count;
	struct graph_parameter *parameters;
	size_t parameter_count;

	struct use *externals;
	size_t external_count;
	bool externals_alias; /* An external value that is written shares memory with another. */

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

/* Sets the step to `command`, with its own copies of the command's views and program. */
lt_status step_set(struct graph_step *step, const struct command *command);
lt_status step_set_call(struct graph_step *step, const struct host_call *call,
			const struct view *const *views);
lt_status step_set_wait(struct graph_step *step, const struct graph_step *call);
void free_call(struct host_call *call);
void step_drop(struct graph_step *step);
bool storages_overlap(const struct storage *a, int64_t a_offset, size_t a_bytes,
		      const struct storage *b, int64_t b_offset, size_t b_bytes);

/* lt_capture_end() runs these passes in this order. */
lt_status list_externals(const char *op, lt_graph *graph);
void drop_dead_steps(lt_graph *graph);
lt_status fuse_maps(lt_graph *graph);
void join_epilogues(lt_graph *graph);
lt_status plan_arenas(lt_graph *graph);

/*
 * `written` is dense, and `read` is a view of the same elements that is permuted, reshaped or
 * broadcast. This changes `input`, which has the shape of `written`, in the same way. It returns
 * false if no strides can express the result.
 */
bool view_follow(struct view *input, const struct view *written, const struct view *read);

/* A binding says where the values lie in one run. */
struct binding {
	const lt_graph *graph;
	const struct use *ports;
	struct storage *arenas[MAX_ARENAS];
	const struct device *preferred;
	struct background_call *background; /* the last call that overlaps, until its wait */
};

/* Makes a step's view point at its memory in this run. */
void bind_view(const struct binding *binding, struct view *view);

lt_status run_call_step(struct binding *binding, const struct graph_step *step);
lt_status wait_for_calls(struct binding *binding);

/* Runs the steps from `first` up to but not including `end`, one by one. */
lt_status run_steps(struct binding *binding, size_t first, size_t end);

/* Runs all the steps, as a few sequences that the device has recorded. */
lt_status run_in_sequences(lt_graph *graph, struct binding *binding);
void forget_sequences(lt_graph *graph);

#endif
