/* SPDX-License-Identifier: MIT */
/* Picking elements by index tensors. */
#include "ops/index/index.h"

#include <libtensor/arithmetic.h>
#include <libtensor/create.h>
#include <libtensor/index.h>
#include <libtensor/view.h>

#include "ops/data/convert.h"
#include "ops/shape/view.h"
#include "tape/record.h"

struct view reach_of(const struct view *view, int axis, const lt_shape *index)
{
	struct view part = *view;

	part.shape = *index;
	part.shape.dims[axis] = view->shape.dims[axis];
	return part;
}

lt_status check_index_dtype(const char *op, const char *name, const struct view *index)
{
	if (index->dtype != LT_I32 && index->dtype != LT_I64)
		return fail(LT_ERR_DTYPE, op, "`%s` is %s, not i32 or i64", name,
			    dtypes[index->dtype].name);
	return LT_OK;
}

lt_status check_index(const char *op, const struct view *x, int axis, const struct view *index)
{
	bool fits = index->shape.ndim == x->shape.ndim;

	TRY(check_index_dtype(op, "index", index));
	for (int i = 0; fits && i < x->shape.ndim; i++)
		fits = i == axis || index->shape.dims[i] <= x->shape.dims[i];
	if (!fits)
		return fail(LT_ERR_SHAPE, op, "`index` %s does not fit `x` %s along axis %d",
			    SHAPE_TEXT(&index->shape), SHAPE_TEXT(&x->shape), axis);
	return LT_OK;
}

static void gather_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = scatter_sum("backward", input_shape(node, 0),
					   *(int *)node->arguments, saved_tensor(node, 0), grad);
}

static lt_status add_gather_gradient(const struct node *node, const lt_tensor *grad, lt_tensor *sum)
{
	return scatter_in_place("backward", sum, *(int *)node->arguments, saved_tensor(node, 0),
				grad, true);
}

static const struct gradient_rule gather_rule = { gather_backward,
						  .add_gradient = add_gather_gradient };

lt_tensor *gather(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		  bool from_end)
{
	struct device *device;
	struct view source;
	int order[LT_MAX_RANK];
	lt_tensor *result;
	lt_scope scope;

	if (!x || !index || check_index(op, x->view, axis, index->view))
		return NULL;
	device = common_device(op, (const lt_tensor *[]){ x, index }, 2);
	scope = op_scope_open(op);
	x = as_operand(op, x, x->view->dtype, device);
	index = as_operand(op, index, index->view->dtype, device);
	if (!x || !index)
		return lt_scope_return(scope, NULL);
	source = reach_of(x->view, axis, &index->view->shape);
	/* An index that is broadcast picks whole slices, which keep their layout. */
	view_axis_order(view_may_repeat(index->view) ? &source : index->view, order);
	result = submit_into(new_result(device, &index->view->shape, source.dtype, order),
			     &(struct command){ COMMAND_GATHER, op, 2,
						.in = { &source, index->view },
						.index = { axis, from_end } });
	result = RECORD(result, op, &gather_rule, INPUTS(x), SAVE({ index }), ARGUMENTS(&axis));
	return lt_scope_return(scope, result);
}

lt_tensor *spread_index(const char *op, const lt_tensor *index, const lt_shape *shape, int axis)
{
	lt_shape line = shape_with_rank(&LT_SHAPE_0D, shape->ndim), spread = *shape;
	lt_tensor *result;

	if (!index)
		return NULL;
	line.dims[axis] = spread.dims[axis] = view_numel(index->view);
	result = check_result_shape(op, &spread) ? NULL : reshape(op, index, &line);
	if (result)
		view_broadcast(result->view, &spread);
	return result;
}

/* Checks the indices by gathering from a line of zeros. It leaves its temporaries in the scope. */
static lt_tensor *gather_zeros(const char *op, const lt_tensor *index, int axis, int64_t extent,
			       bool from_end)
{
	lt_shape line = shape_with_rank(&LT_SHAPE(extent), axis + 1);
	lt_tensor *table = as_operand(op, lt_bool(false), LT_BOOL, device_of(index));

	return gather(op, lt_expand(table, line), axis, spread_index(op, index, &line, axis),
		      from_end);
}

lt_tensor *checked_index(const char *op, const lt_tensor *index, int axis, int64_t extent)
{
	lt_scope scope = op_scope_open(op);
	lt_tensor *zeros = gather_zeros(op, index, axis, extent, true);

	return lt_scope_return(scope, lt_add(index, reshape(op, zeros, &index->view->shape)));
}

lt_tensor *lt_gather(const lt_tensor *x, int axis, const lt_tensor *index)
{
	const char *op = "gather";

	if (INVALID_ARG(op, x) || INVALID_ARG(op, index) ||
	    resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	return gather(op, x, axis, index, true);
}

lt_tensor *lt_take_along_axis(const lt_tensor *x, int axis, const lt_tensor *index)
{
	const char *op = "take_along_axis";
	lt_shape from, by;
	lt_scope scope;
	bool fits;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, index) ||
	    resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	from = x->view->shape;
	by = index->view->shape;
	fits = from.ndim == by.ndim;
	for (int i = 0; fits && i < from.ndim; i++) {
		if (i != axis && from.dims[i] == 1)
			from.dims[i] = by.dims[i];
		else if (i != axis && by.dims[i] == 1)
			by.dims[i] = from.dims[i];
		fits = i == axis || from.dims[i] == by.dims[i];
	}
	if (!fits)
		return fail_null(LT_ERR_SHAPE, op, "`index` %s does not fit `x` %s along axis %d",
				 SHAPE_TEXT(&index->view->shape), SHAPE_TEXT(&x->view->shape),
				 axis);
	scope = op_scope_open(op);
	return lt_scope_return(scope,
			       gather(op, lt_expand(x, from), axis, lt_expand(index, by), true));
}

lt_tensor *failing_with(lt_tensor *empty, const lt_tensor *check)
{
	struct storage *unused;

	if (!empty || !check)
		return NULL;
	unused = empty->view->storage;
	empty->view->storage = storage_retain(check->view->storage);
	storage_release(unused);
	tensor_of(empty)->seen_version = empty->view->storage->version;
	return empty;
}

lt_tensor *take(const char *op, const lt_tensor *x, int axis, const lt_tensor *index, bool from_end)
{
	const lt_shape *from, *by;
	lt_shape shape = { 0 };
	lt_tensor *result;
	lt_scope scope;

	if (!x || !index)
		return NULL;
	from = &x->view->shape;
	by = &index->view->shape;
	if (WITH_ARG_NAMES("x index", check_rank(op, from->ndim - 1 + by->ndim)))
		return NULL;
	for (int i = 0; i < from->ndim; i++) {
		if (i != axis)
			shape.dims[shape.ndim++] = from->dims[i];
		for (int j = 0; i == axis && j < by->ndim; j++)
			shape.dims[shape.ndim++] = by->dims[j];
	}
	if (check_result_shape(op, &shape))
		return NULL;
	scope = op_scope_open(op);
	result = gather(op, x, axis, spread_index(op, index, from, axis), from_end);
	if (result && !shape_numel(&shape) && shape_numel(by)) {
		index = as_operand(op, index, index->view->dtype, device_of(result));
		result = failing_with(
			result,
			index ? gather_zeros(op, index, axis, from->dims[axis], from_end) : NULL);
	}
	return lt_scope_return(scope, reshape(op, result, &shape));
}

lt_tensor *lt_take(const lt_tensor *x, int axis, const lt_tensor *index)
{
	const char *op = "take";

	if (INVALID_ARG(op, x) || INVALID_ARG(op, index) ||
	    resolve_axis(op, x->view->shape.ndim, &axis))
		return NULL;
	return take(op, x, axis, index, true);
}
