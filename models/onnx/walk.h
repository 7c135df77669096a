/* SPDX-License-Identifier: MIT */
/*
 * Walking a model's nodes. A node whose inputs follow from constants and shapes alone runs at once,
 * on the host. The others are captured, so that they are fused and share one arena. Where a node
 * needs the values of a captured result, the walk settles: it ends the capture and runs the graph.
 * A walk that never settled has one graph for the whole model, which can be replayed.
 */
#ifndef LT_ONNX_WALK_H
#define LT_ONNX_WALK_H

#include "onnx/graph.h"

enum slot_state {
	IS_REAL,    /* it has values, which depend on those of the model's inputs */
	IS_KNOWN,   /* it has values, and the nodes that read only such values run at once */
	IS_PENDING, /* it was made in the capture, and has no values yet */
};

struct slot {
	lt_tensor *tensor; /* the slot has a reference of its own */
	enum slot_state state;
	bool is_counted; /* in `baked_bytes` */
};

enum run_mode {
	RUN_LAZILY,
	RUN_EAGERLY,
	RUN_IN_CAPTURE, /* the caller is capturing, so the walk cannot settle */
};

struct run {
	lt_model *model;
	enum run_mode mode;
	struct slot *slots;
	lt_stream *caller; /* the stream that runs the graphs */
	lt_stream *host;
	bool is_capturing;
	bool is_replayable; /* the capture stands for every run on inputs of these shapes */
	lt_tensor *const *arguments; /* what the capture's inputs stand for */
	size_t argument_count, pending_count;
	size_t baked_bytes; /* of the known values that the graph keeps */
};

/* Returns a value's present tensor, which is borrowed, and its state. NULL gives LT_NONE. */
struct slot slot_of(const struct run *run, const struct value *value);

/* Gives a value a tensor, or with NULL, takes it away. A `value` of NULL is ignored. */
void assign(struct run *run, const struct value *value, struct slot slot);

lt_status walk_graph(struct run *run, const struct graph *graph);

/* Settling makes every pending value an output, and a graph has room for only so many. */
static inline bool lacks_room(const struct run *run, const struct node *node)
{
	return run->mode == RUN_LAZILY &&
	       run->argument_count + run->pending_count + node->output_count > LT_MAX_GRAPH_TENSORS;
}

/* Gives every pending value its values. */
lt_status settle(struct run *run);

/* Returns a value's tensor on the model's device. A copy belongs to the scope. */
lt_tensor *on_device(const struct run *run, const struct value *value);

/* Runs a node whose inputs are all constants, on the current stream, and makes its outputs such. */
lt_status fold_node(const struct node *node);

#endif
