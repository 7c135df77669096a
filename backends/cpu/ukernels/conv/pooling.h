/* SPDX-License-Identifier: MIT */
/* The inner loops of pooling. Channels are dense, and strides are in bytes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_POOLING_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_POOLING_H

#include "command/command.h"
#include "cpu/runtime/isa.h"

/* An image as a run of windows sees it, from the first window's first tap. */
struct pooling_image {
	char *data;
	int64_t window_stride, tap_strides[2];
	int64_t below; /* to the next row of windows */
};

/* Windows side by side that have the same taps inside the image; for a maximum, at least one. */
struct pooling_run {
	int64_t windows, taps[2], channels;
	struct pooling_image x;
	char *y; /* the result, or its gradient */
	int64_t y_stride;

	/* For the gradient, which is added to these rows of taps only. */
	struct pooling_image x_grad;
	int64_t first_row, end_row;
	bool overwrites; /* instead, for a maximum whose windows cover each pixel once */

	/* For positions: the first tap's, and the steps to the next window and the next taps. */
	int64_t position, window_step, tap_steps[2];
};

typedef void pooling_kernel(const struct pooling_run *run);

/* By x's dtype: f32 and f64, and for the maximum and its position also i32, i64 and u64. */
struct pooling_kernels {
	pooling_kernel *passes[POOL_SUM_GRAD + 1][DTYPE_COUNT];
};

DECLARE_KERNELS(pooling)

#endif
