/* SPDX-License-Identifier: MIT */
/* Views of a tensor's storage. A write through one view shows in all. */
#ifndef LIBTENSOR_VIEW_H
#define LIBTENSOR_VIEW_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * These give `x` a new shape, in which one extent may be -1. Where the strides allow no such view,
 * lt_view() fails and lt_reshape() copies.
 */
LT_API lt_tensor *lt_view(const lt_tensor *x, lt_shape shape);
LT_API lt_tensor *lt_reshape(const lt_tensor *x, lt_shape shape);

/* Reshapes so that the axes from `first` to `last`, inclusive, become one. */
LT_API lt_tensor *lt_flatten(const lt_tensor *x, int first, int last);

/*
 * lt_squeeze() drops axes of extent 1, or every such axis with LT_ALL_AXES. lt_unsqueeze() adds
 * axes of extent 1, which are numbered as in the result.
 */
LT_API lt_tensor *lt_squeeze(const lt_tensor *x, lt_axes axes);
LT_API lt_tensor *lt_unsqueeze(const lt_tensor *x, lt_axes axes);

/* lt_transpose() swaps two axes, and lt_permute() puts all the axes in a new order. */
LT_API lt_tensor *lt_transpose(const lt_tensor *x, int a, int b);
LT_API lt_tensor *lt_permute(const lt_tensor *x, lt_axes order);

/* Transposes a matrix. A vector or a 0-d tensor stays as it is. */
LT_API lt_tensor *lt_t(const lt_tensor *x);

/* Moves each axis in `from` to its place in `to`; the others keep their order. */
LT_API lt_tensor *lt_moveaxis(const lt_tensor *x, lt_axes from, lt_axes to);

/* Broadcasts to `shape`, in which -1 keeps an extent. A write through the result is an error. */
LT_API lt_tensor *lt_expand(const lt_tensor *x, lt_shape shape);

/*
 * Takes Python's start:end:step along one axis. Negative positions count from the end, and
 * positions past either end are clamped, so INT64_MAX and INT64_MIN mean "as far as it goes".
 */
LT_API lt_tensor *lt_slice(const lt_tensor *x, int axis, int64_t start, int64_t end, int64_t step);

/*
 * Works like lt_slice(), with starts[i], ends[i] and steps[i] along axes[i]. If `steps` is NULL,
 * every step is 1.
 */
LT_API lt_tensor *lt_slice_axes(const lt_tensor *x, lt_axes axes, const int64_t *starts,
				const int64_t *ends, const int64_t *steps);

/* Takes the slice at one position, which may count from the end, and drops `axis`. */
LT_API lt_tensor *lt_select(const lt_tensor *x, int axis, int64_t position);

/* Reverses the order along each of `axes`. */
LT_API lt_tensor *lt_flip(const lt_tensor *x, lt_axes axes);

/*
 * These cut `x` along `axis` into `count` new tensors, and on failure make none. lt_split() takes
 * the parts' sizes, which must add up to the extent. lt_chunk() gives all parts but the last the
 * smallest equal size that needs at most *count parts, and sets *count to the number that it made.
 * lt_unstack() gives the lt_select() of each position, so `count` must be the extent.
 */
LT_API lt_status lt_split(const lt_tensor *x, int axis, const int64_t *sizes, lt_tensor **parts,
			  size_t count);
LT_API lt_status lt_chunk(const lt_tensor *x, int axis, lt_tensor **parts, size_t *count);
LT_API lt_status lt_unstack(const lt_tensor *x, int axis, lt_tensor **parts, size_t count);

LT_END_DECLS

#endif
