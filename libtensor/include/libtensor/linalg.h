/* SPDX-License-Identifier: MIT */
/* Products, diagonals and norms of matrices and vectors. */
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
 * LT_NONE. If `x` is a float, the weight may be quantized. The result is then that of a frozen
 * lt_dequantize(weight), but has the dtype of `x` and `bias`. On cpu, a row of the result does not
 * depend on the other rows of `x` if the weight is frozen, quantized, f16 or bf16.
 *
 * The CPU reads such a weight as it is stored, if its rows are dense. A temporary f32 copy of the
 * weight is made in a backward pass, for f64, on other devices, and for an affine encoding whose
 * scale changes within 16 elements of a row.
 */
LT_API lt_tensor *lt_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias);

typedef enum lt_rounding {
	LT_ROUND_NOTHING = 0,
	/*
	 * Each 32 elements of a row of `x` become whole multiples of a 127th of their largest
	 * magnitude, so that the CPU can multiply integers. An element moves by at most a 254th of
	 * that magnitude. A row that holds an infinity gives NaN. Gradients pass the rounding
	 * unchanged.
	 */
	LT_ROUND_TO_I8 = 1
} lt_rounding;

/* Works like lt_linear() on a rounded `x`, which is much faster with a quantized weight. */
LT_API lt_tensor *lt_linear_rounded(const lt_tensor *x, const lt_tensor *weight,
				    const lt_tensor *bias, lt_rounding rounding);

/*
 * Works like lt_linear() for an `x` and a `weight` that are each i8 or u8, and an i32 `bias`. The
 * result is i32, and exact modulo 2^32. The weight may be packed.
 */
LT_API lt_tensor *lt_integer_linear(const lt_tensor *x, const lt_tensor *weight,
				    const lt_tensor *bias);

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

/*
 * Computes NumPy's einsum() of up to 32 tensors, for an equation such as "bij,bjk->bik". The
 * tensors are multiplied from left to right, so their order decides the cost. Axes of extent 1
 * broadcast, dtypes promote, and the result may be a view of a single operand.
 */
LT_API lt_tensor *lt_einsum(const char *equation, lt_tensor *const *tensors, size_t count);

/* lt_outer() takes two vectors. lt_cross() takes 3 elements along `axis`; other axes broadcast. */
LT_API lt_tensor *lt_outer(const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_cross(const lt_tensor *a, const lt_tensor *b, int axis);

/*
 * lt_diagonal() gives a view of the diagonal that lies `offset` places above the main one, in each
 * matrix of the last two axes, and lt_trace() its sum. lt_diag_embed() gives the matrices whose
 * main diagonals are the vectors of the last axis.
 */
LT_API lt_tensor *lt_diagonal(const lt_tensor *x, int64_t offset);
LT_API lt_tensor *lt_trace(const lt_tensor *x, int64_t offset);
LT_API lt_tensor *lt_diag_embed(const lt_tensor *x);

/*
 * Gives sum(|x|^order)^(1 / order). The order 0 counts the elements that are not 0, and an infinite
 * one gives the largest or the smallest magnitude. For integers the result is f32.
 */
LT_API lt_tensor *lt_vector_norm(const lt_tensor *x, double order, lt_axes axes, bool keepdim);

/*
 * The orders 1, 2 and infinity give each matrix's largest sum of magnitudes in a column, its
 * largest singular value, and its largest such sum in a row. Their negatives give the smallest.
 */
LT_API lt_tensor *lt_matrix_norm(const lt_tensor *x, double order, bool keepdim);

LT_END_DECLS

#endif
