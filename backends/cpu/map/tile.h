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
	/* This computes an op whose rule is COMPARE, and writes bool. `out` overlaps no source. */
	void (*test)(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
		     int64_t count);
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

#endif
