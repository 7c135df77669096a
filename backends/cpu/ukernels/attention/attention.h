/* SPDX-License-Identifier: MIT */
/* The steps of attention on one block of keys. */
#ifndef LT_BACKENDS_CPU_UKERNELS_ATTENTION_ATTENTION_H
#define LT_BACKENDS_CPU_UKERNELS_ATTENTION_ATTENTION_H

#include "core/dtype.h"
#include "cpu/runtime/isa.h"

/* Block n holds keys n * KEY_BLOCK and up, whatever the queries, the pages or the padding. */
#define KEY_BLOCK 128

/* Bit n stands for key n of a block. */
typedef unsigned __int128 key_set;

/* This many floats fill a cache line, and a whole number of any instruction set's vectors. */
#define LINE_FLOATS 16

/* Keys `first` to `end` - 1 of a block. `first` is a multiple of LINE_FLOATS. */
struct key_range {
	int first, end;
};

/* Returns the set of the first `count` keys, for a count from 0 to KEY_BLOCK. */
static inline key_set first_keys(int count)
{
	return count < KEY_BLOCK ? ((key_set)1 << count) - 1 : ~(key_set)0;
}

/* The set must not be empty. */
static inline int first_key_of(key_set keys)
{
	return (uint64_t)keys ? __builtin_ctzll((uint64_t)keys) :
				64 + __builtin_ctzll((uint64_t)(keys >> 64));
}

/* Returns the smallest range that holds all the keys of a set, which must not be empty. */
static inline struct key_range range_of_keys(key_set keys)
{
	int end = keys >> 64 ? 128 - __builtin_clzll((uint64_t)(keys >> 64)) :
			       64 - __builtin_clzll((uint64_t)keys);

	return (struct key_range){ first_key_of(keys) & -LINE_FLOATS, end };
}

/* Rows of floats in scratch space. A kernel may use a row up to the end of its last cache line. */
struct matrix {
	float *data;
	int64_t stride;
};

static inline float *matrix_row(struct matrix matrix, int64_t row)
{
	return matrix.data + row * matrix.stride;
}

/* Returns the part of the matrix that starts at the given element. */
static inline struct matrix submatrix(struct matrix matrix, int64_t row, int64_t column)
{
	return (struct matrix){ matrix_row(matrix, row) + column, matrix.stride };
}

/* Rows of an operand, each at an address of its own. A NULL address stands for a row of zeros. */
struct row_list {
	const char *const *rows;
	int64_t count, width;
	int64_t step; /* between a row's elements, in bytes */
	lt_dtype dtype;
	/*
	 * If this is given, a kernel prefetches upcoming[i], unless it is NULL, as it reads row i.
	 */
	const char *const *upcoming;
};

/* Returns true if the rows can be read where they lie, in whole vectors. */
static inline bool has_dense_rows(const struct row_list *list)
{
	return list->step == dtypes[list->dtype].size && list->width % LINE_FLOATS == 0;
}

/*
 * A query's attention over further keys is merged by scaling the total and the new part, and adding
 * them. A side whose keys have no weight has the factor NO_KEYS, and takes no part.
 */
struct merge_factors {
	float total, part;
};

#define NO_KEYS (-1)

/*
 * c = a b, or c += a b. Each element is one chain of multiply-adds along the depth, so its bits
 * depend neither on the other rows and columns nor on terms that are zero.
 */
struct matrix_product {
	struct matrix c, a, b;
	int64_t rows, columns, depth;
	bool transposes_a, accumulates;
	const struct merge_factors *merges; /* If these are given, each row is merged into c's. */
	/*
	 * If this is given, it stands for b, and a is not transposed. It has dense rows and an
	 * `upcoming` list.
	 */
	const struct row_list *listed_b;
};

/* The scores of some queries on a block. Column n is for key n. */
struct score_rows {
	struct matrix scores;
	/* The keys that each query sees are all in `range`. NULL stands for the whole block. */
	const key_set *visible;
	int64_t count;
	struct key_range range;
};

/* A query's softmax over some keys. A sum of 0 says that none of them has any weight. */
struct softmax_state {
	float maximum, sum;
};

/* Attention over some of the keys. Each row still has to be divided by its state's sum. */
struct partial_results {
	struct matrix rows;
	struct softmax_state *states;
};

/* What the backward pass needs to know about a query. */
struct query_statistics {
	float maximum, inverse_sum;
	float mean_grad; /* the mean of the weights' gradients, weighted by the weights */
};

struct attention_kernels {
	/* Converts rows to f32, multiplies them by `scale`, and pads them with zeros. */
	void (*pack)(struct matrix to, const struct row_list *from, float scale);

	/*
	 * Converts rows to f32, and makes them the columns of `to`. The rows of `to` are padded to
	 * a multiple of LINE_FLOATS, and `spare` has room for that many of the given rows.
	 */
	void (*pack_transposed)(struct matrix to, const struct row_list *from, struct matrix spare);

	/* Returns the keys that the first row of a mask lets take part. */
	key_set (*unmasked_keys)(const struct row_list *mask);

	bool (*is_finite)(struct matrix matrix, int64_t rows, int64_t columns);
	void (*zero_non_finite)(struct matrix matrix, int64_t rows, int64_t columns);

	void (*multiply)(const struct matrix_product *product);

	/*
	 * Multiplies by the transpose of `listed_b`, whose last row must not be NULL. The column
	 * for any other NULL row gets numbers that mean nothing.
	 */
	void (*multiply_transposed)(const struct matrix_product *product);

	/* Replaces each score with exp(score - maximum), or with 0 if its key is hidden. */
	void (*exponentiate)(const struct score_rows *rows, struct softmax_state *states);

	/* Adds further keys to the states in `total`, and finds the factors for their rows. */
	void (*merge_states)(struct softmax_state *total, const struct softmax_state *part,
			     int64_t rows, struct merge_factors *factors);

	/* Adds attention over further keys to `total`. It reads no row whose sum is 0. */
	void (*merge)(struct partial_results total, struct partial_results part, int64_t rows,
		      int64_t width);

	/*
	 * Sets to = from * factor + addend, where a NULL addend stands for zeros. Only `from` needs
	 * padding.
	 */
	void (*scale_row)(float *to, const float *from, float factor, const float *addend,
			  int64_t width);

	/*
	 * Returns the dot product, or NaN if that is not finite. A zero in `grad` cancels even NaN.
	 * Only `grad` needs padding.
	 */
	float (*dot)(const float *grad, const float *result, int64_t width);

	/* Turns the scores into weights, and the weights' gradients in `grads` into the scores'. */
	void (*differentiate)(const struct score_rows *rows, struct matrix grads,
			      const struct query_statistics *statistics);
};
DECLARE_KERNELS(attention)

#endif
