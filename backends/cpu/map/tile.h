/* SPDX-License-Identifier: MIT */
/* The kernels that work on a tile, which is a run of elements that fits in the L1 cache. */
#ifndef LT_BACKENDS_CPU_MAP_TILE_H
#define LT_BACKENDS_CPU_MAP_TILE_H

#include "command/command.h"
#include "cpu/runtime/cache_hints.h"
#include "cpu/runtime/isa.h"

#define WIDEST_VECTOR 64

/* An operand of an op from the table. */
struct source {
	const char *data;
	/*
	 * If this is set, all the elements are equal, and `data` is WIDEST_VECTOR bytes of that
	 * value.
	 */
	bool uniform;
};

struct elementwise_kernels {
	/* These compute one op of the op table. `out` may be one of the sources. */
	void (*apply)(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
		      int64_t count);
	void (*apply_with_hints)(const struct cache_hints *hints, enum opcode op, lt_dtype dtype,
				 char *out, const struct source *sources, int64_t count);
};
DECLARE_KERNELS(elementwise)

struct cast_kernels {
	/* `in` and `out` must not overlap. */
	void (*convert)(void *out, lt_dtype to, const void *in, lt_dtype from, int64_t count);
};
DECLARE_KERNELS(cast)

/* Rows and columns of elements, with strides in elements. */
struct plane {
	char *data;
	int64_t row_stride, column_stride;
};

struct copy_kernels {
	/* Copies one plane to another. The two must be identical or not overlap. */
	void (*plane)(const struct plane *to, const struct plane *from, int64_t rows,
		      int64_t columns, int size);
	/* Copies as plane() does, but with streaming stores if both planes have dense rows. */
	void (*stream)(const struct plane *to, const struct plane *from, int64_t rows,
		       int64_t columns, int size);
	void (*fill)(char *to, const char *element, int64_t count, int size);
};
DECLARE_KERNELS(copy)

/* A block is at most this long, so that a position within it fits in a byte. */
#define MAX_FOLD_LENGTH 256

/* Dense elements [outer][length][inner], to be reduced along `length`, which is at least 1. */
struct fold_block {
	const char *data;
	int64_t outer, length, inner;
};

/*
 * Writes [outer][inner] results, and up to WIDEST_VECTOR bytes past them. The order in which a
 * result's elements are combined depends only on `length` and the dtype.
 */
typedef void fold_kernel(char *results, const struct fold_block *block);

/*
 * Finds the first position of each extreme along `length`. Both arrays need room for one more
 * vector at their end.
 */
typedef void find_kernel(uint8_t *positions, const char *extremes, const struct fold_block *block);

/* Rows of `width` dense elements, `stride` elements apart, to be reduced to one row. */
struct fold_rows {
	const char *data;
	int64_t count, width, stride;
};

#define MIN_FOLDED_ROWS 16
#define MIN_FOLDED_ROW_BYTES (4 * WIDEST_VECTOR)
#define MAX_FOLDED_ROW_BYTES 4096

/*
 * Gives the same bits as a fold_kernel does on a dense copy, and writes nothing past the results.
 */
typedef void fold_rows_kernel(char *results, const struct fold_rows *rows);

struct fold_kernels {
	fold_rows_kernel *fold_rows[FOLD_MAX + 1][DTYPE_COUNT]; /* for floats only */
	fold_kernel *fold[FOLD_MAX + 1][DTYPE_COUNT];
	find_kernel *find[DTYPE_COUNT];
};
DECLARE_KERNELS(fold)

#endif
