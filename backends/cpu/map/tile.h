/* SPDX-License-Identifier: MIT */
/* The kernels that work on a tile: a run of elements short enough to stay in the L1 cache. */
#ifndef LT_BACKENDS_CPU_MAP_TILE_H
#define LT_BACKENDS_CPU_MAP_TILE_H

#include "command/command.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/traffic.h"

#define WIDEST_VECTOR 64

/* An operand of an op from the table. */
struct source {
	const char *data;
	bool uniform; /* `data` is WIDEST_VECTOR bytes of one value, which stands for them all */
};

struct elementwise_kernels {
	/* `out` may be one of the sources. */
	void (*apply)(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
		      int64_t count);
	void (*apply_amid)(const struct traffic *traffic, enum opcode op, lt_dtype dtype, char *out,
			   const struct source *sources, int64_t count);
};
DECLARE_KERNELS(elementwise)

struct cast_kernels {
	/* The two do not overlap. */
	void (*convert)(void *out, lt_dtype to, const void *in, lt_dtype from, int64_t count);
};
DECLARE_KERNELS(cast)

/* Rows and columns of elements, with strides in elements. */
struct plane {
	char *data;
	int64_t row_stride, column_stride;
};

struct copy_kernels {
	/* The planes are apart, or the same. */
	void (*plane)(const struct plane *to, const struct plane *from, int64_t rows,
		      int64_t columns, int size);
	/* The same, with streaming stores if the rows of both are dense. */
	void (*stream)(const struct plane *to, const struct plane *from, int64_t rows,
		       int64_t columns, int size);
	void (*fill)(char *to, const char *element, int64_t count, int size);
};
DECLARE_KERNELS(copy)

/* A position in a block fits the narrowest lane. */
#define MAX_FOLD_LENGTH 256

/* Dense elements [outer][length][inner], to be folded along `length`, which is at least 1. */
struct fold_block {
	const char *data;
	int64_t outer, length, inner;
};

/*
 * Writes [outer][inner] results, and up to WIDEST_VECTOR bytes past them. The order in which a
 * result's elements meet depends on `length` and the dtype alone.
 */
typedef void fold_kernel(char *results, const struct fold_block *block);

/* Where along `length` each extreme first is. Both arrays have a vector's room to spare. */
typedef void find_kernel(uint8_t *positions, const char *extremes, const struct fold_block *block);

/* Rows of `width` dense elements, `stride` elements apart, to be folded into one. */
struct fold_rows {
	const char *data;
	int64_t count, width, stride;
};

#define MIN_FOLDED_ROWS 16
#define MIN_FOLDED_ROW_BYTES (4 * WIDEST_VECTOR)
#define MAX_FOLDED_ROW_BYTES 4096

/* The same bits as a fold_kernel gives for a dense copy, and nothing past them. */
typedef void fold_rows_kernel(char *results, const struct fold_rows *rows);

struct fold_kernels {
	fold_rows_kernel *fold_rows[FOLD_MAX + 1][DTYPE_COUNT]; /* for floats only */
	fold_kernel *fold[FOLD_MAX + 1][DTYPE_COUNT];
	find_kernel *find[DTYPE_COUNT];
};
DECLARE_KERNELS(fold)

#endif
