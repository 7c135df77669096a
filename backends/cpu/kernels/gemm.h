/* SPDX-License-Identifier: MIT */
/* The inner loops of matrix products and convolutions. Strides and offsets are in bytes. */
#ifndef LT_BACKENDS_CPU_KERNELS_GEMM_H
#define LT_BACKENDS_CPU_KERNELS_GEMM_H

#include "core/dtype.h"
#include "cpu/isa.h"

/* Each row lies at an offset of its own. */
struct gemm_rows {
	char *data;
	const int64_t *offsets;
};

/*
 * c = a by b, plus the addend, which may be c or have no data; their columns are dense. a(i, p)
 * lies a_depth[p] into row i: two tables describe a strided matrix, a packed one and the windows of
 * an image alike. b comes in panels that are one tile wide.
 */
struct gemm_block {
	int64_t rows, columns, depth;
	struct gemm_rows a;
	const int64_t *a_depth;
	const char *b;
	int64_t b_step;	 /* from p to p + 1 */
	int64_t b_panel; /* from one panel to the next */
	struct gemm_rows c, addend;
};

/* Element (p, j) lies at depth_offsets[p] + j * column_stride. */
struct gemm_source {
	const char *data;
	const int64_t *depth_offsets;
	int64_t column_stride;
	int64_t depth, columns;
};

typedef void gemm_multiply(const struct gemm_block *block);

struct gemm_kernel {
	int tile_rows, tile_columns, lanes;

	/* Copies into panels of [depth][tile_columns], with zeros after the last column. */
	void (*pack)(char *panels, int64_t panel_stride, const struct gemm_source *source);

	/* Vectors run along the columns; b is read in whole vectors. */
	gemm_multiply *multiply;

	/* The same, but column j meets the element j places after a(i, p). Floats only. */
	gemm_multiply *multiply_columnwise;

	/* Vectors run along the depth, which is dense in a and b; b's panels are single columns. */
	gemm_multiply *multiply_dots;

	void (*add)(char *sums, const char *terms, int64_t count);
};

/* For f32, f64, u32 and u64. */
struct gemm_kernels {
	const struct gemm_kernel *of[DTYPE_COUNT];
};

DECLARE_KERNELS(gemm)

#endif
