/* SPDX-License-Identifier: MIT */
/* How each operator treats the rows of a batch. batching.c has the walks that ask. */
#ifndef LT_ONNX_BATCH_RULES_H
#define LT_ONNX_BATCH_RULES_H

#include "onnx/graph.h"

/*
 * A value's role says how its form in a batch follows from its forms for the single rows. It is the
 * axis along which those are joined; or SAME, if the batch does not change it; or else UNRELATED.
 */
enum { SAME = -1, UNRELATED = -2 };

/* One walk through the model has a single row, and the other has the whole batch. */
enum { ALONE, BATCH };

struct operand {
	lt_tensor *tensors[2]; /* in each of the walks */
	int role;
	bool is_known; /* its elements follow from shapes and constants, so they can be compared */
};

struct step {
	const struct node *node;
	struct operand *in, *out;
	int64_t rows;
};

/* These read known values, so any capture must be paused. */
int role_of(const struct operand *x, int64_t rows);
lt_status judge_step(const struct step *step);

/* Records that the node stands in the way of merging. */
lt_status blame_for_rows(const struct node *node, const char *fault);

#define NOT_KNOWN "is not known to keep the rows of a batch apart"

#endif
