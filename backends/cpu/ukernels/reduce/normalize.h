/* SPDX-License-Identifier: MIT */
/* Softmax and the norms of dense lines. */
#ifndef LT_BACKENDS_CPU_UKERNELS_REDUCE_NORMALIZE_H
#define LT_BACKENDS_CPU_UKERNELS_REDUCE_NORMALIZE_H

#include "command/command.h"
#include "cpu/runtime/isa.h"

/* Shorter lines are normalized side by side, one in each lane. */
#define MIN_NORMALIZED_LENGTH 16

/* The gradients of shorter lines are quicker to find with maps and folds. */
#define MIN_GRADIENT_LENGTH 4

/* A longer line is better shared among threads, and needs more than two levels of summation. */
#define MAX_NORMALIZED_LENGTH (1 << 16)

/* The kernels for a batch norm's gradient need runs that fill the widest vector of f32. */
#define MIN_BATCH_RUN 16

/* `count` lines of `length` elements, one after another. */
struct normalized_lines {
	enum norm norm;
	double epsilon;
	int64_t count, length;
	const char *in;
	char *out;		   /* the same as `in`, or not overlapping it */
	const char *weight, *bias; /* a line each, or NULL; a bias needs a weight */
};

/* A line's result depends on nothing but its elements. */
typedef void normalize_kernel(const struct normalized_lines *lines);

/* `count` dense lines of `length` elements. The inputs' lines lie a stride of elements apart. */
struct normalized_gradients {
	enum norm norm;
	double epsilon;
	int64_t count, length;
	const char *in, *grad; /* a norm's input or a softmax's result, and the result's gradient */
	int64_t in_stride, grad_stride;
	const char *weight; /* a line, or NULL */
	char *out;
	char *weight_grad, *bias_grad; /* a line each, to which every line adds; or both NULL */
};

typedef void normalize_grad_kernel(const struct normalized_gradients *lines);

/* A part of a batch norm's gradient: `count` runs of `length` elements, `stride` elements apart. */
struct batch_gradients {
	int64_t count, length, stride;
	int64_t total; /* the elements of a channel in the whole batch */
	const char *in, *grad;
	char *out;
	/*
	 * These have an element for each channel of the part. `gain` is `scale` times the weight.
	 */
	const char *mean, *scale, *gain;
	char *weight_grad, *bias_grad;
};

typedef void batch_grad_kernel(const struct batch_gradients *part);

/* There are kernels for f32 and f64. */
struct normalize_kernels {
	normalize_kernel *normalize[DTYPE_COUNT];
	/* This takes short lines as the columns of [length][count] elements. */
	normalize_kernel *normalize_columns[DTYPE_COUNT];
	normalize_grad_kernel *gradient[DTYPE_COUNT];
	/* This finds all three gradients of one channel, whose elements are the runs. */
	batch_grad_kernel *channel_gradient[DTYPE_COUNT];
	/*
	 * For these, a run has an element of each channel. The first sums the part's gradients of
	 * the weight and the bias. Given those of the whole batch, the second finds the input's.
	 */
	batch_grad_kernel *column_sums[DTYPE_COUNT], *column_gradient[DTYPE_COUNT];
};
DECLARE_KERNELS(normalize)

#endif
