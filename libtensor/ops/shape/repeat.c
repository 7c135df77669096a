/* SPDX-License-Identifier: MIT */
/* Tiling, repeating and rolling a tensor's elements. */
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/join.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "core/util.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/index/index.h"
#include "ops/shape/join.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"

/*
 * Returns a copy in which each block, made of the axes from `first` on, occurs `times` times in a
 * row. The extent of `axis` grows by that factor. It leaves its temporaries in the scope.
 */
static lt_tensor *repeat_blocks(const char *op, const lt_tensor *x, int first, int axis,
				int64_t times)
{
	lt_shape shape = x->view->shape, blocks = LT_SHAPE(1, 1, 1);

	for (int i = 0; i < shape.ndim; i++)
		blocks.dims[i < first ? 0 : 2] *= shape.dims[i];
	shape.dims[axis] = saturating_multiply(shape.dims[axis], times);
	if (WITH_ARG_NAMES("times", check_result_shape(op, &shape)))
		return NULL;
	x = reshape(op, x, &blocks);
	blocks.dims[1] = shape_numel(&shape) ? times : 0;
	return reshape(op, lt_clone(lt_expand(x, blocks)), &shape);
}

lt_tensor *lt_tile(const lt_tensor *x, lt_shape times)
{
	const char *op = "tile";
	lt_shape shape, tiled;
	bool copied = false;
	lt_scope scope;

	if (INVALID_ARG(op, x) || WITH_ARG_NAMES("times", check_shape(op, &times)))
		return NULL;
	shape = shape_with_rank(&x->view->shape, max64(x->view->shape.ndim, times.ndim));
	tiled = times = shape_with_rank(&times, shape.ndim);
	for (int axis = 0; axis < shape.ndim; axis++)
		tiled.dims[axis] = saturating_multiply(shape.dims[axis], times.dims[axis]);
	if (WITH_ARG_NAMES("times", check_result_shape(op, &tiled)))
		return NULL;
	scope = op_scope_open(op);
	x = reshape(op, x, &shape);
	if (shape.ndim && !shape_numel(&tiled))
		x = reshape(op, narrow(op, x, 0, 0, 0, 1), &tiled);
	for (int axis = shape.ndim - 1; x && axis >= 0; axis--) {
		if (x->view->shape.dims[axis] != tiled.dims[axis]) {
			x = repeat_blocks(op, x, axis, axis, times.dims[axis]);
			copied = true;
		}
	}
	return lt_scope_return(scope, copied ? x : lt_clone(x));
}

static lt_status refuse_negative(const char *op, double count)
{
	return fail(LT_ERR_ARGUMENT, op, "`times` holds %.0f, which is negative", count);
}

/*
 * Reads the sum of `times`, or INT64_MAX if that is too large. It leaves its temporaries in the
 * scope.
 */
static lt_status read_total(const char *op, const lt_tensor *times, int64_t *total)
{
	const lt_tensor *real;
	double least = 0, roughly;

	/* Reading a weak scalar takes no op, so a constant count works in a capture too. */
	if (view_is_weak(times->view)) {
		*total = times->view->dtype == LT_U64 ? INT64_MAX : times->view->storage->scalar.i;
		return *total < 0 ? refuse_negative(op, (double)*total) : LT_OK;
	}
	real = lt_cast(times, widest_float(device_of(times), LT_F32));
	if (view_numel(times->view))
		TRY(lt_item(lt_min(real, LT_ALL_AXES, false), LT_F64, &least));
	if (least < 0)
		return refuse_negative(op, least);
	TRY(lt_item(lt_sum(real, LT_ALL_AXES, false), LT_F64, &roughly));
	if (roughly < 0x1p62)
		return lt_item(lt_sum(lt_cast(times, LT_I64), LT_ALL_AXES, false), LT_I64, total);
	*total = INT64_MAX;
	return LT_OK;
}

/*
 * Returns, for each position of the result, the number of the slice that it repeats. That is how
 * many slices' runs have ended before it.
 */
static lt_tensor *slice_numbers(const char *op, const lt_tensor *times, int64_t total,
				struct device *device)
{
	lt_tensor *ends = lt_cumsum(as_operand(op, times, LT_I64, device), 0, false);
	lt_tensor *one = ends ? lt_int(1) : NULL;
	lt_tensor *ending = one ? scatter_sum(op, &LT_SHAPE(total + 1), 0, ends, one) : NULL;

	return lt_cumsum(narrow(op, ending, 0, 0, total, 1), 0, false);
}

/* This function leaves its temporaries in the scope. */
static lt_tensor *repeat(const char *op, const lt_tensor *x, int axis, const lt_tensor *times)
{
	struct device *device = common_device(op, (const lt_tensor *[]){ x, times }, 2);
	lt_shape shape = x->view->shape;
	int64_t total;

	if (!device || check_has_values(op, times->view) || read_total(op, times, &total))
		return NULL;
	if (view_numel(times->view) == 1)
		return repeat_blocks(op, x, axis + 1, axis, total);
	shape.dims[axis] = total;
	if (WITH_ARG_NAMES("times", check_result_shape(op, &shape)))
		return NULL;
	if (!shape_numel(&shape))
		return lt_clone(reshape(op, narrow(op, x, axis, 0, 0, 1), &shape));
	return take(op, x, axis, slice_numbers(op, times, total, device), false);
}

lt_tensor *lt_repeat(const lt_tensor *x, int axis, const lt_tensor *times)
{
	const char *op = "repeat";
	lt_scope scope;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, times) ||
	    resolve_axis(op, x->view->shape.ndim, &axis) ||
	    WITH_ARG_NAMES("times x", check_broadcasts_to(op, &times->view->shape,
							  &LT_SHAPE(x->view->shape.dims[axis]))))
		return NULL;
	if (!is_integer(times->view->dtype))
		return fail_null(LT_ERR_DTYPE, op, "`times` is %s, not an integer",
				 dtypes[times->view->dtype].name);
	scope = op_scope_open(op);
	return lt_scope_return(scope, repeat(op, x, axis, times));
}

lt_tensor *lt_roll(const lt_tensor *x, lt_axes axes, const int64_t *shifts)
{
	const char *op = "roll";
	int64_t moves[LT_MAX_RANK] = { 0 };
	bool copied = false;
	lt_shape shape;
	lt_scope scope;

	if (INVALID_ARG(op, x) || check_listed(op, &axes) ||
	    (axes.count && INVALID_ARG(op, shifts)))
		return NULL;
	shape = x->view->shape;
	for (int i = 0; i < axes.count; i++) {
		int axis = axes.axes[i];
		int64_t extent;

		if (WITH_ARG_NAMES("axes", resolve_axis(op, shape.ndim, &axis)))
			return NULL;
		extent = max64(shape.dims[axis], 1);
		moves[axis] = (moves[axis] + shifts[i] % extent + extent) % extent;
	}
	scope = op_scope_open(op);
	for (int axis = 0; axis < shape.ndim; axis++) {
		int64_t staying = shape.dims[axis] - moves[axis];

		if (!moves[axis])
			continue;
		x = cat(op,
			(const lt_tensor *[]){ narrow(op, x, axis, staying, moves[axis], 1),
					       narrow(op, x, axis, 0, staying, 1) },
			2, axis);
		copied = true;
	}
	return lt_scope_return(scope, copied ? x : lt_clone(x));
}
