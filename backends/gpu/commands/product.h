/* SPDX-License-Identifier: MIT */
/* The matrix product behind convolution, and behind the matmuls that no library accepts. */
#ifndef LT_BACKENDS_GPU_COMMANDS_PRODUCT_H
#define LT_BACKENDS_GPU_COMMANDS_PRODUCT_H

#include "gpu/grid.h"

/*
 * The operands. If A is an image, Z, Y and X are the plane, the row and the column in it. SPLIT
 * numbers the parts of the depth, and only the dot-product kernel has it.
 */
enum { A, B, ADDEND, TARGET, Z, Y, X, SPLIT, PRODUCT_OPERANDS };

/*
 * Describes TARGET = ADDEND + the sum of A * B over `depth`. An operand's offset is the sum of its
 * offsets in the four grids.
 */
struct product {
	const struct view *out;
	int64_t starts[PRODUCT_OPERANDS]; /* starts[ADDEND] is 0 if there is no addend */
	int64_t extents[WINDOW_AXES];	  /* the image's, along Z, Y and X */
	int padded_sides; /* A reads as zero outside the last so many of those extents */
	struct grid batch, rows, columns, depth; /* their ranks are at most 14, 4, 1 and 4 */
};

void product_start(struct product *product, const struct view *a, const struct view *b,
		   const struct view *addend, const struct view *out);

/* Adds an axis outside a grid's other axes. The last arguments are its strides, such as [A] = 1. */
#define ADD_AXIS(grid, extent, ...) grid_add(grid, &(struct grid_axis){ extent, { __VA_ARGS__ } })

lt_status product_run(struct job *job, const struct product *product);

/* product_run() chooses between two plans: tiles, or a dot product for each element. */
struct product_plan {
	/*
	 * Each part of the depth writes its sums `split_step` elements after those of the previous
	 * part.
	 */
	lt_status (*launch)(struct job *job, const struct product *product,
			    const struct product_plan *plan, lt_dtype out_dtype,
			    int64_t split_step);
	int64_t splits;

	/* Only the tiled plan uses the remaining fields. */
	int rows, columns; /* the rows and columns that each thread computes */
	int64_t row_tiles, column_tiles, tiles, split_depth;
};

struct product_plan plan_tiles(const struct gpu *gpu, const struct product *product);

bool is_thin_product(const struct product *product);
struct product_plan plan_dots(const struct gpu *gpu, const struct product *product);

/* Pushes the rows or the depth, and defines `setting` as the number of axes. */
void product_push_axes(struct kernel *kernel, const char *setting, const struct grid *grid);

void product_start_kernel(struct kernel *kernel, const char *template, int operands,
			  const struct product *product, lt_dtype out_dtype);

#endif
