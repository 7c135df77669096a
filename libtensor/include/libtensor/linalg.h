/* SPDX-License-Identifier: MIT */
/* Matrix products. */
#ifndef LIBTENSOR_LINALG_H
#define LIBTENSOR_LINALG_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * NumPy's matmul: the last two axes multiply and the others broadcast; a 1-d operand is a row on
 * the left and a column on the right. Dtypes promote; integers wrap; bool is an error.
 */
LT_API lt_tensor *lt_matmul(const lt_tensor *a, const lt_tensor *b);

/*
 * x [..., in] by the transpose of weight [out, in], plus bias [out] or LT_NONE. The weight may be
 * quantized, if `x` is a float; the result is that of lt_dequantize(weight). On cpu the i8 values
 * are read where they lie, if they are dense along `in` and have one scale or one for each `out`.
 * Otherwise, and for f64 or a call that the tape records, each call makes a passing f32 copy.
 */
LT_API lt_tensor *lt_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias);

/* Sums products over each a_axes[i] with b_axes[i]. The result has the other axes, `a` first. */
LT_API lt_tensor *lt_tensordot(const lt_tensor *a, const lt_tensor *b, lt_axes a_axes,
			       lt_axes b_axes);

/* Dot products along `axis`, numbered as in the broadcast shape. Only the other axes broadcast. */
LT_API lt_tensor *lt_vecdot(const lt_tensor *a, const lt_tensor *b, int axis);

LT_END_DECLS

#endif
