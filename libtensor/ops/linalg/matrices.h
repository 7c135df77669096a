/* SPDX-License-Identifier: MIT */
/* What the ops on stacks of matrices share. A NULL tensor fails wherever one is taken. */
#ifndef LT_OPS_LINALG_MATRICES_H
#define LT_OPS_LINALG_MATRICES_H

#include <libtensor/view.h>

#include "lower/result.h"

/* These check that `x` is [..., rows, columns], or [..., n, n]. `name` is its name in errors. */
lt_status check_matrices(const char *op, const char *name, const lt_tensor *x);
lt_status check_square(const char *op, const char *name, const lt_tensor *x);

/* Returns the axes before the matrices. */
static inline lt_shape stack_shape(const lt_tensor *x)
{
	lt_shape shape = x->view->shape;

	shape.ndim -= 2;
	return shape;
}

static inline lt_shape with_axis(lt_shape shape, int64_t extent)
{
	shape.dims[shape.ndim++] = extent;
	return shape;
}

static inline lt_shape stack_of(lt_shape stack, int64_t rows, int64_t columns)
{
	return with_axis(with_axis(stack, rows), columns);
}

static inline lt_tensor *transposed(const lt_tensor *x)
{
	return lt_transpose(x, -2, -1);
}

/* These turn each vector into a matrix of one row, or of one column. */
static inline lt_tensor *as_row(const lt_tensor *x)
{
	return lt_unsqueeze(x, LT_AXES(-2));
}

static inline lt_tensor *as_column(const lt_tensor *x)
{
	return lt_unsqueeze(x, LT_AXES(-1));
}

/* Returns an identity matrix for each of the stack, on the device of `like` and in its dtype. */
lt_tensor *identities(lt_shape stack, int64_t size, const lt_tensor *like);

#endif
