/* SPDX-License-Identifier: MIT */
/* Other windows on the same storage: a write through one shows in all. */
#ifndef LIBTENSOR_VIEW_H
#define LIBTENSOR_VIEW_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/* One extent may be -1. lt_view() fails where the strides forbid it; lt_reshape() then copies. */
LT_API lt_tensor *lt_view(const lt_tensor *x, lt_shape shape);
LT_API lt_tensor *lt_reshape(const lt_tensor *x, lt_shape shape);

/* Reshapes so that the axes from `first` to `last`, inclusive, become one. */
LT_API lt_tensor *lt_flatten(const lt_tensor *x, int first, int last);

/* Drops axes of extent 1 (LT_ALL_AXES: every such axis); adds them, numbered as in the result. */
LT_API lt_tensor *lt_squeeze(const lt_tensor *x, lt_axes axes);
LT_API lt_tensor *lt_unsqueeze(const lt_tensor *x, lt_axes axes);

/* Swaps two axes; puts them all in a new order. */
LT_API lt_tensor *lt_transpose(const lt_tensor *x, int a, int b);
LT_API lt_tensor *lt_permute(const lt_tensor *x, lt_axes order);

/* Broadcasts to `shape`, in which -1 keeps an extent. A write through the result is an error. */
LT_API lt_tensor *lt_expand(const lt_tensor *x, lt_shape shape);

/*
 * Python's start:end:step along one axis: negative positions count from the end, and positions past
 * either end clamp, so INT64_MAX and INT64_MIN mean "as far as it goes".
 */
LT_API lt_tensor *lt_slice(const lt_tensor *x, int axis, int64_t start, int64_t end, int64_t step);

LT_END_DECLS

#endif
