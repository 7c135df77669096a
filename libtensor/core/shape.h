/* SPDX-License-Identifier: MIT */
/* Shape and axis rules. `op` names the caller in errors. */
#ifndef LT_CORE_SHAPE_H
#define LT_CORE_SHAPE_H

#include <libtensor/shape.h>

/* Bit n stands for axis n. */
typedef uint32_t axis_set;
#define ALL_AXES (~(axis_set)0)

/* Such as "[64, 784]", for messages. */
#define SHAPE_TEXT(shape) (shape_text(shape).text)

struct shape_text {
	char text[LT_MAX_RANK * 22 + 3];
};

struct shape_text shape_text(const lt_shape *shape);

/* Every product of a valid shape's extents, times any dtype's size, fits an int64_t. */
lt_status check_shape(const char *op, const lt_shape *shape);

/* The same for a shape that was worked out, and is no argument. */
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

/* With 1s in front, up to `ndim` axes. */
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

/* `result` may be `a`. */
lt_status broadcast_shapes(const char *op, const lt_shape *a, const lt_shape *b, lt_shape *result);
lt_status check_broadcasts_to(const char *op, const lt_shape *from, const lt_shape *to);
lt_status matmul_shape(const char *op, const lt_shape *a, const lt_shape *b, lt_shape *result);

/* Makes negative axes positive; refuses those out of range, and repeats. */
lt_status resolve_axis(const char *op, int ndim, int *axis);
lt_status resolve_axes(const char *op, int ndim, const lt_axes *axes, axis_set *set);

/* Axis number i, made positive, of a list that resolve_axes() has passed. */
static inline int listed_axis(const lt_axes *axes, int i, int ndim)
{
	return axes->axes[i] < 0 ? axes->axes[i] + ndim : axes->axes[i];
}

/* The permutation that undoes `order`, whose axes are positive. */
lt_axes inverse_order(const lt_axes *order);

#endif
