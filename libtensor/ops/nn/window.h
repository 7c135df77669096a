/* SPDX-License-Identifier: MIT */
/* What convolution and pooling share: images, and windows that slide over them. */
#ifndef LT_OPS_NN_WINDOW_H
#define LT_OPS_NN_WINDOW_H

#include "lower/result.h"

/* Checks an option against 1 or 0 and its limit. A pair of zeros becomes `fallback`, if there is
 * one. */
lt_status read_pair(const char *op, const char *name, const int64_t *given, const int64_t *fallback,
		    int64_t least, int64_t *pair);

/* Adds a batch of 1 to an image that has none. */
lt_status batched_shape(const char *op, const char *name, const lt_shape *image, lt_shape *batched);

/* Replaces the height and width of a batched `shape` with the number of windows that fit them. */
lt_status count_windows(const char *op, const struct window *window, bool ceil_mode,
			lt_shape *shape);

/* A recorded view of a batched result, with `ndim` axes like the caller's images. */
lt_tensor *with_rank(const char *op, const lt_tensor *batched, int ndim);

/* Fails unless `grad` has the shape of such a result. */
lt_status check_grad_shape(const char *op, const lt_tensor *grad, const lt_shape *batched,
			   int ndim);

#endif
