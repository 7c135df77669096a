/* SPDX-License-Identifier: MIT */
/* Convolution, pooling and softmax. Images are [batch, channels, height, width], or that without
 * the batch. */
#ifndef LIBTENSOR_NN_H
#define LIBTENSOR_NN_H

#include <libtensor/attention.h>
#include <libtensor/loss.h>
#include <libtensor/norm.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/* Pairs are { height, width }. */
typedef struct lt_conv_options {
	size_t size;
	int64_t stride[2];   /* default 1 */
	int64_t padding[2];  /* zeros on each side */
	int64_t dilation[2]; /* default 1 */
	int64_t groups;	     /* default 1 */
} lt_conv_options;

#define LT_CONV(...) LT_OPTIONS(lt_conv_options, __VA_ARGS__)

/*
 * Cross-correlation with weight [out, channels / groups, height, width], plus bias [out] or
 * LT_NONE. Dtypes promote, and must come to a float. The result's strides put the channels last.
 */
LT_API lt_tensor *lt_conv2d(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
			    const lt_conv_options *options);

/* Its gradients, from the gradient of its result and the shape of the operand in question. */
LT_API lt_tensor *lt_conv2d_input_grad(const lt_tensor *grad, const lt_tensor *weight,
				       lt_shape x_shape, const lt_conv_options *options);
LT_API lt_tensor *lt_conv2d_weight_grad(const lt_tensor *grad, const lt_tensor *x,
					lt_shape weight_shape, const lt_conv_options *options);

typedef struct lt_max_pool_options {
	size_t size;
	int64_t kernel[2];   /* required */
	int64_t stride[2];   /* default: the kernel */
	int64_t padding[2];  /* at most half the kernel; never chosen */
	int64_t dilation[2]; /* default 1 */
	bool ceil_mode;	     /* keep a last window that hangs over the edge */
} lt_max_pool_options;

#define LT_MAX_POOL(...) LT_OPTIONS(lt_max_pool_options, __VA_ARGS__)

/* The largest element of each window. Its gradient goes to the first largest, or the first NaN. */
LT_API lt_tensor *lt_max_pool2d(const lt_tensor *x, const lt_max_pool_options *options);
LT_API lt_tensor *lt_max_pool2d_grad(const lt_tensor *grad, const lt_tensor *x,
				     const lt_max_pool_options *options);

/*
 * lt_max_pool2d(). Unless `indices` is NULL it gets a new i64 tensor, or NULL on failure, with
 * row * width + column of each such element.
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
	bool exclude_padding; /* from that number */
} lt_avg_pool_options;

#define LT_AVG_POOL(...) LT_OPTIONS(lt_avg_pool_options, __VA_ARGS__)

/* The mean of each window. Integers become f32. */
LT_API lt_tensor *lt_avg_pool2d(const lt_tensor *x, const lt_avg_pool_options *options);

/* exp(x) over its sum along `axis`, and the logarithm of that. Integers become f32. */
LT_API lt_tensor *lt_softmax(const lt_tensor *x, int axis);
LT_API lt_tensor *lt_log_softmax(const lt_tensor *x, int axis);

LT_END_DECLS

#endif
