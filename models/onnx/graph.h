/* SPDX-License-Identifier: MIT */
/* A loaded model: graphs of nodes, and the values between them. A run changes none of it. */
#ifndef LT_ONNX_GRAPH_H
#define LT_ONNX_GRAPH_H

#include <stdatomic.h>

#include "onnx/arena.h"

/* A value of at most this many elements may be part of a shape, and so is kept on the host. */
#define SMALL_VALUE 64

enum form { PACKED, PACKED_TRANSPOSE, PACKED_FILTERS, FORM_COUNT };

struct value {
	const char *name;
	struct graph *graph;   /* the graph that defines it */
	struct node *producer; /* NULL for an input or a constant */
	lt_tensor *constant;   /* a weight or a folded result; it is released with its last use */
	lt_tensor *fallback;   /* the default of one of the model's inputs */
	struct value
		*forms[FORM_COUNT]; /* so that the nodes that share a weight share its copies */
	struct node *last_user;
	struct value *next; /* in the model's list of all values */
	size_t slot;	    /* its place among the tensors of a run */
	size_t uses;
	lt_dtype stored_dtype; /* of a weight, even one that was not read; otherwise LT_NO_DTYPE */
	bool is_fixed;	       /* it depends on weights alone, and on no input of a run */
	bool has_four_bits;    /* the file has 4-bit integers, which were widened to 8 */
};

/* Each letter stands for the type in the table of operators. */
enum attribute_type {
	INTEGER = 'i',
	INTEGERS = 'I',
	REAL = 'f',
	REALS = 'F',
	TEXT = 's',
	TEXTS = 'S',
	TENSOR = 't',
	GRAPH = 'g',
	OTHER = '?',
};

/* A single number or text is a list of one. */
struct attribute {
	const char *name;
	enum attribute_type type;
	size_t count;
	union {
		const int64_t *integers;
		const double *reals;
		const char **texts;
		struct value *tensor;
		struct graph *graph;
	};
};

struct node {
	const struct operator_row *op; /* NULL if the library lacks it, or the node was removed */
	const char *name;
	struct graph *graph;
	int opset; /* the version of its domain */
	/*
	 * An input or output that is left out is NULL. The inputs are followed by the outer values
	 * that the node's subgraphs read, which `use_count` includes.
	 */
	struct value **inputs, **outputs;
	size_t input_count, use_count, output_count;
	struct list attributes;
	lt_generator *generator; /* for an operator that draws random numbers */
	size_t visited;		 /* for sort_nodes() */
};

struct graph {
	struct list nodes, inputs, outputs; /* pointers; the nodes are in an order that can run */
	struct list outer_values;	    /* what it reads of the graphs around it */
	lt_model_port *input_ports, *output_ports;
	struct graph *parent;
};

struct lt_model {
	struct arena arena;
	struct graph *graph;
	struct list graphs; /* all of them, each before those inside it */
	struct value *values;
	size_t value_count;
	struct list generators;
	lt_model_info info;
	lt_model_options options;
	lt_stream *stream; /* the default stream of its device */
	bool is_on_cpu;
	lt_graph_cache *cache;
	atomic_bool reads_values; /* a run has needed values, so its graph could not be kept */
};

struct value *value_new(lt_model *model, struct graph *graph, const char *name);

/* Makes a constant that holds its own reference to `tensor`, which may be NULL after a failure. */
struct value *constant_new(lt_model *model, const lt_tensor *tensor);

/* Returns an input of the node, or NULL if it is left out. */
static inline struct value *input_of(const struct node *node, size_t position)
{
	return position < node->input_count ? node->inputs[position] : NULL;
}

/* Returns the tensor of an input that is a constant, or else NULL. */
static inline lt_tensor *constant_of(const struct node *node, size_t position)
{
	return input_of(node, position) ? node->inputs[position]->constant : NULL;
}

/* Returns true if an input is given, and depends on what a run is given. */
static inline bool may_vary(const struct node *node, size_t position)
{
	return input_of(node, position) && !node->inputs[position]->is_fixed;
}

/* These keep the counts of uses, and release a constant that loses its last one. */
lt_status set_inputs(lt_model *model, struct node *node, struct value *const *inputs, size_t count);
lt_status set_input(lt_model *model, struct node *node, size_t position, struct value *input);
void drop_input(struct node *node, size_t position);
void remove_node(struct node *node);

/* Puts each node after those whose outputs it reads, and fails if they form a cycle. */
lt_status sort_nodes(struct arena *scratch, struct graph *graph);

/* Counts the uses of every value. The passes keep the counts from then on. */
void count_uses(lt_model *model);

/* Removes the nodes whose outputs nothing uses. */
void prune_nodes(lt_model *model);

/* Notes the node after which a run can release each value. */
void find_last_users(lt_model *model);

#endif
