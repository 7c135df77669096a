/* SPDX-License-Identifier: MIT */
/* The inner loops of matrix products and convolutions. Strides and offsets are in bytes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_GEMM_GEMM_H
#define LT_BACKENDS_CPU_UKERNELS_GEMM_GEMM_H

#include "core/dtype.h"
#include "cpu/runtime/isa.h"

/* Each row lies at an offset of its own. */
struct gemm_rows {
	char *data;
	const int64_t *offsets;
};

/* An i8 of column j stands for (it - zero_points[j * stride]) * scales[j * stride]. */
struct gemm_quantization {
	const float *scales;
	const int8_t *zero_points;
	int64_t stride; /* 0 or 1 */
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
	struct gemm_quantization quantization; /* of b, for the kernel that reads i8 */

	/* Optional hints. */
	bool a_is_dense;    /* each step of a_depth is one element */
	const char *b_next; /* the first panel of the block that will follow */
};

/* Element (p, j) lies at depth_offsets[p] + j * column_stride. */
struct gemm_source {
	const char *data;
	const int64_t *depth_offsets;
	int64_t column_stride;
	int64_t depth, columns;
	struct gemm_quantization quantization; /* for the kernel that reads i8 */
};

typedef void gemm_pack(char *panels, int64_t panel_stride, const struct gemm_source *source);
typedef void gemm_multiply(const struct gemm_block *block);

struct gemm_kernel {
	int tile_rows, tile_columns, lanes;

	/* Copies into panels of [depth][tile_columns], with zeros after the last column. */
	gemm_pack *pack;

	/* The same for a transposed a: strips of [depth][tile_rows], with no zeros. */
	gemm_pack *pack_strips;

	/* Vectors run along the columns; b is read in whole vectors. */
	gemm_multiply *multiply;

	/* The same bits, for an a that fits in L2 and packed panels that come from further away. */
	gemm_multiply *multiply_by_panels;

	/* The same, but column j meets the element j places after a(i, p). Floats only. */
	gemm_multiply *multiply_columnwise;

	/* Vectors run along the depth, which is dense in a and b; b's panels are single columns. */
	gemm_multiply *multiply_dots;

	void (*add)(char *sums, const char *terms, int64_t count);
};

struct gemm_kernels {
	const struct gemm_kernel *of[DTYPE_COUNT]; /* f32, f64, u32 and u64 */

	/* As those of f32, for a b of i8 that is dense along the depth. */
	gemm_pack *pack_quantized;
	gemm_multiply *multiply_quantized_dots;
};

DECLARE_KERNELS(gemm)

#endif
