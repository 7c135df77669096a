/* SPDX-License-Identifier: MIT */
/* Getting values in and out. Each of these waits for the tensor's pending work. */
#ifndef LIBTENSOR_ACCESS_H
#define LIBTENSOR_ACCESS_H

#include <libtensor/dtype.h>

LT_BEGIN_DECLS

/*
 * The address of the first element in host memory; lt_strides() leads to the rest. For a GPU tensor
 * that is a copy of its whole storage, which lt_data() brings up to date. After lt_mutable_data()
 * the copy is kept in step for good, by a transfer at every use: lt_copy_in() is far faster.
 */
LT_API const void *lt_data(const lt_tensor *x);
LT_API void *lt_mutable_data(lt_tensor *x);

/* Whether lt_data() would have to read a GPU's memory back first; and doing that now. */
LT_API bool lt_is_lazy(const lt_tensor *x);
LT_API lt_status lt_realize(const lt_tensor *x);

/*
 * The address of the first element in the memory of the tensor's own device. These do not wait: use
 * it on that device's lt_stream_handle(), or after lt_synchronize(). A GPU's storage can be had
 * either this way or by lt_mutable_data(), not both.
 */
LT_API const void *lt_device_data(const lt_tensor *x);
LT_API void *lt_mutable_device_data(lt_tensor *x);

/* Waits until the tensor's values are there, and reports the failure of work that makes them. */
LT_API lt_status lt_synchronize(const lt_tensor *x);

/*
 * Makes the tensor's whole storage read-only for good. As a weight of matmul or convolution on cpu
 * it is then packed once, not at each use, which takes as much memory again. Host memory that
 * another library can write is copied first, and no longer shared; a pointer of your own is for
 * reading only from then on. It counts as a write: no other thread may be using it.
 */
LT_API lt_status lt_freeze(lt_tensor *x);

/* Reads the only element. `dtype` says what `value` points to, and must be the tensor's. */
LT_API lt_status lt_item(const lt_tensor *x, lt_dtype dtype, void *value);

/*
 * Copies the elements out in row-major order, converted to `dtype`. *count says how many fit, and
 * comes back as how many there are. With `data` NULL it only counts; too little room is an error.
 */
LT_API lt_status lt_copy_out(const lt_tensor *x, lt_dtype dtype, void *data, size_t *count);

/* Overwrites the tensor with exactly `count` row-major elements, converted from `dtype`. */
LT_API lt_status lt_copy_in(lt_tensor *x, lt_dtype dtype, const void *data, size_t count);

/*
 * Writes such as "f32 [2, 2] {1, 2, 3, 4}", with as many values as fit, and returns `text`. Where
 * there are none to read it writes "NULL" or "failed", and the error in brackets.
 */
LT_API const char *lt_to_string(const lt_tensor *x, char *text, size_t size);

LT_END_DECLS

#endif
