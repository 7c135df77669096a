/* SPDX-License-Identifier: MIT */
/* The inner loops of pooling. Channels are dense, and strides are in bytes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_POOLING_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_POOLING_H

#include "command/command.h"
#include "cpu/runtime/isa.h"

/*
 * With up to this many channels, gradients are added an element at a time. A vector would
 * overlap the next pixels, and each load would wait for the store before it.
 */
enum { FEW_CHANNELS = 4 };

/* An image as seen by a run of windows. `data` points at the first window's first tap. */
struct pooling_image {
	char *data;
	int64_t window_stride, tap_strides[WINDOW_AXES];
	int64_t below; /* the stride to the next row of windows */
};

/*
 * A run of adjacent windows that all have the same taps inside the image. For a maximum, they have
 * at least one.
 */
struct pooling_run {
	int64_t windows, taps[WINDOW_AXES], channels;
	struct pooling_image x;
	char *y; /* the pooled result, or its gradient */
	int64_t y_stride;

	/*
	 * The gradient passes add to x_grad, but only in the planes of taps from first_plane to
	 * end_plane - 1.
	 */
	struct pooling_image x_grad;
	int64_t first_plane, end_plane;
	/*
	 * The gradient is stored and not added. This suits a maximum whose windows cover each pixel
	 * once.
	 */
	bool overwrites;

	/* For POOL_ARGMAX: the first tap's position, and the steps to the next window and taps. */
	int64_t position, window_step, tap_steps[WINDOW_AXES];
};

typedef void pooling_kernel(const struct pooling_run *run);

/*
 * The kernels are indexed by pass and by x's dtype. Every pass has f32 and f64. POOL_MAX and
 * POOL_ARGMAX also have i32, i64 and u64.
 */
struct pooling_kernels {
	pooling_kernel *passes[POOL_SUM_GRAD + 1][DTYPE_COUNT];
};

DECLARE_KERNELS(pooling)

#endif
