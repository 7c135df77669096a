/* SPDX-License-Identifier: MIT */
/* Views that other ops build on. */
#ifndef LT_OPS_SHAPE_VIEW_H
#define LT_OPS_SHAPE_VIEW_H

#include "lower/result.h"

/*
 * Returns a recorded view of `x` in a shape with as many elements, or a copy if no strides allow
 * that. A NULL `x` fails.
 */
lt_tensor *reshape(const char *op, const lt_tensor *x, const lt_shape *shape);
lt_tensor *flattened(const char *op, const lt_tensor *x);

/*
 * Works like lt_permute(), given an order that has been checked and has no negative axis. A NULL
 * `x` fails.
 */
lt_tensor *permute(const char *op, const lt_tensor *x, const lt_axes *order);

lt_shape shape_without(const lt_shape *shape, axis_set axes);

/* Returns the axes of `to` that `from` lacks, or along which `from` has extent 1. */
axis_set broadcast_axes(const lt_shape *from, const lt_shape *to);

#endif
