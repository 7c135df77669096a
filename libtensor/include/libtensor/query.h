/* SPDX-License-Identifier: MIT */
/* What a tensor is. None of these waits for pending work. */
#ifndef LIBTENSOR_QUERY_H
#define LIBTENSOR_QUERY_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * They fail with -1, NULL, false, LT_NO_DTYPE, or a shape whose ndim is -1; lt_dim() fails with
 * INT64_MIN, since an extent of -1 has a meaning.
 */
LT_API lt_shape lt_shape_of(const lt_tensor *x);
LT_API lt_dtype lt_dtype_of(const lt_tensor *x);
LT_API const char *lt_device_of(const lt_tensor *x);
/* The stream from lt_stream_new() that it was placed on or last written by; or else the default. */
LT_API lt_stream *lt_stream_of(const lt_tensor *x);

LT_API int lt_ndim(const lt_tensor *x);
LT_API int64_t lt_dim(const lt_tensor *x, int axis);
LT_API int64_t lt_numel(const lt_tensor *x);
LT_API int64_t lt_nbytes(const lt_tensor *x);

/* The same as i64 tensors on cpu, wherever `x` is: the shape is [ndim], and the rest are 0-d. */
LT_API lt_tensor *lt_shape_tensor(const lt_tensor *x);
LT_API lt_tensor *lt_dim_tensor(const lt_tensor *x, int axis);
LT_API lt_tensor *lt_ndim_tensor(const lt_tensor *x);
LT_API lt_tensor *lt_numel_tensor(const lt_tensor *x);

/* False for NULL and LT_NONE, without an error. */
LT_API bool lt_is_defined(const lt_tensor *x);

/* Whether it has only a shape and a dtype, on the device "fake". */
LT_API bool lt_is_fake(const lt_tensor *x);

/* In elements, one for each axis; good as long as the tensor. */
LT_API const int64_t *lt_strides(const lt_tensor *x);

/* Row-major without gaps. An op's result need not be: it may follow its operands' layout. */
LT_API bool lt_is_contiguous(const lt_tensor *x);

/* Two references to one tensor; two tensors on one storage; no other reference to the storage. */
LT_API bool lt_is_same(const lt_tensor *a, const lt_tensor *b);
LT_API bool lt_is_alias_of(const lt_tensor *a, const lt_tensor *b);
LT_API bool lt_is_unique(const lt_tensor *x);

/* Whether it lies in host memory that is pinned for `device`. */
LT_API bool lt_is_pinned(const lt_tensor *x, const char *device);

LT_END_DECLS

#endif
