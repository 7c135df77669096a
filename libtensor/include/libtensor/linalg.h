/* SPDX-License-Identifier: MIT */
/* Matrix products. */
#ifndef LIBTENSOR_LINALG_H
#define LIBTENSOR_LINALG_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * NumPy's matmul: the last two axes multiply and the others broadcast; a 1-d operand is a row on
 * the left and a column on the right. Dtypes promote; integers wrap; bool is an error.
 */
LT_API lt_tensor *lt_matmul(const lt_tensor *a, const lt_tensor *b);

/* x [..., in] by the transpose of weight [out, in], plus bias [out] or LT_NONE. */
LT_API lt_tensor *lt_linear(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias);

LT_END_DECLS

#endif
