/* SPDX-License-Identifier: MIT */
/* The one product behind convolution, and the matmuls that no library takes. */
#ifndef LT_BACKENDS_GPU_COMMANDS_PRODUCT_H
#define LT_BACKENDS_GPU_COMMANDS_PRODUCT_H

#include "gpu/grid.h"

/* Y and X are a row and a column of the image that A is, if it is one. Tiles have no SPLIT. */
enum { A, B, ADDEND, TARGET, Y, X, SPLIT, PRODUCT_OPERANDS };

/* TARGET = ADDEND + the sum over `depth` of A * B. An operand's offsets in the four grids add up.
 */
struct product {
	const struct view *out;
	int64_t starts[PRODUCT_OPERANDS]; /* that of ADDEND is 0 if there is none */
	bool is_padded;			  /* A is then zero outside `height` and `width` */
	int64_t height, width;
	struct grid batch, rows, columns, depth; /* of rank up to 14, 3, 1 and 3 */
};

void product_start(struct product *product, const struct view *a, const struct view *b,
		   const struct view *addend, const struct view *out);

/* Adds an axis with some strides, such as [A] = 1, outside a grid's others. */
#define ADD_AXIS(grid, extent, ...) grid_add(grid, &(struct grid_axis){ extent, { __VA_ARGS__ } })

lt_status product_run(struct job *job, const struct product *product);

/* product_run() chooses between two plans: tiles, or a dot product for each element of the result.
 */
struct product_plan {
	/* Each split of the depth is written `split_step` elements after the last. */
	lt_status (*launch)(struct job *job, const struct product *product,
			    const struct product_plan *plan, lt_dtype out_dtype,
			    int64_t split_step);
	int64_t splits;

	/* For tiles. */
	int rows, columns; /* that each thread has */
	int64_t row_tiles, column_tiles, tiles, split_depth;
};

struct product_plan plan_tiles(const struct gpu *gpu, const struct product *product);

bool is_thin_product(const struct product *product);
struct product_plan plan_dots(const struct gpu *gpu, const struct product *product);

void product_start_kernel(struct kernel *kernel, const char *template, int operands,
			  const struct product *product, lt_dtype out_dtype);

#endif
