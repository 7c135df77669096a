/* SPDX-License-Identifier: MIT */
/* Putting elements where index tensors say. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/index.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/data/range.h"
#include "ops/index/index.h"
#include "ops/shape/slice.h"
#include "stream/submit.h"
#include "tape/record.h"

/*
 * Returns the dtype in which to scatter. Bool is summed as i64, so that many trues cannot wrap
 * round to false.
 */
static lt_dtype scatter_dtype(lt_dtype dtype, bool accumulate)
{
	return !accumulate ? dtype : dtype == LT_BOOL ? LT_I64 : compute_dtype(dtype);
}

/*
 * Returns `source` in `dtype` and in the shape of `index`. It leaves its temporaries in the scope.
 */
static lt_tensor *fit_source(const char *op, const lt_tensor *source, lt_dtype dtype,
			     const lt_tensor *index, struct device *device)
{
	struct region region;

	if (!source || !index)
		return NULL;
	if (!source->view->shape.ndim)
		return lt_expand(as_operand(op, source, dtype, device), index->view->shape);
	region_start(&region, &index->view->shape);
	return as_operand(op, crop(op, source, &region), dtype, device);
}

static const lt_tensor *apart_from(const struct view *target, const lt_tensor *x)
{
	return x && views_may_overlap(x->view, target) ? lt_clone(x) : x;
}

/* A target that `is_new` is dropped on failure. This leaves its temporaries in the scope. */
static lt_status submit_scatter(const char *op, const struct view *target, int axis,
				const lt_tensor *index, const lt_tensor *source, bool accumulate,
				bool is_new)
{
	lt_status status;

	index = apart_from(target, index);
	source = apart_from(target, source);
	if (!index || !source)
		return failed();
	status = submit(&(struct command){ COMMAND_SCATTER, op, 2, 1,
					   .in = { source->view, index->view }, .out = { target },
					   .index = { axis, true, accumulate, is_new } });
	/* A bad index stops the command before it writes, so the storage keeps its old version. */
	if (status == LT_ERR_INDEX)
		target->storage->version--;
	return status;
}

/*
 * Renumbers `index` so that it addresses a tensor of its own shape. Two new indices are equal
 * exactly where the old ones name the same place. This function and the next leave their
 * temporaries in the scope.
 */
static lt_tensor *renumbered(const lt_tensor *index, int axis, int64_t extent)
{
	struct view once = *index->view;
	lt_tensor *lines, *ranks;

	for (int i = 0; i < once.shape.ndim; i++)
		if (i != axis && !once.strides[i] && once.shape.dims[i])
			view_narrow(&once, i, 0, 1, 1);
	lines = lt_remainder(lt_cast(tensor_new(&once), LT_I64), lt_int(extent));
	lines = lt_transpose(lines, axis, -1);
	ranks = lt_searchsorted(lt_sort(lines, -1, false, NULL), lines, false, LT_NONE);
	return lt_expand(lt_transpose(ranks, axis, -1), index->view->shape);
}

/*
 * Adds into a dtype that is too narrow for the sums. They are made in a wider copy: of the named
 * elements if those are few, and otherwise of the whole tensor.
 */
static lt_status add_widened(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
			     const lt_tensor *source)
{
	lt_tensor *named, *slots, *sums;

	if (!index)
		return failed();
	if (!are_few(view_numel(index->view), view_numel(x->view))) {
		sums = scatter(op, x, axis, index, source, true);
		return sums ? copy_view(op, x->view, sums->view) : failed();
	}
	named = gather(op, x, axis, index, true);
	slots = named ? renumbered(index, axis, x->view->shape.dims[axis]) : NULL;
	sums = scatter(op, scatter(op, named, axis, slots, named, false), axis, slots, source,
		       true);
	return scatter_in_place(op, x, axis, index, gather(op, sums, axis, slots, false), false);
}

bool scatters_in_place(const lt_tensor *x, const lt_tensor *source)
{
	return !tape_follows((const lt_tensor *[]){ x, source }, 2);
}

static lt_status scatter_into(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
			      const lt_tensor *source, bool accumulate, bool is_new)
{
	struct view target;
	lt_status status;
	lt_scope scope;

	if (!x || !index)
		return failed();
	target = reach_of(x->view, axis, &index->view->shape);
	scope = op_scope_open(op);
	index = as_operand(op, index, index->view->dtype, device_of(x));
	/* An empty target means that no command runs, so the indices are checked here. */
	if (!target.shape.dims[axis])
		status = index && checked_index(op, index, axis, 0) ? LT_OK : failed();
	else if (scatter_dtype(target.dtype, accumulate) != target.dtype)
		status = add_widened(op, x, axis, index, source);
	else
		status = submit_scatter(op, &target, axis, index,
					fit_source(op, source, target.dtype, index, device_of(x)),
					accumulate, is_new);
	lt_scope_close(scope);
	return status;
}

lt_status scatter_in_place(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
			   const lt_tensor *source, bool accumulate)
{
	return scatter_into(op, x, axis, index, source, accumulate, false);
}

lt_tensor *scatter_sum(const char *op, const lt_shape *shape, int axis, const lt_tensor *index,
		       const lt_tensor *values)
{
	lt_dtype dtype = compute_dtype(values->view->dtype);
	const bool has_layout = values->view->shape.ndim == shape->ndim;
	int order[LT_MAX_RANK];
	lt_tensor *result;

	view_axis_order(values->view, order);
	result = zero_filled(op,
			     new_result(device_of(index), shape, dtype, has_layout ? order : NULL));
	return unless_failed(result, scatter_into(op, result, axis, index, values, true, true));
}

/* The inputs of a scatter. */
enum { SOURCE, TARGET };

static void scatter_add_backward(struct node *node, const lt_tensor *grad)
{
	if (wants_gradient(node, SOURCE))
		node->inputs[SOURCE].grad = gather("backward", grad, *(int *)node->arguments,
						   saved_tensor(node, 0), true);
	node->inputs[TARGET].grad = (lt_tensor *)grad;
}

/* Of several elements that went to one place, only the last had any effect. */
static lt_tensor *last_writers_gradient(const lt_tensor *grad, int axis, const lt_tensor *index)
{
	const char *op = "backward";
	lt_tensor *positions =
		spread_index(op, iota(op, device_of(grad), index->view->shape.dims[axis], 1),
			     &index->view->shape, axis);
	lt_tensor *last = new_result(device_of(grad), &grad->view->shape, LT_I64, NULL);

	if (scatter_in_place(op, last, axis, index, positions, false))
		return NULL;
	return lt_where(lt_eq(gather(op, last, axis, index, true), positions),
			gather(op, grad, axis, index, true), lt_int(0));
}

static void scatter_backward(struct node *node, const lt_tensor *grad)
{
	const lt_tensor *index = saved_tensor(node, 0);
	int axis = *(int *)node->arguments;

	if (wants_gradient(node, SOURCE))
		node->inputs[SOURCE].grad = last_writers_gradient(grad, axis, index);
	if (wants_gradient(node, TARGET))
		node->inputs[TARGET].grad =
			scatter("backward", grad, axis, index, lt_int(0), false);
}

static const struct gradient_rule scatter_rule = { scatter_backward },
				  scatter_add_rule = { scatter_add_backward };

lt_tensor *scatter(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
		   const lt_tensor *source, bool accumulate)
{
	struct device *device;
	lt_tensor *result;
	lt_dtype dtype;
	lt_scope scope;

	if (!x || !index || !source)
		return NULL;
	dtype = x->view->dtype;
	device = common_device(op, (const lt_tensor *[]){ x, index, source }, 3);
	scope = op_scope_open(op);
	index = as_operand(op, index, index->view->dtype, device);
	source = fit_source(op, source, dtype, index, device);
	if (!source)
		return lt_scope_return(scope, NULL);
	result = copy_into(op, new_result_like(device, x->view, scatter_dtype(dtype, accumulate)),
			   x->view);
	result = unless_failed(result,
			       scatter_into(op, result, axis, index, source, accumulate, true));
	result = RECORD(result, op, accumulate ? &scatter_add_rule : &scatter_rule,
			INPUTS(source, x), SAVE({ index, accumulate ? FOR_INPUT(SOURCE) : 0 }),
			ARGUMENTS(&axis));
	return lt_scope_return(scope, lt_cast(result, dtype));
}

static lt_status check_operands(const char *op, const lt_tensor *x, int *axis,
				const lt_tensor *index, const lt_tensor *source)
{
	const lt_shape *from, *by;
	bool fits;

	if (INVALID_ARG(op, x) || INVALID_ARG(op, index) || INVALID_ARG(op, source) ||
	    resolve_axis(op, x->view->shape.ndim, axis) ||
	    check_index(op, x->view, *axis, index->view) ||
	    !common_device(op, (const lt_tensor *[]){ x, index, source }, 3))
		return failed();
	from = &source->view->shape;
	by = &index->view->shape;
	fits = !from->ndim || from->ndim == by->ndim;
	for (int i = 0; fits && i < from->ndim; i++)
		fits = by->dims[i] <= from->dims[i];
	if (!fits)
		return fail(LT_ERR_SHAPE, op, "`source` %s does not cover `index` %s",
			    SHAPE_TEXT(from), SHAPE_TEXT(by));
	return LT_OK;
}

static lt_tensor *scatter_new(const char *op, const lt_tensor *x, int axis, const lt_tensor *index,
			      const lt_tensor *source, bool accumulate)
{
	if (check_operands(op, x, &axis, index, source))
		return NULL;
	return scatter(op, x, axis, index, source, accumulate);
}

static lt_status scatter_over(const char *op, lt_tensor *x, int axis, const lt_tensor *index,
			      const lt_tensor *source, bool accumulate)
{
	lt_tensor *result;
	lt_status status;

	TRY(check_operands(op, x, &axis, index, source));
	TRY(check_writable(op, x->view));
	if (scatters_in_place(x, source))
		return scatter_in_place(op, x, axis, index, source, accumulate);
	result = scatter(op, x, axis, index, source, accumulate);
	status = result ? overwrite(op, x, result) : failed();
	lt_release(result);
	return status;
}

lt_tensor *lt_scatter(const lt_tensor *x, int axis, const lt_tensor *index, const lt_tensor *source)
{
	return scatter_new("scatter", x, axis, index, source, false);
}

lt_tensor *lt_scatter_add(const lt_tensor *x, int axis, const lt_tensor *index,
			  const lt_tensor *source)
{
	return scatter_new("scatter_add", x, axis, index, source, true);
}

lt_status lt_scatter_(lt_tensor *x, int axis, const lt_tensor *index, const lt_tensor *source)
{
	return scatter_over("scatter_", x, axis, index, source, false);
}

lt_status lt_scatter_add_(lt_tensor *x, int axis, const lt_tensor *index, const lt_tensor *source)
{
	return scatter_over("scatter_add_", x, axis, index, source, true);
}
