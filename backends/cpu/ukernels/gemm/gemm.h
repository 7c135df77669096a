/* SPDX-License-Identifier: MIT */
/* The micro-kernels of matrix products and convolutions. Strides and offsets are in bytes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_GEMM_GEMM_H
#define LT_BACKENDS_CPU_UKERNELS_GEMM_GEMM_H

#include "core/dtype.h"
#include "cpu/runtime/isa.h"
#include "cpu/ukernels/finish.h"

/*
 * In a fixed order, each block of this many steps is summed in order from zero, and is then added
 * to the total of the addend and the earlier blocks.
 */
enum { FIXED_DEPTH_BLOCK = 256 };

/*
 * Memory is quickest to read in few streams, and c is quickest to update seldom. So
 * multiply_streamed() should get this many rows of b at once for each row of a.
 */
enum { STREAMS_PER_ROW = 8 };

/* Row i starts at data + offsets[i]. */
struct gemm_rows {
	char *data;
	const int64_t *offsets;
};

/*
 * Describes c = a times b, plus the addend. The addend may be c, and there is none if its data is
 * NULL. The columns of c and of the addend are dense.
 *
 * Element (i, p) of a lies a_depth[p] bytes into row i. These two tables of offsets can describe a
 * strided matrix, a packed one, or the windows of an image. b comes in panels that are one tile
 * wide.
 */
struct gemm_block {
	int64_t rows, columns, depth;
	struct gemm_rows a;
	const int64_t *a_depth;
	const char *b;
	int64_t b_step;	 /* the stride from step p to step p + 1 */
	int64_t b_panel; /* the stride from one panel to the next */
	struct gemm_rows c, addend;
	const struct finish *finish; /* optional; only for f32, and not for multiply_dots() */

	/* Optional hints. */
	bool a_is_dense;    /* consecutive offsets in a_depth are one element apart */
	const char *b_next; /* the first panel of the block that will follow */
};

/* Element (p, j) lies at depth_offsets[p] + j * column_stride. */
struct gemm_source {
	const char *data;
	const int64_t *depth_offsets;
	int64_t column_stride;
	int64_t depth, columns;
};

/*
 * Describes `count` products of one shape. Each table of offsets here finds whole matrices. c is
 * row-major, and the columns of the addend are dense.
 */
struct gemm_batch {
	int64_t count, rows, columns, depth;
	struct gemm_rows a, b, c, addend;
	int64_t a_row, a_step, b_step, b_column, addend_row;
};

typedef void gemm_pack(char *panels, int64_t panel_stride, const struct gemm_source *source);
typedef void gemm_multiply(const struct gemm_block *block);

struct gemm_kernel {
	int tile_rows, tile_columns, lanes;

	/* Copies into panels of [depth][tile_columns], with zeros after the last column. */
	gemm_pack *pack;

	/* Packs a transposed a into strips of [depth][tile_rows], with no zero padding. */
	gemm_pack *pack_strips;

	/*
	 * The general kernel. Its vectors run along the columns, and it reads b in whole vectors.
	 */
	gemm_multiply *multiply;

	/*
	 * Gives the same bits as multiply(), and is quicker if a fits in L2 and the packed panels
	 * do not.
	 */
	gemm_multiply *multiply_by_panels;

	/* Gives the same bits again, for a b whose panels are parts of its rows, and not cached. */
	gemm_multiply *multiply_streamed;

	/*
	 * Computes dot products, with vectors along the depth, which must be dense in a and b. Each
	 * panel of b is a single column.
	 */
	gemm_multiply *multiply_dots;

	/* Gives the same bits as multiply(), for small matrices, and reads b in any layout. */
	void (*multiply_small)(const struct gemm_batch *batch);

	void (*add)(char *sums, const char *terms, int64_t count);
};

struct gemm_kernels {
	const struct gemm_kernel *of[DTYPE_COUNT]; /* f32, f64, u32 and u64 */
};

DECLARE_KERNELS(gemm)

/* Signed integers use the unsigned kernels, because their sums wrap in the same way. */
static inline const struct gemm_kernel *gemm_kernel_for(lt_dtype dtype)
{
	return gemm_kernels()->of[is_float(dtype)	  ? dtype :
				  dtypes[dtype].size == 4 ? LT_U32 :
							    LT_U64];
}

#endif
