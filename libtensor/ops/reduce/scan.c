/* SPDX-License-Identifier: MIT */
/* Running sums and products, and differences, which undo a running sum. */
#include <inttypes.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/join.h"
#include "ops/shape/slice.h"
#include "tape/record.h"

static lt_tensor *sums_from_the_end(const lt_tensor *x, int axis)
{
	return lt_flip(lt_cumsum(lt_flip(x, LT_AXES(axis)), axis, false), LT_AXES(axis));
}

static void cumsum_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = sums_from_the_end(grad, *(int *)node->arguments);
}

/*
 * An element before a line's first zero can be divided out of the later products. For the first
 * zero itself, the products are taken again without it. Elements after it have no effect.
 */
static void cumprod_backward(struct node *node, const lt_tensor *grad)
{
	int axis = *(int *)node->arguments;
	lt_tensor *x = lt_cast(saved_tensor(node, 0), grad->view->dtype), *zero = lt_int(0),
		  *one = lt_int(1);
	lt_tensor *is_zero = lt_eq(x, zero), *zeros = lt_cumsum(is_zero, axis, false);
	lt_tensor *is_first = lt_mul(is_zero, lt_eq(zeros, one));
	lt_tensor *without = lt_cumprod(lt_where(is_first, one, x), axis, false);
	lt_tensor *before = sums_from_the_end(lt_mul(grad, saved_tensor(node, 1)), axis);

	node->inputs[0].grad = lt_where(
		zeros, lt_where(is_first, sums_from_the_end(lt_mul(grad, without), axis), zero),
		lt_div(before, x));
}

static const struct gradient_rule cumsum_rule = { cumsum_backward },
				  cumprod_rule = { cumprod_backward };

/* Scans in `dtype`, which is a compute dtype. It leaves its temporaries in the scope. */
static lt_tensor *scan_in(const char *op, enum fold fold, const lt_tensor *x, int axis,
			  lt_dtype dtype)
{
	lt_tensor *result;
	struct map map;

	x = as_operand(op, x, x->view->dtype, device_of(x));
	if (!x)
		return NULL;
	map_start(&map, op);
	map.program.results[0] = map_load(&map, x->view, dtype).index;
	result = submit_into(new_result_like(device_of(x), x->view, dtype),
			     &(struct command){ COMMAND_SCAN, op, 1, .in = { x->view },
						.program = &map.program, .scan = { axis, fold } });
	if (fold == FOLD_SUM)
		return RECORD(result, op, &cumsum_rule, INPUTS(x), ARGUMENTS(&axis));
	return RECORD(result, op, &cumprod_rule, INPUTS(x), SAVE({ x }, { result }),
		      ARGUMENTS(&axis));
}

static lt_tensor *scan(const char *op, enum fold fold, const lt_tensor *x, int axis,
		       bool include_initial)
{
	const lt_tensor *parts[2];
	lt_tensor *result;
	lt_shape first;
	lt_dtype dtype;
	lt_scope scope;

	if (INVALID_ARG(op, x) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	dtype = fold_dtype(fold, x->view->dtype);
	scope = op_scope_open(op);
	result = scan_in(op, fold, x, axis, compute_dtype(dtype));
	if (include_initial) {
		first = x->view->shape;
		first.dims[axis] = 1;
		parts[0] = lt_expand(lt_int(fold == FOLD_PRODUCT), first);
		parts[1] = result;
		result = cat(op, parts, 2, axis);
	}
	return finish_fold(op, scope, result, dtype, 0);
}

lt_tensor *lt_cumsum(const lt_tensor *x, int axis, bool include_initial)
{
	return scan("cumsum", FOLD_SUM, x, axis, include_initial);
}

lt_tensor *lt_cumprod(const lt_tensor *x, int axis, bool include_initial)
{
	return scan("cumprod", FOLD_PRODUCT, x, axis, include_initial);
}

static lt_tensor *difference(const char *op, const lt_tensor *x, int axis)
{
	int64_t count = x->view->shape.dims[axis] - 1;
	lt_scope scope = op_scope_open(op);
	lt_tensor *later = narrow(op, x, axis, 1, count, 1);
	lt_tensor *earlier = narrow(op, x, axis, 0, count, 1);

	return lt_scope_return(scope, (x->view->dtype == LT_BOOL ? lt_ne : lt_sub)(later, earlier));
}

lt_tensor *lt_diff(const lt_tensor *x, int axis, int64_t order, const lt_tensor *prepend,
		   const lt_tensor *append)
{
	const char *op = "diff";
	const lt_tensor *parts[] = { prepend, x, append };
	int first = prepend == LT_NONE, count = 3 - first - (append == LT_NONE);
	lt_tensor *result;
	int64_t extent;

	if (INVALID_ARG(op, x) || INVALID_OPTIONAL(op, prepend) || INVALID_OPTIONAL(op, append) ||
	    resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	if (order < 0)
		return fail_null(LT_ERR_ARGUMENT, op,
				 "`order` is %" PRId64 ", and cannot be negative", order);
	result = count == 1 && order ?
			 as_operand(op, x, x->view->dtype, device_of(x)) :
			 WITH_ARG_NAMES("x prepend append", cat(op, parts + first, count, axis));
	for (; result && order; order--) {
		lt_tensor *earlier = result;

		extent = earlier->view->shape.dims[axis];
		/* If the result will be empty, the remaining differences need not be computed. */
		if (order >= extent || !view_numel(earlier->view)) {
			result = narrow(op, earlier, axis, 0, order >= extent ? 0 : extent - order,
					1);
			order = 1;
		} else {
			result = difference(op, earlier, axis);
		}
		lt_release(earlier);
	}
	return result;
}
