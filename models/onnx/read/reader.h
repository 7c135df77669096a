/* SPDX-License-Identifier: MIT */
/* What the parts of the reader share. */
#ifndef LT_ONNX_READER_H
#define LT_ONNX_READER_H

#include "onnx/graph.h"
#include "onnx/read/wire.h"

#define MAX_NESTING 32	   /* of subgraphs and calls of functions, together */
#define MAX_VALUES 1000000 /* nodes, values and attributes, once the functions are inlined */

struct reader {
	lt_model *model;
	struct source *source;
	struct arena scratch; /* it lasts until the model has been read */
	int64_t ir_version;
	struct list functions; /* of struct function */
	struct list missing;   /* texts */
	size_t size;	       /* what MAX_VALUES limits */
	char *const *folders;
	const char *location; /* of the external data that is open, or NULL */
	struct source external;
};

struct opset {
	const char *domain;
	int64_t version;
};

struct function {
	const char *domain, *name, *overload;
	onnx_Function message;
	struct list opsets;
};

/*
 * The names that a graph or one call of a function defines, and what else its nodes may refer to.
 */
struct names {
	struct graph *graph;
	void *tree;		   /* of struct binding */
	const struct names *outer; /* NULL for the model's graph and for a function */
	const struct list *opsets;
	const struct call_site *call; /* the function that the nodes are in, or NULL */
	int depth;
};

/* A function's nodes take attributes from the node that calls it, which has names of its own. */
struct call_site {
	const struct function *function;
	const onnx_Node *node;
	const struct names *names;
};

#define READ(reader, span, type, message) \
	DECODE((reader)->source, &(reader)->scratch, span, type, message)

/* Returns a text field, which lasts as long as the model. */
static inline const char *read_text(struct reader *reader, const struct list *field)
{
	return decode_text(reader->source, &reader->model->arena, span_of(field));
}

/* model.c: notes something that the library lacks. Reading goes on, so that all are found. */
__attribute__((format(printf, 2, 3))) lt_status note_missing(struct reader *reader,
							     const char *format, ...);
/* Counts `count` more nodes, values or attributes against the limit. */
lt_status count_size(struct reader *reader, size_t count);
/* The default domain has two names. */
const char *read_domain(struct reader *reader, const struct list *field);

/* tensor.c: sets `dtype` to LT_NO_DTYPE, and notes it as missing, if the library lacks `type`. */
lt_status read_dtype(struct reader *reader, int64_t type, lt_dtype *dtype);
/* Makes a constant with the tensor's name. It has no tensor if the model is not going to run. */
struct value *read_constant(struct reader *reader, struct graph *graph, struct span span);

/* attribute.c: reads a node's attributes, and checks them against its operator's row. */
lt_status read_attributes(struct reader *reader, const struct names *names,
			  const onnx_Node *message, struct node *node);

/* graph.c: `names` is the graph's own, with nothing in it yet. */
struct graph *read_graph(struct reader *reader, struct names names, struct span span);

/* port.c: describes one of the model's inputs or outputs. */
lt_status read_port(struct reader *reader, struct span span, lt_model_port *port);

#endif
