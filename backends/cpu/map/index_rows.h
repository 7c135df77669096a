/* SPDX-License-Identifier: MIT */
/* The inner loops of gather and scatter. */
#ifndef LT_BACKENDS_CPU_MAP_INDEX_ROWS_H
#define LT_BACKENDS_CPU_MAP_INDEX_ROWS_H

#include "core/dtype.h"

/*
 * The operands: the indices, the element that goes with each index, and the table, which is
 * the tensor that the indices point into.
 */
enum { INDEX, ELEMENTS, TABLE, OPERANDS };

/* A gather copies dense slices of this many bytes whole, however few elements they have. */
#define MIN_SLICE_BYTES 8

/* The last two axes of a tile. It is held by value, so that no store can seem to change it. */
struct rows {
	int64_t count, length;
	char *data[OPERANDS];
	/* Each operand's stride from row to row and along a row, in elements. */
	int64_t down[OPERANDS], along[OPERANDS];
	int64_t extent, stride; /* the table's extent and stride along the indexed axis */
	bool wide;		/* the indices are i64 */
	bool from_end, prefetches;
	lt_dtype dtype;
};

/* Returns false if it meets an index that is out of range. */
typedef bool rows_visitor(const struct rows *rows);

rows_visitor gather_rows, scatter_rows, add_rows, check_rows;

/*
 * Returns true if all the indices are in range, and otherwise sets *bad to the first that is not.
 */
bool are_in_range(struct rows rows, int64_t *bad);

/* Returns true if each row has a single index, and so meets a slice of the table. */
static inline bool are_slices(const struct rows *rows)
{
	return !rows->along[INDEX] && rows->along[TABLE];
}

static inline bool are_dense_slices(const struct rows *rows)
{
	return are_slices(rows) && rows->along[ELEMENTS] == 1 && rows->along[TABLE] == 1;
}

#endif
