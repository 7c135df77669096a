/* SPDX-License-Identifier: MIT */
/* What one family of operators lends to another. Temporaries are left in the scope. */
#ifndef LT_ONNX_SHARED_H
#define LT_ONNX_SHARED_H

#include "onnx/operators/call.h"

/* arithmetic.c: calls the row's `unary`. */
lt_tensor *apply_unary(struct call *call);

/* activation.c: computes x * sigmoid(alpha * x). */
lt_tensor *swish_by(const lt_tensor *x, double alpha);

/*
 * product.c: on the CPU, this replaces an input that is a constant matrix of floats with its packed
 * form [out, in]. `is_transposed` says that the file has it as [out, in] already.
 */
lt_status pack_weight(lt_model *model, struct node *node, size_t input, bool is_transposed);
lt_status prepare_matmul(lt_model *model, struct node *node);
/* Multiplies `a` by an input that pack_weight() may have packed, and adds a `bias` or LT_NONE. */
lt_tensor *times_weight(const lt_tensor *a, const lt_tensor *b, const lt_tensor *bias);
/* The same, times `alpha`. Halves give f32, since their product may overflow until it is scaled. */
lt_tensor *scaled_product(const lt_tensor *a, const lt_tensor *b, double alpha);

/* index.c: works like lt_embedding(), but a negative index counts from the end. */
lt_tensor *look_up_rows(const lt_tensor *table, const lt_tensor *index);

/* reduction.c: works like lt_log_softmax(), and keeps the precision of a result near 0. */
lt_tensor *log_probabilities(const lt_tensor *x, int axis);

/* norm.c: both normalize from `axis` on. `weight` and `bias` broadcast, and may be LT_NONE. */
lt_tensor *normalize_layer(const lt_tensor *x, int axis, const lt_tensor *weight,
			   const lt_tensor *bias, double epsilon);
lt_tensor *normalize_rms(const lt_tensor *x, int axis, const lt_tensor *weight, double epsilon);

/* quantized.c: the parameters broadcast, and a zero point may be LT_NONE. */
lt_tensor *quantize_to(lt_dtype dtype, const lt_tensor *x, const lt_tensor *scale,
		       const lt_tensor *zero_point);
lt_tensor *dequantized(const lt_tensor *x, const lt_tensor *scale, const lt_tensor *zero_point);
/* Returns a parameter of one element as 0-d, and any other as it is. */
lt_tensor *scalar_if_single(const lt_tensor *x);
/* These are QuantizeLinear and DequantizeLinear. */
lt_tensor *quantize_input(struct call *call);
lt_tensor *dequantize_input(struct call *call);
/*
 * Makes a quantized tensor [rows, depth]. `codes` is u8 that fills whole blocks, and the scales,
 * which may have any sign, and the u8 zero points are [rows, blocks].
 */
lt_tensor *encode_blocks(const lt_tensor *codes, const lt_tensor *scales,
			 const lt_tensor *zero_points, int64_t depth, int64_t block, int bits);
/* The same, from an i8 or u8 for each code. The zero points have that dtype too, or are LT_NONE. */
lt_tensor *encode_integers(const lt_tensor *codes, const lt_tensor *scales,
			   const lt_tensor *zero_points, int64_t block, int bits);
/* Quantizes to u8, and chooses the parameters from the range of `x`. */
lt_tensor *quantize_dynamically(const lt_tensor *x, lt_tensor **scale, lt_tensor **zero_point);
/* `b` and `b_zero` are positions among the inputs, as given to pack_integer_weight(). */
lt_status pack_integer_weight(lt_model *model, struct node *node, size_t b, size_t b_zero);
lt_tensor *integer_product(const struct call *call, const lt_tensor *a, const lt_tensor *a_zero,
			   size_t b, size_t b_zero);

/* A row's `lacks` returns this for an operator whose weight is encoded at load. */
#define VARYING_WEIGHT "a weight, scale or zero point that is not a constant"

#define WINDOW                                                                             \
	"auto_pad:s=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations:I kernel_shape:I pads:I " \
	"strides:I"

/* The geometry of a convolution or a pooling. */
struct sliding_window {
	int rank;
	int64_t kernel[LT_MAX_RANK], stride[LT_MAX_RANK], dilation[LT_MAX_RANK];
	int64_t before[LT_MAX_RANK], after[LT_MAX_RANK];
};

/* convolution.c: these read the attributes. `kernel` has its extents, or is NULL. */
lt_status read_geometry(const struct node *node, int rank, const int64_t *kernel,
			struct sliding_window *window);
/* This one also works out automatic padding for `x`, which has 1 to 3 spatial axes. */
lt_status read_sliding_window(const struct node *node, const lt_tensor *x, const int64_t *kernel,
			      struct sliding_window *window);
lt_status read_conv_options(const struct node *node, const lt_tensor *x, const lt_tensor *weight,
			    lt_conv_nd_options *options);
/* Returns true if a convolution runs best with its input at `position` packed. */
bool suits_packing(const lt_model *model, const struct node *node, size_t position);
lt_status prepare_conv(lt_model *model, struct node *node);

#endif
