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

/* The transpose of a matrix. A vector or a 0-d tensor stays as it is. */
LT_API lt_tensor *lt_t(const lt_tensor *x);

/* Moves each axis in `from` to its place in `to`; the others keep their order. */
LT_API lt_tensor *lt_moveaxis(const lt_tensor *x, lt_axes from, lt_axes to);

/* Broadcasts to `shape`, in which -1 keeps an extent. A write through the result is an error. */
LT_API lt_tensor *lt_expand(const lt_tensor *x, lt_shape shape);

/*
 * Python's start:end:step along one axis: negative positions count from the end, and positions past
 * either end clamp, so INT64_MAX and INT64_MIN mean "as far as it goes".
 */
LT_API lt_tensor *lt_slice(const lt_tensor *x, int axis, int64_t start, int64_t end, int64_t step);

/* The same with starts[i], ends[i] and steps[i] along axes[i]. `steps` may be NULL, for all 1. */
LT_API lt_tensor *lt_slice_axes(const lt_tensor *x, lt_axes axes, const int64_t *starts,
				const int64_t *ends, const int64_t *steps);

/* The slice at one position, which may count from the end, without that axis. */
LT_API lt_tensor *lt_select(const lt_tensor *x, int axis, int64_t position);

/* Reverses the order along each of `axes`. */
LT_API lt_tensor *lt_flip(const lt_tensor *x, lt_axes axes);

/*
 * These cut `x` along `axis` into `count` new tensors, and on failure make none. lt_split() takes
 * their sizes, which add up to the extent. lt_chunk() makes all but the last the same size, as
 * small as *count of them allow, and sets *count to how many that takes. lt_unstack() gives each
 * lt_select(), so `count` must be the extent.
 */
LT_API lt_status lt_split(const lt_tensor *x, int axis, const int64_t *sizes, lt_tensor **parts,
			  size_t count);
LT_API lt_status lt_chunk(const lt_tensor *x, int axis, lt_tensor **parts, size_t *count);
LT_API lt_status lt_unstack(const lt_tensor *x, int axis, lt_tensor **parts, size_t count);

LT_END_DECLS

#endif
