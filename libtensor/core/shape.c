/* SPDX-License-Identifier: MIT */
/* Shape and axis rules. */
#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/error.h"
#include "core/util.h"

#define MAX_ELEMENTS (INT64_MAX / 16)

struct shape_text shape_text(const lt_shape *shape)
{
	struct shape_text result = { "[" };
	size_t length = 1;

	for (int i = 0; i < shape->ndim && i < LT_MAX_RANK; i++)
		length += snprintf(result.text + length, sizeof(result.text) - length, "%s%" PRId64,
				   i ? ", " : "", shape->dims[i]);
	result.text[length] = ']';
	return result;
}

static lt_status check_extents(const char *op, const char *name, const lt_shape *shape)
{
	int64_t count = 1;

	/* lt_shape_of() gives a rank of -1 when it fails, and that earlier error is kept. */
	if (shape->ndim == -1 && lt_error_status())
		return failed();
	if (shape->ndim < 0 || shape->ndim > LT_MAX_RANK)
		return fail_on(name, LT_ERR_LIMIT, op, "a shape has rank %d, outside 0 to %d",
			       shape->ndim, LT_MAX_RANK);
	for (int i = 0; i < shape->ndim; i++) {
		if (shape->dims[i] == INT64_MIN && lt_error_status())
			return failed();
		if (shape->dims[i] < 0)
			return fail_on(name, LT_ERR_SHAPE, op, "shape %s has a negative extent",
				       SHAPE_TEXT(shape));
		/*
		 * An extent of 0 counts as 1, because the other extents must still give valid
		 * strides.
		 */
		if (__builtin_mul_overflow(count, max64(shape->dims[i], 1), &count) ||
		    count > MAX_ELEMENTS)
			return fail_on(name, LT_ERR_LIMIT, op,
				       "shape %s is past the limit of 2^59 - 1 elements",
				       SHAPE_TEXT(shape));
	}
	return LT_OK;
}

lt_status check_shape(const char *op, const lt_shape *shape)
{
	return check_extents(op, "shape", shape);
}

lt_status check_result_shape(const char *op, const lt_shape *shape)
{
	return check_extents(op, NULL, shape);
}

lt_status check_rank(const char *op, int ndim)
{
	if (ndim > LT_MAX_RANK)
		return fail(LT_ERR_LIMIT, op, "the result would pass the limit of rank %d",
			    LT_MAX_RANK);
	return LT_OK;
}

void row_major_strides(const lt_shape *shape, int64_t *strides)
{
	int64_t stride = 1;

	for (int i = shape->ndim - 1; i >= 0; i--) {
		strides[i] = stride;
		stride *= max64(shape->dims[i], 1);
	}
}

static int64_t extent_from_end(const lt_shape *shape, int place)
{
	return place <= shape->ndim ? shape->dims[shape->ndim - place] : 1;
}

lt_shape shape_with_rank(const lt_shape *shape, int ndim)
{
	lt_shape result = { ndim };

	for (int axis = 0; axis < ndim; axis++)
		result.dims[axis] = extent_from_end(shape, ndim - axis);
	return result;
}

/*
 * Broadcasts all but the last `skip` axes into `result`, whose ndim is set already. Returns 0, or
 * the place of the axis that does not fit, where the last axis has place 1.
 */
static int broadcast_axes(const lt_shape *a, const lt_shape *b, int skip, lt_shape *result)
{
	for (int place = 1; place <= result->ndim; place++) {
		int64_t x = extent_from_end(a, place + skip), y = extent_from_end(b, place + skip);

		if (x != y && x != 1 && y != 1)
			return place + skip;
		result->dims[result->ndim - place] = x == 1 ? y : x;
	}
	return 0;
}

lt_status broadcast_shapes(const char *op, const lt_shape *a, const lt_shape *b, lt_shape *result)
{
	lt_shape shape = { .ndim = (int)max64(a->ndim, b->ndim) };
	int place = broadcast_axes(a, b, 0, &shape);

	if (place)
		return fail(LT_ERR_SHAPE, op,
			    "cannot broadcast %s with %s: %" PRId64 " != %" PRId64, SHAPE_TEXT(a),
			    SHAPE_TEXT(b), extent_from_end(a, place), extent_from_end(b, place));
	*result = shape;
	return check_result_shape(op, result);
}

lt_status check_broadcasts_to(const char *op, const lt_shape *from, const lt_shape *to)
{
	bool fits = from->ndim <= to->ndim;

	for (int place = 1; fits && place <= from->ndim; place++)
		fits = extent_from_end(from, place) == 1 ||
		       extent_from_end(from, place) == extent_from_end(to, place);
	if (!fits)
		return fail(LT_ERR_SHAPE, op, "%s does not broadcast to %s", SHAPE_TEXT(from),
			    SHAPE_TEXT(to));
	return LT_OK;
}

lt_status matmul_shape(const char *op, const lt_shape *a, const lt_shape *b, lt_shape *result)
{
	lt_shape shape = { .ndim = (int)max64(max64(a->ndim, b->ndim) - 2, 0) };
	int64_t left = extent_from_end(a, 1), right = extent_from_end(b, b->ndim > 1 ? 2 : 1);
	int place = broadcast_axes(a, b, 2, &shape);

	if (!a->ndim || !b->ndim)
		return fail(LT_ERR_SHAPE, op, "cannot multiply %s by %s: an operand is 0-d",
			    SHAPE_TEXT(a), SHAPE_TEXT(b));
	if (left == right && place) {
		left = extent_from_end(a, place);
		right = extent_from_end(b, place);
	}
	if (left != right)
		return fail(LT_ERR_SHAPE, op, "cannot multiply %s by %s: %" PRId64 " != %" PRId64,
			    SHAPE_TEXT(a), SHAPE_TEXT(b), left, right);
	if (a->ndim > 1)
		shape.dims[shape.ndim++] = extent_from_end(a, 2);
	if (b->ndim > 1)
		shape.dims[shape.ndim++] = extent_from_end(b, 1);
	*result = shape;
	return check_result_shape(op, result);
}

lt_status resolve_axis(const char *op, int ndim, int *axis)
{
	if (*axis < -ndim || *axis >= ndim)
		return fail_on("axis", LT_ERR_INDEX, op, "axis %d is out of range for rank %d",
			       *axis, ndim);
	if (*axis < 0)
		*axis += ndim;
	return LT_OK;
}

lt_status resolve_axes(const char *op, int ndim, const lt_axes *axes, axis_set *set)
{
	if (axes->count < -1 || axes->count > LT_MAX_RANK)
		return fail_on("axes", LT_ERR_LIMIT, op,
			       "a list of axes has a count of %d, outside 0 to %d", axes->count,
			       LT_MAX_RANK);
	*set = axes->count == -1 ? (1u << ndim) - 1 : 0;
	for (int i = 0; i < axes->count; i++) {
		int axis = axes->axes[i];

		TRY(WITH_ARG_NAMES(error_arg_names ?: "axes", resolve_axis(op, ndim, &axis)));
		if (*set >> axis & 1)
			return fail_on("axes", LT_ERR_ARGUMENT, op, "axis %d is named twice", axis);
		*set |= 1u << axis;
	}
	return LT_OK;
}

lt_axes inverse_order(const lt_axes *order)
{
	lt_axes inverse = { order->count };

	for (int i = 0; i < order->count; i++)
		inverse.axes[order->axes[i]] = i;
	return inverse;
}

lt_status lt_shape_validate(lt_shape shape)
{
	return check_shape("shape_validate", &shape);
}

bool lt_shape_equal(lt_shape a, lt_shape b)
{
	return a.ndim >= 0 && a.ndim <= LT_MAX_RANK && shape_equal(&a, &b);
}

int64_t lt_shape_numel(lt_shape shape)
{
	return check_shape("shape_numel", &shape) ? -1 : shape_numel(&shape);
}

lt_status lt_shape_strides(lt_shape shape, int64_t *strides)
{
	if (check_shape("shape_strides", &shape) || INVALID_ARG("shape_strides", strides))
		return failed();
	row_major_strides(&shape, strides);
	return LT_OK;
}

lt_status lt_shape_broadcast(lt_shape a, lt_shape b, lt_shape *result)
{
	const char *op = "shape_broadcast";

	if (WITH_ARG_NAMES("a", check_shape(op, &a)) || WITH_ARG_NAMES("b", check_shape(op, &b)) ||
	    INVALID_ARG(op, result))
		return failed();
	return WITH_ARG_NAMES("a b", broadcast_shapes(op, &a, &b, result));
}

lt_status lt_shape_matmul(lt_shape a, lt_shape b, lt_shape *result)
{
	const char *op = "shape_matmul";

	if (WITH_ARG_NAMES("a", check_shape(op, &a)) || WITH_ARG_NAMES("b", check_shape(op, &b)) ||
	    INVALID_ARG(op, result))
		return failed();
	return WITH_ARG_NAMES("a b", matmul_shape(op, &a, &b, result));
}
