/* SPDX-License-Identifier: MIT */
/* What a list of index entries asks of a tensor. */
#ifndef LT_OPS_INDEX_SUBSCRIPT_H
#define LT_OPS_INDEX_SUBSCRIPT_H

#include <libtensor/index.h>

#include "lower/result.h"

/*
 * A pick is an index entry that is a tensor. It selects from `axis_count` axes, starting at `axis`.
 */
struct pick {
	const lt_tensor *tensor;
	int axis, axis_count;
};

struct subscript {
	const char *op;
	struct device *device;
	/* The part that the integers and slices select. It still has all the tensor's axes. */
	struct region region;
	/* The result's shape, without the axes that the picks add. */
	lt_shape shape;
	int pick_count;
	struct pick picks[LT_MAX_RANK];
	/* The place in the result where the picks' axes go. */
	int picks_at;
	/* Other entries stand between the picks. */
	bool apart;
};

static inline bool is_mask(const lt_tensor *tensor)
{
	return tensor->view->dtype == LT_BOOL;
}

/* Reads the entries, and checks everything that does not depend on the values of tensors. */
lt_status read_subscript(const char *op, const lt_tensor *x, const lt_entry *entries, size_t count,
			 struct subscript *subscript);

/* A lookup does all the picks as one gather or scatter, along `axis` of `table`. */
struct lookup {
	lt_shape shape; /* the result's shape */
	lt_tensor *table, *index;
	int axis;
	/*
	 * If there are indices but the result is empty, this tensor fails on a bad index. Otherwise
	 * it is NULL.
	 */
	lt_tensor *check;
	/* Without `sparing`, the table is a reshape of the region with its axes in this order. */
	lt_axes order;
	lt_shape permuted;
};

/*
 * With `sparing`, the table may be a flat view of the memory, without history, if that avoids
 * copying much more than is picked. It leaves its temporaries in the scope.
 */
lt_status plan_lookup(const struct subscript *subscript, const lt_tensor *x, bool sparing,
		      struct lookup *lookup);

#endif
