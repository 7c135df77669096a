/* SPDX-License-Identifier: MIT */
/* Indexing that other ops build on. Axes must not be negative, and a NULL tensor fails. */
#ifndef LT_OPS_INDEX_INDEX_H
#define LT_OPS_INDEX_INDEX_H

#include "lower/result.h"

/*
 * Returns true if so few elements are picked that handling each one beats copying the whole tensor.
 */
static inline bool are_few(int64_t picked, int64_t whole)
{
	return 4 * picked < whole;
}

lt_status check_index_dtype(const char *op, const char *name, const struct view *index);

/* Fails unless lt_gather() can take this index. */
lt_status check_index(const char *op, const struct view *x, int axis, const struct view *index);

/*
 * Returns a copy of `index`, or fails as a gather along an axis of that extent would. In a queue or
 * a graph the failure is left on the copy, so it stops only the ops that use the copy.
 */
lt_tensor *checked_index(const char *op, const lt_tensor *index, int axis, int64_t extent);

/*
 * A gather with an empty result is not run, so another op, whose result is `check`, checks its
 * indices. This makes `empty` share the storage of `check`, so that it shows a failure that a queue
 * leaves there. Returns `empty`.
 */
lt_tensor *failing_with(lt_tensor *empty, const lt_tensor *check);

/* Returns the part of `view` that an index of this shape can reach. */
struct view reach_of(const struct view *view, int axis, const lt_shape *index);

/*
 * Returns the elements of `index` in a line along `axis`, repeated over the other axes of `shape`.
 */
lt_tensor *spread_index(const char *op, const lt_tensor *index, const lt_shape *shape, int axis);

/*
 * These work like lt_gather() and lt_take(). They refuse negative indices unless `from_end` is set.
 */
lt_tensor *gather(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		  bool from_end);
lt_tensor *take(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		bool from_end);

/*
 * Returns a gather's gradient: zeros of `shape`, with each of `values` added at the place that
 * `index` names.
 */
lt_tensor *scatter_sum(const char *op, const lt_shape *shape, int axis, const lt_tensor *index,
		       const lt_tensor *values);

/* Works like lt_scatter() or lt_scatter_add(), on operands that have been checked. */
lt_tensor *scatter(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		   const lt_tensor *source, bool accumulate);

/*
 * scatter_in_place() writes to `x` without recording. scatters_in_place() says whether the tape
 * allows that.
 */
bool scatters_in_place(const lt_tensor *x, const lt_tensor *source);
lt_status scatter_in_place(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
			   const lt_tensor *source, bool accumulate);

/* Returns the elements of `x` at which `mask`, of the same shape, is not zero, as a vector. */
lt_tensor *compress(const char *op, const lt_tensor *x, const lt_tensor *mask);

/* Returns the row-major positions of the elements that are not zero, as an i64 vector. */
lt_tensor *true_positions(const char *op, const lt_tensor *x);

#endif
