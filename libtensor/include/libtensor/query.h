/* SPDX-License-Identifier: MIT */
/* A tensor's shape, dtype, layout and place. None of these calls waits for pending work. */
#ifndef LIBTENSOR_QUERY_H
#define LIBTENSOR_QUERY_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * On failure, the queries return -1, NULL, false, LT_NO_DTYPE, or a shape whose ndim is -1.
 * lt_dim() returns INT64_MIN instead, since an extent of -1 has a meaning in other calls.
 */
LT_API lt_shape lt_shape_of(const lt_tensor *x);
LT_API lt_dtype lt_dtype_of(const lt_tensor *x);
LT_API const char *lt_device_of(const lt_tensor *x);
/*
 * Returns the stream from lt_stream_new() that `x` was placed on or last written by. If there is
 * none, it returns the device's default stream.
 */
LT_API lt_stream *lt_stream_of(const lt_tensor *x);

LT_API int lt_ndim(const lt_tensor *x);
LT_API int64_t lt_dim(const lt_tensor *x, int axis);
LT_API int64_t lt_numel(const lt_tensor *x);
LT_API int64_t lt_nbytes(const lt_tensor *x);

/*
 * These return the shape, an extent, the rank and the element count as i64 tensors on cpu, wherever
 * `x` is. The shape is [ndim], and the others are 0-d.
 */
LT_API lt_tensor *lt_shape_tensor(const lt_tensor *x);
LT_API lt_tensor *lt_dim_tensor(const lt_tensor *x, int axis);
LT_API lt_tensor *lt_ndim_tensor(const lt_tensor *x);
LT_API lt_tensor *lt_numel_tensor(const lt_tensor *x);

/* Returns false for NULL and LT_NONE, and records no error. */
LT_API bool lt_is_defined(const lt_tensor *x);

/* Returns whether `x` is on the device "fake", where a tensor has only a shape and a dtype. */
LT_API bool lt_is_fake(const lt_tensor *x);

/* Returns each axis's stride, in elements. The array lasts as long as the tensor. */
LT_API const int64_t *lt_strides(const lt_tensor *x);

/*
 * Returns whether `x` is row-major without gaps. An op's result need not be, since it may follow
 * its operands' layout.
 */
LT_API bool lt_is_contiguous(const lt_tensor *x);

/*
 * lt_is_same() returns whether `a` and `b` are references to one tensor, and lt_is_alias_of()
 * whether they share a storage. lt_is_unique() returns whether nothing but `x` refers to its
 * storage.
 */
LT_API bool lt_is_same(const lt_tensor *a, const lt_tensor *b);
LT_API bool lt_is_alias_of(const lt_tensor *a, const lt_tensor *b);
LT_API bool lt_is_unique(const lt_tensor *x);

/* Returns whether `x` lies in host memory that is pinned for `device`. */
LT_API bool lt_is_pinned(const lt_tensor *x, const char *device);

LT_END_DECLS

#endif
