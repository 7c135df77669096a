/* SPDX-License-Identifier: MIT */
/* Reading and writing values. These calls wait for the tensor's pending work, except as noted. */
#ifndef LIBTENSOR_ACCESS_H
#define LIBTENSOR_ACCESS_H

#include <libtensor/dtype.h>

LT_BEGIN_DECLS

/*
 * These return the address of the first element in host memory; lt_strides() locates the other
 * elements. For a GPU tensor the address points into a host copy of the whole storage, which
 * lt_data() brings up to date. After lt_mutable_data(), the copy is kept in step permanently, by a
 * transfer at every use of the tensor, so lt_copy_in() is far faster.
 */
LT_API const void *lt_data(const lt_tensor *x);
LT_API void *lt_mutable_data(lt_tensor *x);

/*
 * lt_is_lazy() returns whether lt_data() would first have to read a GPU's memory back. lt_realize()
 * does that transfer at once.
 */
LT_API bool lt_is_lazy(const lt_tensor *x);
LT_API lt_status lt_realize(const lt_tensor *x);

/*
 * These return the address of the first element in the memory of the tensor's own device. They do
 * not wait, so use the address on that device's lt_stream_handle(), or after lt_synchronize(). A
 * storage on a GPU can be reached either through these or through lt_mutable_data(), but not both.
 */
LT_API const void *lt_device_data(const lt_tensor *x);
LT_API void *lt_mutable_device_data(lt_tensor *x);

/* Waits until the tensor's values are ready, and fails if the work that computes them failed. */
LT_API lt_status lt_synchronize(const lt_tensor *x);

/*
 * Makes the tensor's whole storage read-only, permanently. A frozen weight of a matmul or a
 * convolution on cpu is packed once instead of at each use, which doubles its memory. Host memory
 * that another library can write is copied first, and stops being shared. A pointer that you
 * already have may only be read from then on. Freezing counts as a write, so no other thread may be
 * using the storage.
 */
LT_API lt_status lt_freeze(lt_tensor *x);

/*
 * Reads a tensor of one element. `dtype` is the type that `value` points to, and must be the
 * tensor's dtype.
 */
LT_API lt_status lt_item(const lt_tensor *x, lt_dtype dtype, void *value);

/*
 * Copies the elements out in row-major order, converted to `dtype`. On entry, *count is the number
 * of elements that fit in `data`; on return, it is the number that the tensor has. If `data` is
 * NULL the call only counts them. Too little room is an error.
 */
LT_API lt_status lt_copy_out(const lt_tensor *x, lt_dtype dtype, void *data, size_t *count);

/* Overwrites the tensor with exactly `count` row-major elements, converted from `dtype`. */
LT_API lt_status lt_copy_in(lt_tensor *x, lt_dtype dtype, const void *data, size_t count);

/*
 * Writes a description such as "f32 [2, 2] {1, 2, 3, 4}", with as many values as fit, and returns
 * `text`. If there are no values to read, it writes "NULL" or "failed", followed by the error in
 * brackets.
 */
LT_API const char *lt_to_string(const lt_tensor *x, char *text, size_t size);

LT_END_DECLS

#endif
