/* SPDX-License-Identifier: MIT */
/* How each operator treats the rows of a batch. batching.c has the walks that ask. */
#ifndef LT_ONNX_BATCH_RULES_H
#define LT_ONNX_BATCH_RULES_H

#include "onnx/graph.h"

/* A value's role is the axis along which it joins the rows, or one of these. */
enum { SAME = -1, UNRELATED = -2 };

enum { ALONE, BATCH };

struct operand {
	lt_tensor *tensors[2]; /* in each of the walks */
	int role;
	bool is_known;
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
