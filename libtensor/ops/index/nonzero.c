/* SPDX-License-Identifier: MIT */
/* Finding the elements that are true. */
#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/index.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/index/index.h"
#include "ops/index/sort.h"
#include "ops/shape/view.h"
#include "tape/record.h"

/*
 * Returns the elements of `x` at which `mask` is not zero, or for LT_NONE their positions. It
 * leaves its temporaries in the scope.
 */
static lt_tensor *selected(const char *op, const lt_tensor *x, const lt_tensor *mask)
{
	struct command command = { COMMAND_COMPRESS, op, 1 };
	lt_tensor *flags, *positions;
	int64_t count;

	if (!x || !mask || check_has_values(op, mask->view))
		return NULL;
	flags = lt_contiguous(flattened(op, lt_cast(lt_detach(mask), LT_BOOL)));
	if (!flags || check_has_values(op, flags->view) ||
	    lt_item(lt_count_nonzero(flags, LT_ALL_AXES, false), LT_I64, &count))
		return NULL;
	if (x != LT_NONE && !(x = flattened(op, x)))
		return NULL;
	command.in[0] = flags->view;
	if (!device_supports(device_of(flags), &command)) {
		/*
		 * In a stable descending sort, the true elements come first and keep their order.
		 */
		positions = sorted_positions(op, flags, 0, true, count);
	} else if (x == LT_NONE || tape_follows(&x, 1) || view_is_weak(x->view) ||
		   device_of(x) != device_of(flags) || !view_is_contiguous(x->view)) {
		positions = submit_into(
			new_result(device_of(flags), &LT_SHAPE(count), LT_I64, NULL), &command);
	} else {
		command.in[command.input_count++] = x->view;
		return submit_into(new_result(device_of(x), &LT_SHAPE(count), x->view->dtype, NULL),
				   &command);
	}
	return x == LT_NONE ? positions : gather(op, x, 0, positions, false);
}

lt_tensor *compress(const char *op, const lt_tensor *x, const lt_tensor *mask)
{
	lt_scope scope = op_scope_open(op);

	return lt_scope_return(scope, selected(op, x, mask));
}

lt_tensor *true_positions(const char *op, const lt_tensor *x)
{
	return compress(op, LT_NONE, x);
}

/*
 * Splits row-major positions into a column for each axis, as many with each map as it has outputs.
 * It overwrites `positions`.
 */
static lt_status unravel(const char *op, const struct view *positions, const lt_shape *shape,
			 const struct view *table)
{
	for (int axis = shape->ndim - 1; axis > 0;) {
		const struct view *targets[MAX_OUTPUTS];
		struct view columns[MAX_OUTPUTS];
		struct reg rest, results[MAX_OUTPUTS];
		struct map map;
		int count = 0;

		map_start(&map, op);
		rest = map_load(&map, positions, LT_I64);
		for (; axis > 0 && count < MAX_OUTPUTS - 1; axis--, count++) {
			struct reg extent = map_cast(map_u64(&map, shape->dims[axis]), LT_I64);
			struct reg quotient = TRUNC_DIVIDE(rest, extent);

			results[count] = SUB(rest, MUL(quotient, extent));
			columns[count] = view_selected(*table, 1, axis);
			rest = quotient;
		}
		results[count] = rest;
		columns[count++] = axis ? *positions : view_selected(*table, 1, 0);
		for (int i = 0; i < count; i++)
			targets[i] = &columns[i];
		TRY(map_store_all(results, targets, count));
	}
	return LT_OK;
}

lt_tensor *lt_nonzero(const lt_tensor *x)
{
	const char *op = "nonzero";
	lt_tensor *positions = INVALID_ARG(op, x) ? NULL : true_positions(op, x), *result;
	lt_shape shape;

	if (!positions)
		return NULL;
	shape = LT_SHAPE(view_numel(positions->view), x->view->shape.ndim);
	if (x->view->shape.ndim == 1)
		result = reshape(op, positions, &shape);
	else if ((result = new_result(device_of(positions), &shape, LT_I64, NULL)))
		result = unless_failed(result,
				       unravel(op, positions->view, &x->view->shape, result->view));
	lt_release(positions);
	return result;
}

lt_tensor *lt_masked_select(const lt_tensor *x, const lt_tensor *mask)
{
	const char *op = "masked_select";
	struct device *device;
	lt_shape shape;
	lt_scope scope;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, mask) ||
	    WITH_ARG_NAMES("x mask",
			   broadcast_shapes(op, &x->view->shape, &mask->view->shape, &shape)))
		return NULL;
	if (mask->view->dtype != LT_BOOL)
		return fail_null(LT_ERR_DTYPE, op, "`mask` is %s, not bool",
				 dtypes[mask->view->dtype].name);
	device = common_device(op, (const lt_tensor *[]){ x, mask }, 2);
	scope = op_scope_open(op);
	mask = lt_expand(as_operand(op, mask, LT_BOOL, device), shape);
	return lt_scope_return(scope, mask ? selected(op, lt_expand(x, shape), mask) : NULL);
}
