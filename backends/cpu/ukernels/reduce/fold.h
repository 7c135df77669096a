/* SPDX-License-Identifier: MIT */
/* The inner loops of reductions. */
#ifndef LT_BACKENDS_CPU_UKERNELS_REDUCE_FOLD_H
#define LT_BACKENDS_CPU_UKERNELS_REDUCE_FOLD_H

#include "cpu/map/tile.h"

/*
 * Element i of a block is added, in order, to accumulator i % CHAINS, called a chain. Then the
 * second half of the chains is added to the first, until one is left. Every kernel keeps to this
 * order, so a result depends only on the block's length and dtype.
 */
#define CHAINS(size) ((size) == 8 ? 8 : 16)

/* A block is at most this long, unless the order of its elements cannot change the result. */
#define MAX_FOLD_LENGTH 256

/*
 * Dense elements [outer][length][inner], to be reduced along `length`, which is at least 1. A
 * kernel may read past them, up to `end`.
 */
struct fold_block {
	const char *data, *end;
	int64_t outer, length, inner;
	int64_t gap; /* where `inner` is 1, fold[] skips this many elements after each line */
};

/* Writes [outer][inner] results. Unless `inner` is 1, it may write WIDEST_VECTOR bytes more. */
typedef void fold_kernel(char *results, const struct fold_block *block);

/*
 * Finds the first position of each extreme along `length`. Both arrays need room for one more
 * vector at their end. Unless `inner` is 1, `length` is at most MAX_FOLD_LENGTH.
 */
typedef void find_kernel(uint16_t *positions, const char *extremes, const struct fold_block *block);

/* At least one row of `bytes` bytes. The rows lie `stride` bytes apart. */
struct fold_rows {
	const char *data;
	int64_t count, bytes, stride;
	const char *centres; /* a row, for the kernels that sum distances */
};

/*
 * Adds the rows, in order, to a row of chains, or starts the chains with them. It may write up to
 * the next multiple of WIDEST_VECTOR bytes.
 */
typedef void accumulate_kernel(char *chains, const struct fold_rows *rows, bool starts);

struct fold_kernels {
	fold_kernel *fold[FOLD_MAX + 1][DTYPE_COUNT];
	accumulate_kernel *accumulate[FOLD_MAX + 1][DTYPE_COUNT];
	/*
	 * These sum rows of a half type in f32, and `bytes` counts the chains'. Either may be NULL.
	 */
	accumulate_kernel *accumulate_halves[DTYPE_COUNT];
	/* These sum the distances of floats from the centres, and the squares of those. */
	accumulate_kernel *accumulate_distances[DTYPE_COUNT], *accumulate_squares[DTYPE_COUNT];
	find_kernel *find[DTYPE_COUNT];
	/* These sum bool and the integers of up to 32 bits in 64 bits. `inner` must be 1. */
	fold_kernel *widening_sum[DTYPE_COUNT];
};
DECLARE_KERNELS(fold)

#endif
