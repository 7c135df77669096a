/* SPDX-License-Identifier: MIT */
/* The plain Fourier transform, on which the public ones are built. */
#ifndef LT_OPS_FFT_TRANSFORM_H
#define LT_OPS_FFT_TRANSFORM_H

#include "lower/result.h"

/*
 * Transforms each line of z [..., n, 2], which is f32 or f64, without scaling it. `sign` is that of
 * the exponent: -1 forwards and 1 backwards. The caller has a scope open, and a NULL `z` fails.
 */
lt_tensor *fourier_transform(const char *op, const lt_tensor *z, int sign);

/* Cuts `x` along an axis, or pads it with zeros. */
lt_tensor *with_extent(const lt_tensor *x, int axis, int64_t extent);

#endif
