/* SPDX-License-Identifier: MIT */
/* Picking elements by index tensors: i32 or i64, negative from the end, an error out of range. */
#ifndef LIBTENSOR_INDEX_H
#define LIBTENSOR_INDEX_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/* Whole slices along `axis`: that axis gives way to the shape of `index`. */
LT_API lt_tensor *lt_take(const lt_tensor *x, int axis, const lt_tensor *index);

/*
 * Single elements: for axis 1 of a matrix, result[i][j] = x[i][index[i][j]]. `index` has the rank
 * of `x` and is no larger on the other axes; the result has its shape.
 */
LT_API lt_tensor *lt_gather(const lt_tensor *x, int axis, const lt_tensor *index);

LT_END_DECLS

#endif
