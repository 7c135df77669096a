/* SPDX-License-Identifier: MIT */
/* Normalization layers. */
#ifndef LIBTENSOR_NORM_H
#define LIBTENSOR_NORM_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * In all these functions, `x` is a float tensor, and the result has its dtype. `weight` and `bias`
 * may be LT_NONE. `epsilon` must not be negative; 1e-5 is usual.
 */

/*
 * Computes (x - mean) / sqrt(variance + epsilon) * weight + bias, over the last axes of `x`.
 * `shape` gives the extents of those axes, and is also the shape of `weight` and `bias`. The
 * variance is the biased one.
 */
LT_API lt_tensor *lt_layer_norm(const lt_tensor *x, lt_shape shape, const lt_tensor *weight,
				const lt_tensor *bias, double epsilon);

/* Computes x / sqrt(mean(x * x) + epsilon) * weight, over the same axes as lt_layer_norm(). */
LT_API lt_tensor *lt_rms_norm(const lt_tensor *x, lt_shape shape, const lt_tensor *weight,
			      double epsilon);

/*
 * Cuts the channels of each item of x [batch, channels, ...] into `groups` runs, and normalizes
 * each run as lt_layer_norm() would. `weight` and `bias` are [channels]. With a group for each
 * channel, this is instance normalization.
 */
LT_API lt_tensor *lt_group_norm(const lt_tensor *x, int64_t groups, const lt_tensor *weight,
				const lt_tensor *bias, double epsilon);

/*
 * Normalizes each channel of x [batch, channels, ...]; the other operands are [channels].
 *
 * With `training` it uses the batch's mean and biased variance, and needs more than one value for
 * each channel. The running statistics, unless both are LT_NONE, then move in place towards the
 * batch's mean and unbiased variance by the fraction `momentum`, which is usually 0.1. Without
 * `training` it uses the running statistics, and does not change them. The running statistics have
 * no gradient.
 */
LT_API lt_tensor *lt_batch_norm(const lt_tensor *x, lt_tensor *running_mean, lt_tensor *running_var,
				const lt_tensor *weight, const lt_tensor *bias, bool training,
				double momentum, double epsilon);

/*
 * Divides the floats in `x` by their norm along `axes`, or by `epsilon` if that is larger. `order`
 * is above 0: 2 gives the Euclidean norm, and INFINITY the largest magnitude.
 */
LT_API lt_tensor *lt_normalize(const lt_tensor *x, lt_axes axes, double order, double epsilon);

LT_END_DECLS

#endif
