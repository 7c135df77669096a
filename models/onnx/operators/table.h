/* SPDX-License-Identifier: MIT */
/*
 * The operators. Each is one row and one function, in the file of its family. The loader holds
 * every node to its row, and docs/operators.md is made from the rows.
 */
#ifndef LT_ONNX_TABLE_H
#define LT_ONNX_TABLE_H

#include "onnx/graph.h"

#define NEWEST_OPSET 29
#define ANY_NUMBER SIZE_MAX

struct call;
struct run;

enum operator_trait {
	/* It draws from the node's generator, so its result is never a constant. */
	IS_RANDOM = 1,
	/*
	 * It computes on the host, or its result's shape depends on values: no graph can hold it.
	 */
	IS_EAGER = 2,
	/* It makes many small calls, which are not worth capturing for a single run. */
	IS_STEPWISE = 4,
	/* Its function relies on `prepare`, which comes after the folding of constants. */
	NEEDS_PREPARING = 8,
	/* It gives the right result from 4-bit integers that the loader has widened to 8. */
	TAKES_FOUR_BITS = 16,
};

struct operator_row {
	const char *name;
	int first_opset;
	/*
	 * Returns the first output, and puts any others in the call. It runs in a scope, and makes
	 * its tensors on the current stream.
	 */
	lt_tensor *(*function)(struct call *call);
	/*
	 * Each input has a letter, which is lower case if the input is optional:
	 *   T  a tensor to compute with
	 *   V  a tensor whose values the function reads on the host, such as a shape
	 *   S  a tensor of which only the shape and dtype matter
	 * "-" is an input that we lack, and a final "*" repeats the letter before it.
	 */
	const char *inputs;
	/*
	 * These are words such as "axis:i" and "mode:s!=linear|cubic". The letter is one of enum
	 * attribute_type, or "d" for an integer that names a dtype. "!" marks an attribute that is
	 * required, and "=" lists the values that we have. Any other attribute or value is refused.
	 */
	const char *attributes;
	size_t outputs; /* how many there may be; 0 stands for 1 */
	unsigned traits;
	/* This runs once, at load, to check more or to pack constants. It may be NULL. */
	lt_status (*prepare)(lt_model *model, struct node *node);
	/* An operator that runs subgraphs has this in place of `function`. */
	lt_status (*control)(struct run *run, const struct node *node);
	/*
	 * This returns words for a form of the node that the library lacks and that the rules above
	 * cannot express, or else NULL. No weight need have been read. It may be NULL.
	 */
	const char *(*lacks)(const struct node *node);
	/* The rows that share a function tell it here which of the library's ops to call. */
	union {
		lt_tensor *(*unary)(const lt_tensor *a);
		lt_tensor *(*binary)(const lt_tensor *a, const lt_tensor *b);
		lt_tensor *(*fold)(const lt_tensor *x, lt_axes axes, bool keepdim);
	};
};

/* Each list ends in a row without a name. The fused operators are those that only passes make. */
extern const struct operator_row activation_operators[], arithmetic_operators[],
	attention_operators[], control_operators[], convolution_operators[], creation_operators[],
	detection_operators[], index_operators[], loss_operators[], norm_operators[],
	pooling_operators[], product_operators[], quantized_operators[], recurrent_operators[],
	reduction_operators[], resize_operators[], sampling_operators[], shape_operators[],
	signal_operators[], microsoft_operators[], microsoft_attention_operators[],
	microsoft_quantized_operators[], microsoft_recurrent_operators[], fused_operators[];

/* Returns NULL, and records no error, for an operator that the library lacks. */
const struct operator_row *find_operator(const char *domain, const char *name);
const struct operator_row *find_row(const struct operator_row *rows, const char *name);

/* Returns the letter of an input, or 0 if the operator has none at that position. */
char input_kind(const struct operator_row *op, size_t position);

/* Returns the dtype for one of ONNX's numbers, or LT_NO_DTYPE. */
lt_dtype dtype_from_onnx(int64_t type);

#endif
