/* SPDX-License-Identifier: MIT */
/* Shape and axis rules. `op` names the caller in errors. */
#ifndef LT_CORE_SHAPE_H
#define LT_CORE_SHAPE_H

#include <libtensor/shape.h>

/* Bit n stands for axis n. */
typedef uint32_t axis_set;
#define ALL_AXES (~(axis_set)0)

/* Formats a shape for a message, such as "[64, 784]". */
#define SHAPE_TEXT(shape) (shape_text(shape).text)

struct shape_text {
	char text[LT_MAX_RANK * 22 + 3];
};

struct shape_text shape_text(const lt_shape *shape);

/*
 * Checks that the shape is valid. Then any product of its extents, times any dtype's size, fits an
 * int64_t.
 */
lt_status check_shape(const char *op, const lt_shape *shape);

/* Like check_shape(), for a shape that the op has computed. Its error blames no argument. */
lt_status check_result_shape(const char *op, const lt_shape *shape);

static inline int64_t shape_numel(const lt_shape *shape)
{
	int64_t count = 1;

	for (int i = 0; i < shape->ndim; i++)
		count *= shape->dims[i];
	return count;
}

/* Fails if a result of that rank would be past the limit. */
lt_status check_rank(const char *op, int ndim);

/* Returns the shape with extents of 1 in front, so that it has `ndim` axes. */
lt_shape shape_with_rank(const lt_shape *shape, int ndim);

static inline bool shape_equal(const lt_shape *a, const lt_shape *b)
{
	if (a->ndim != b->ndim)
		return false;
	for (int i = 0; i < a->ndim; i++)
		if (a->dims[i] != b->dims[i])
			return false;
	return true;
}

void row_major_strides(const lt_shape *shape, int64_t *strides);

/* `result` may point to the same shape as `a`. */
lt_status broadcast_shapes(const char *op, const lt_shape *a, const lt_shape *b, lt_shape *result);
lt_status check_broadcasts_to(const char *op, const lt_shape *from, const lt_shape *to);
lt_status matmul_shape(const char *op, const lt_shape *a, const lt_shape *b, lt_shape *result);

/* These count a negative axis from the end, and refuse one that is out of range or repeated. */
lt_status resolve_axis(const char *op, int ndim, int *axis);
lt_status resolve_axes(const char *op, int ndim, const lt_axes *axes, axis_set *set);

/* Returns entry i of a list that resolve_axes() has accepted, as an axis from 0 up. */
static inline int listed_axis(const lt_axes *axes, int i, int ndim)
{
	return axes->axes[i] < 0 ? axes->axes[i] + ndim : axes->axes[i];
}

/* Returns the permutation that undoes `order`, whose axes must not be negative. */
lt_axes inverse_order(const lt_axes *order);

#endif
