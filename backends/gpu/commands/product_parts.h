/* SPDX-License-Identifier: MIT */
/* The two ways to run a product. */
#ifndef LT_BACKENDS_GPU_COMMANDS_PRODUCT_PARTS_H
#define LT_BACKENDS_GPU_COMMANDS_PRODUCT_PARTS_H

#include "gpu/commands/product.h"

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
