/* SPDX-License-Identifier: MIT */
/* Picking elements by index tensors. */
#include "ops/index.h"

#include <libtensor/index.h>
#include <libtensor/view.h>

#include "autograd/record.h"
#include "ops/convert.h"
#include "ops/map.h"
#include "ops/view.h"

/* The part of `view` that an index of this shape can reach. */
static struct view reach_of(const struct view *view, int axis, const lt_shape *index)
{
	struct view part = *view;

	part.shape = *index;
	part.shape.dims[axis] = view->shape.dims[axis];
	return part;
}

static lt_status check_index(const char *op, const struct view *x, int axis,
			     const struct view *index)
{
	bool fits = index->shape.ndim == x->shape.ndim;

	if (index->dtype != LT_I32 && index->dtype != LT_I64)
		return fail(LT_ERR_DTYPE, "%s: `index` is %s, not i32 or i64", op,
			    dtypes[index->dtype].name);
	for (int i = 0; fits && i < x->shape.ndim; i++)
		fits = i == axis || index->shape.dims[i] <= x->shape.dims[i];
	if (!fits)
		return fail(LT_ERR_SHAPE, "%s: index %s does not fit %s along axis %d", op,
			    SHAPE_TEXT(&index->shape), SHAPE_TEXT(&x->shape), axis);
	return LT_OK;
}

lt_tensor *gather(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		  bool from_end)
{
	struct device *device;
	struct view source;
	lt_tensor *result;
	lt_scope scope;

	if (!x || !index || check_index(op, x->view, axis, index->view))
		return NULL;
	device = common_device(op, (const lt_tensor *[]){ x, index }, 2);
	scope = lt_scope_open();
	x = as_operand(op, x, x->view->dtype, device);
	index = as_operand(op, index, index->view->dtype, device);
	if (!x || !index)
		return lt_scope_return(scope, NULL);
	source = reach_of(x->view, axis, &index->view->shape);
	result = submit_into(new_result(device, &index->view->shape, source.dtype, NULL),
			     &(struct command){ COMMAND_GATHER, op, 2,
						.in = { &source, index->view },
						.index = { axis, from_end } });
	return lt_scope_return(scope,
			       RECORD(result, op, RULE_GATHER, { x, index }, { .axis = axis }));
}

lt_tensor *scatter_sum(const char *op, const lt_shape *shape, int axis, const lt_tensor *index,
		       const lt_tensor *values)
{
	lt_dtype dtype = compute_dtype(values->view->dtype);
	lt_tensor *terms = as_operand(op, values, dtype, device_of(index));
	lt_tensor *result =
		terms ? zero_filled(op, new_result(device_of(index), shape, dtype, NULL)) : NULL;

	if (result) {
		struct view target = reach_of(result->view, axis, &index->view->shape);

		result = unless_failed(result,
				       submit(&(struct command){ COMMAND_SCATTER,
								 op,
								 2,
								 1,
								 { terms->view, index->view },
								 { &target },
								 .index = { axis, true, true } }));
	}
	lt_release(terms);
	return result;
}

lt_tensor *lt_gather(const lt_tensor *x, int axis, const lt_tensor *index)
{
	const char *op = "gather";

	if (ABSENT(op, x) || ABSENT(op, index) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	return gather(op, x, axis, index, true);
}

/* A gather whose index is one line, repeated over the other axes. */
lt_tensor *lt_take(const lt_tensor *x, int axis, const lt_tensor *index)
{
	const char *op = "take";
	lt_shape line, gathered, shape = { 0 };
	const lt_shape *from, *by;
	lt_tensor *result;
	lt_scope scope;

	if (ABSENT(op, x) || ABSENT(op, index) || resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	from = &x->view->shape;
	by = &index->view->shape;
	if (from->ndim - 1 + by->ndim > LT_MAX_RANK)
		return fail_null(LT_ERR_LIMIT, "%s: the result would pass the limit of rank %d", op,
				 LT_MAX_RANK);
	line = gathered = *from;
	for (int i = 0; i < from->ndim; i++) {
		line.dims[i] = 1;
		if (i != axis)
			shape.dims[shape.ndim++] = from->dims[i];
		for (int j = 0; i == axis && j < by->ndim; j++)
			shape.dims[shape.ndim++] = by->dims[j];
	}
	line.dims[axis] = gathered.dims[axis] = shape_numel(by);
	if (check_shape(op, &shape))
		return NULL;
	scope = lt_scope_open();
	result = gather(op, x, axis, lt_expand(reshape(op, index, &line), gathered), true);
	return lt_scope_return(scope, reshape(op, result, &shape));
}
