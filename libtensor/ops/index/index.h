/* SPDX-License-Identifier: MIT */
/* Indexing that other ops build on. Axes are resolved, and a NULL tensor fails. */
#ifndef LT_OPS_INDEX_INDEX_H
#define LT_OPS_INDEX_INDEX_H

#include "lower/result.h"

/* Whether it pays to keep track of each picked element, to spare a copy of the whole. */
static inline bool are_few(int64_t picked, int64_t whole)
{
	return 4 * picked < whole;
}

lt_status check_index_dtype(const char *op, const char *name, const struct view *index);

/* Whether lt_gather() can take this index. */
lt_status check_index(const char *op, const struct view *x, int axis, const struct view *index);

/*
 * A copy of `index` whose making fails as a gather along `axis`, of that extent, would. In a queue
 * or a graph, only what uses the copy is kept from running on a bad index.
 */
lt_tensor *checked_index(const char *op, const lt_tensor *index, int axis, int64_t extent);

/*
 * A gather without output is not run, so another op checks its indices. This moves the gather's
 * result onto the storage of that op's, where a queue leaves the failure, and returns it.
 */
lt_tensor *failing_with(lt_tensor *empty, const lt_tensor *check);

/* The part of `view` that an index of this shape can reach. */
struct view reach_of(const struct view *view, int axis, const lt_shape *index);

/* The elements of `index` in a line along `axis`, repeated over the other axes of `shape`. */
lt_tensor *spread_index(const char *op, const lt_tensor *index, const lt_shape *shape, int axis);

/* lt_gather() and lt_take(), with the choice of refusing negative indices. */
lt_tensor *gather(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		  bool from_end);
lt_tensor *take(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		bool from_end);

/* A gather's gradient: zeros of `shape`, with each of `values` added where it came from. */
lt_tensor *scatter_sum(const char *op, const lt_shape *shape, int axis, const lt_tensor *index,
		       const lt_tensor *values);

/* lt_scatter() or lt_scatter_add(), of checked operands. */
lt_tensor *scatter(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		   const lt_tensor *source, bool accumulate);

/* The same in place, which is only for a write that the tape need not follow. */
bool scatters_in_place(const lt_tensor *x, const lt_tensor *source);
lt_status scatter_in_place(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
			   const lt_tensor *source, bool accumulate);

/* The row-major positions of the elements that are not zero, as an i64 vector. */
lt_tensor *true_positions(const char *op, const lt_tensor *x);

#endif
