/* SPDX-License-Identifier: MIT */
/* What convolution and pooling share: images, and windows that slide over them. */
#ifndef LT_OPS_NN_WINDOW_H
#define LT_OPS_NN_WINDOW_H

#include "lower/result.h"

/*
 * Checks that both numbers are from `least` to 2^31 - 1, and copies them to `pair`. Two zeros stand
 * for `fallback`, if that is not NULL.
 */
lt_status read_pair(const char *op, const char *name, const int64_t *given, const int64_t *fallback,
		    int64_t least, int64_t *pair);

/* Adds a batch of 1 to an image that has none. */
lt_status batched_shape(const char *op, const char *name, const lt_shape *image, lt_shape *batched);

/* Replaces the height and width of a batched `shape` with the number of windows that fit them. */
lt_status count_windows(const char *op, const struct window *window, bool ceil_mode,
			lt_shape *shape);

/* Returns a recorded view of a batched result, with `ndim` axes like the caller's images. */
lt_tensor *with_rank(const char *op, const lt_tensor *batched, int ndim);

/* Fails unless `grad` has the shape that with_rank() would give the result. */
lt_status check_grad_shape(const char *op, const lt_tensor *grad, const lt_shape *batched,
			   int ndim);

#endif
