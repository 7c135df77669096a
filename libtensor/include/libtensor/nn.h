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
 * unless it is LT_NONE. The dtypes must promote to a float. The weight may be quantized, and then
 * takes no part in promotion. The result's strides put the channels last.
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
	int64_t padding[2];  /* shorter than a window; never the maximum */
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
	int64_t padding[2];   /* zeros on each side, fewer than the kernel */
	int64_t divisor;      /* default: how many elements the window holds */
	bool ceil_mode;	      /* keep a last window that hangs over the edge */
	bool exclude_padding; /* do not count the padding in the default divisor */
} lt_avg_pool_options;

#define LT_AVG_POOL(...) LT_OPTIONS(lt_avg_pool_options, __VA_ARGS__)

/* Gives the mean of each window. Integers become f32. */
LT_API lt_tensor *lt_avg_pool2d(const lt_tensor *x, const lt_avg_pool_options *options);

/*
 * The functions named _nd slide their windows along 1, 2 or 3 axes, which is the windows' rank. `x`
 * is [batch, channels] or [channels], and then those axes. Each list in the options has a number
 * for each such axis, outermost first, and zeros after those. In all else they work like the
 * functions above.
 */

typedef struct lt_conv_nd_options {
	size_t size;
	int64_t stride[3];	   /* default 1 */
	int64_t padding_before[3]; /* zeros before the first element */
	int64_t padding_after[3];  /* zeros after the last element */
	int64_t dilation[3];	   /* default 1 */
	int64_t output_padding[3]; /* only for lt_conv_transpose_nd() */
	int64_t groups;		   /* default 1 */
} lt_conv_nd_options;

#define LT_CONV_ND(...) LT_OPTIONS(lt_conv_nd_options, __VA_ARGS__)

/* The weight is [out, channels / groups], and then the window's axes, which give its rank. */
LT_API lt_tensor *lt_conv_nd(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias,
			     const lt_conv_nd_options *options);

/*
 * A transposed convolution is the gradient of lt_conv_nd() for its input, with `x` as the gradient
 * of its result, plus bias [out] unless that is LT_NONE. So the weight is [channels, out / groups],
 * and then the window's axes, and the padding is cut from the result. An axis of extent n becomes
 * (n - 1) * stride + (kernel - 1) * dilation + 1 - padding_before - padding_after + output_padding.
 */
LT_API lt_tensor *lt_conv_transpose_nd(const lt_tensor *x, const lt_tensor *weight,
				       const lt_tensor *bias, const lt_conv_nd_options *options);

/*
 * Works like lt_conv_nd() on x - x_zero_point and weight - weight_zero_point, so the padding stands
 * for `x_zero_point`. `x` and `weight` are each i8 or u8, and `bias` is i32. The result is i32, and
 * exact modulo 2^32. A zero point has its operand's dtype, or is LT_NONE for 0. It is 0-d, though
 * the weight's may also be [out]. This is ONNX's ConvInteger.
 */
LT_API lt_tensor *lt_integer_conv_nd(const lt_tensor *x, const lt_tensor *weight,
				     const lt_tensor *bias, const lt_tensor *x_zero_point,
				     const lt_tensor *weight_zero_point,
				     const lt_conv_nd_options *options);

/*
 * Gives round(sum * scale) + zero_point for each sum of lt_integer_conv_nd(), with no i32 image in
 * between. The product is in f32, ties go to even, and the result saturates. `scale` is finite, and
 * is 0-d or [out]. `zero_point` is 0-d, and the result has its dtype, i8 or u8. If it is LT_NONE or
 * a weak scalar, the result has the dtype of `x`. This is ONNX's QLinearConv, with x_scale *
 * w_scale / y_scale as `scale`.
 */
LT_API lt_tensor *lt_requantized_conv_nd(const lt_tensor *x, const lt_tensor *weight,
					 const lt_tensor *bias, const lt_tensor *x_zero_point,
					 const lt_tensor *weight_zero_point, const lt_tensor *scale,
					 const lt_tensor *zero_point,
					 const lt_conv_nd_options *options);

typedef struct lt_pool_nd_options {
	size_t size;
	int64_t kernel[3];	   /* required; it gives the rank */
	int64_t stride[3];	   /* default: the kernel */
	int64_t padding_before[3]; /* shorter than a window */
	int64_t padding_after[3];  /* shorter than a window */
	int64_t dilation[3];	   /* default 1 */
	int64_t divisor;	   /* only for lt_avg_pool_nd() */
	bool ceil_mode;		   /* keep a last window that hangs over the edge */
	bool exclude_padding;	   /* do not count the padding in a mean's default divisor */
} lt_pool_nd_options;

#define LT_POOL_ND(...) LT_OPTIONS(lt_pool_nd_options, __VA_ARGS__)

/* An index is the row-major position of the chosen element among those of its channel and image. */
LT_API lt_tensor *lt_max_pool_nd(const lt_tensor *x, const lt_pool_nd_options *options);
LT_API lt_tensor *lt_max_pool_nd_with_indices(const lt_tensor *x, const lt_pool_nd_options *options,
					      lt_tensor **indices);
LT_API lt_tensor *lt_avg_pool_nd(const lt_tensor *x, const lt_pool_nd_options *options);

/*
 * softmax divides exp(x) by its sum along `axis`, and log_softmax is the logarithm of softmax.
 * Integers become f32.
 */
LT_API lt_tensor *lt_softmax(const lt_tensor *x, int axis);
LT_API lt_tensor *lt_log_softmax(const lt_tensor *x, int axis);

LT_END_DECLS

#endif
