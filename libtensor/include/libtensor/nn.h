/* SPDX-License-Identifier: MIT */
/* Convolution, pooling and softmax. */
#ifndef LIBTENSOR_NN_H
#define LIBTENSOR_NN_H

#include <libtensor/attention.h>
#include <libtensor/loss.h>
#include <libtensor/norm.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * An image is [batch, channels, height, width], or [channels, height, width]. Each pair in the
 * options is { height, width }.
 */

typedef struct lt_conv_options {
	size_t size;
	int64_t stride[2];   /* default 1 */
	int64_t padding[2];  /* zeros on each side */
	int64_t dilation[2]; /* default 1 */
	int64_t groups;	     /* default 1 */
} lt_conv_options;

#define LT_CONV(...) LT_OPTIONS(lt_conv_options, __VA_ARGS__)

/*
 * Cross-correlates `x` with weight [out, channels / groups, height, width], and adds bias [out]
 * unless it is LT_NONE. The dtypes must promote to a float. The result's strides put the channels
 * last.
 */
LT_API lt_tensor *lt_conv2d(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
			    const lt_conv_options *options);

/*
 * These compute the gradients of lt_conv2d() for its input and for its weight, from the gradient of
 * its result and the shape of that operand.
 */
LT_API lt_tensor *lt_conv2d_input_grad(const lt_tensor *grad, const lt_tensor *weight,
				       lt_shape x_shape, const lt_conv_options *options);
LT_API lt_tensor *lt_conv2d_weight_grad(const lt_tensor *grad, const lt_tensor *x,
					lt_shape weight_shape, const lt_conv_options *options);

typedef struct lt_max_pool_options {
	size_t size;
	int64_t kernel[2];   /* required */
	int64_t stride[2];   /* default: the kernel */
	int64_t padding[2];  /* at most half the kernel; never the maximum */
	int64_t dilation[2]; /* default 1 */
	bool ceil_mode;	     /* keep a last window that hangs over the edge */
} lt_max_pool_options;

#define LT_MAX_POOL(...) LT_OPTIONS(lt_max_pool_options, __VA_ARGS__)

/*
 * lt_max_pool2d() gives the largest element of each window. The window's gradient goes to its first
 * largest element, or to its first NaN.
 */
LT_API lt_tensor *lt_max_pool2d(const lt_tensor *x, const lt_max_pool_options *options);
LT_API lt_tensor *lt_max_pool2d_grad(const lt_tensor *grad, const lt_tensor *x,
				     const lt_max_pool_options *options);

/*
 * Works like lt_max_pool2d(). Unless `indices` is NULL, it also sets *indices to a new i64 tensor
 * with row * width + column of each chosen element, or to NULL on failure.
 */
LT_API lt_tensor *lt_max_pool2d_with_indices(const lt_tensor *x, const lt_max_pool_options *options,
					     lt_tensor **indices);

typedef struct lt_avg_pool_options {
	size_t size;
	int64_t kernel[2];    /* required */
	int64_t stride[2];    /* default: the kernel */
	int64_t padding[2];   /* zeros on each side, at most half the kernel */
	int64_t divisor;      /* default: how many elements the window holds */
	bool ceil_mode;	      /* keep a last window that hangs over the edge */
	bool exclude_padding; /* do not count the padding in the default divisor */
} lt_avg_pool_options;

#define LT_AVG_POOL(...) LT_OPTIONS(lt_avg_pool_options, __VA_ARGS__)

/* Gives the mean of each window. Integers become f32. */
LT_API lt_tensor *lt_avg_pool2d(const lt_tensor *x, const lt_avg_pool_options *options);

/*
 * softmax divides exp(x) by its sum along `axis`, and log_softmax is the logarithm of softmax.
 * Integers become f32.
 */
LT_API lt_tensor *lt_softmax(const lt_tensor *x, int axis);
LT_API lt_tensor *lt_log_softmax(const lt_tensor *x, int axis);

LT_END_DECLS

#endif
