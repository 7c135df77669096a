/* SPDX-License-Identifier: MIT */
/* What a list of index entries asks of a tensor. */
#ifndef LT_OPS_INDEX_SUBSCRIPT_H
#define LT_OPS_INDEX_SUBSCRIPT_H

#include <libtensor/index.h>

#include "lower/result.h"

/* An entry that is a tensor, and the run of axes that it picks from. */
struct pick {
	const lt_tensor *tensor;
	int axis, axis_count;
};

struct subscript {
	const char *op;
	struct device *device;
	struct region region; /* what integers and slices leave, with all its axes */
	lt_shape shape;	      /* of the result, without the picks' axes */
	int pick_count;
	struct pick picks[LT_MAX_RANK];
	int picks_at; /* where their axes go in the result */
	bool apart;   /* whether other entries stand between them */
};

static inline bool is_mask(const lt_tensor *tensor)
{
	return tensor->view->dtype == LT_BOOL;
}

/* Checks all that does not depend on the values of tensors. */
lt_status read_subscript(const char *op, const lt_tensor *x, const lt_entry *entries, size_t count,
			 struct subscript *subscript);

/* The picks as one gather or scatter, along `axis` of `table`. */
struct lookup {
	lt_shape shape; /* of the result */
	lt_tensor *table, *index;
	int axis;
	/* If there are indices but no result, a tensor that fails on a bad one; or else NULL. */
	lt_tensor *check;
	/* Unless `sparing`, the table is a reshape of the region with its axes in this order. */
	lt_axes order;
	lt_shape permuted;
};

/*
 * With `sparing`, the table may be a window on raw memory that has no history, where the
 * alternative is a copy of much more than is picked. It leaves its temporaries in the scope.
 */
lt_status plan_lookup(const struct subscript *subscript, const lt_tensor *x, bool sparing,
		      struct lookup *lookup);

#endif
