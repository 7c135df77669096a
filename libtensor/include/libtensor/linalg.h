/* SPDX-License-Identifier: MIT */
/* Matrix products. */
#ifndef LIBTENSOR_LINALG_H
#define LIBTENSOR_LINALG_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * Multiplies as NumPy's matmul does: the last two axes are matrices, and the others broadcast. A
 * 1-d operand is a row on the left and a column on the right. Dtypes promote, integers wrap, and
 * bool is an error.
 */
LT_API lt_tensor *lt_matmul(const lt_tensor *a, const lt_tensor *b);

/*
 * Multiplies x [..., in] by the transpose of weight [out, in], and adds bias [out] unless it is
 * LT_NONE. If `x` is a float, the weight may be quantized; the result is then the same as with
 * lt_dequantize(weight). On cpu the i8 values are read in place, if they are dense along `in` and
 * have one scale in all or one for each `out`. Otherwise, and for f64 or a call that the tape
 * records, each call makes a temporary f32 copy of the weight.
 */
LT_API lt_tensor *lt_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias);

/*
 * Multiplies and sums over each pair of axes a_axes[i] and b_axes[i]. The result has the remaining
 * axes of `a`, followed by those of `b`.
 */
LT_API lt_tensor *lt_tensordot(const lt_tensor *a, const lt_tensor *b, lt_axes a_axes,
			       lt_axes b_axes);

/*
 * Computes dot products along `axis`, which is numbered as in the broadcast shape. Only the other
 * axes broadcast.
 */
LT_API lt_tensor *lt_vecdot(const lt_tensor *a, const lt_tensor *b, int axis);

LT_END_DECLS

#endif
