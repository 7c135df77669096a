/* SPDX-License-Identifier: MIT */
/* A call of attention, and its two forms. Temporaries stay in the caller's scope. */
#ifndef LT_LIBTENSOR_OPS_NN_ATTENTION_H
#define LT_LIBTENSOR_OPS_NN_ATTENTION_H

#include <libtensor/attention.h>

#include "lower/result.h"

struct attention {
	const char *op;
	/*
	 * The last four may be LT_NONE. Once they are prepared, all are on one device. The mask
	 * then has at least two axes, and the offsets and the lengths have the scores' rank.
	 */
	const lt_tensor *query, *key, *value, *mask, *offsets, *lengths, *page_table;
	lt_attention_options options;
	lt_shape scores, result;
	lt_dtype dtype; /* the result's */
};

/* Returns the extent of an axis that is counted from the end, or 1 if there is no such axis. */
static inline int64_t extent_from_last(const lt_shape *shape, int axis)
{
	return shape->ndim + axis < 0 ? 1 : shape->dims[shape->ndim + axis];
}

/*
 * Sets `*result` only if the device has a command for this call, and the command's gradient rule
 * will do.
 */
lt_status attend_by_command(const struct attention *call, lt_tensor **result);

/* The call must have no page table. */
lt_tensor *attend_by_other_ops(const struct attention *given);

/*
 * Copies each sequence's keys and values out of their pages, and leaves the call without a table.
 */
lt_status gather_pages(struct attention *call);

/* Repeats each head of the keys and of the values for the query heads that share it. */
lt_status repeat_heads(struct attention *call);

#endif
