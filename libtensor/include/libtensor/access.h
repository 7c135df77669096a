/* SPDX-License-Identifier: MIT */
/* Getting values in and out. Each of these waits for the tensor's pending work. */
#ifndef LIBTENSOR_ACCESS_H
#define LIBTENSOR_ACCESS_H

#include <libtensor/dtype.h>

LT_BEGIN_DECLS

/* The address of the first element of a tensor in host memory; lt_strides() leads to the rest. */
LT_API const void *lt_data(const lt_tensor *x);
LT_API void *lt_mutable_data(lt_tensor *x);

/* Reads the only element. `dtype` says what `value` points to, and must be the tensor's. */
LT_API lt_status lt_item(const lt_tensor *x, lt_dtype dtype, void *value);

/*
 * Copies the elements out in row-major order, converted to `dtype`. *count says how many fit, and
 * comes back as how many there are. With `data` NULL it only counts; too little room is an error.
 */
LT_API lt_status lt_copy_out(const lt_tensor *x, lt_dtype dtype, void *data, size_t *count);

/* Overwrites the tensor with exactly `count` row-major elements, converted from `dtype`. */
LT_API lt_status lt_copy_in(lt_tensor *x, lt_dtype dtype, const void *data, size_t count);

/* Writes such as "f32 [2, 2] {1, 2, 3, 4}", with as many values as fit, and returns `text`. */
LT_API const char *lt_to_string(const lt_tensor *x, char *text, size_t size);

LT_END_DECLS

#endif
