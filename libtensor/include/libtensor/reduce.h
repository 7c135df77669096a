/* SPDX-License-Identifier: MIT */
/* Ops that fold or order elements along axes. */
#ifndef LIBTENSOR_REDUCE_H
#define LIBTENSOR_REDUCE_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * `keepdim` leaves each folded axis in place with extent 1. Sums and products of bool and signed
 * integers are i64, of unsigned integers u64. The mean of integers is f32.
 */
LT_API lt_tensor *lt_sum(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_prod(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_mean(const lt_tensor *x, lt_axes axes, bool keepdim);

/* NaN wins; to fold no elements is an error. */
LT_API lt_tensor *lt_min(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_max(const lt_tensor *x, lt_axes axes, bool keepdim);

/* The i64 position of the first extreme or the first NaN, counted row-major over `axes`. */
LT_API lt_tensor *lt_argmin(const lt_tensor *x, lt_axes axes, bool keepdim);
LT_API lt_tensor *lt_argmax(const lt_tensor *x, lt_axes axes, bool keepdim);

/* The i64 positions that sort `x` along `axis`. Equal elements keep their order; NaN is largest. */
LT_API lt_tensor *lt_argsort(const lt_tensor *x, int axis, bool descending);

LT_END_DECLS

#endif
