/* SPDX-License-Identifier: MIT */
/* Reading and writing through NumPy's index entries. */
#include <libtensor/convert.h>
#include <libtensor/index.h>
#include <libtensor/logic.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>

#include "ops/data/convert.h"
#include "ops/index/index.h"
#include "ops/index/subscript.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"
#include "stream/recorder.h"
#include "tape/record.h"

/*
 * If each element of a mask covers at least this many consecutive elements, it pays to visit only
 * the true ones.
 */
#define LONG_RUN 256

/* Returns true for x[mask], where the mask has the shape of all that the other entries leave. */
static bool is_masked_select(const struct subscript *subscript)
{
	const lt_tensor *mask = subscript->picks[0].tensor;

	return subscript->pick_count == 1 && is_mask(mask) && !subscript->shape.ndim &&
	       shape_equal(&mask->view->shape, &subscript->region.shape);
}

lt_tensor *lt_index(const lt_tensor *x, const lt_entry *entries, size_t count)
{
	const char *op = "index";
	struct subscript subscript;
	struct lookup lookup;
	lt_tensor *picked;
	lt_scope scope;

	if (read_subscript(op, x, entries, count, &subscript))
		return NULL;
	scope = op_scope_open(op);
	if (!subscript.pick_count)
		return lt_scope_return(
			scope, reshape(op, crop(op, x, &subscript.region), &subscript.shape));
	if (is_masked_select(&subscript))
		return lt_scope_return(scope, compress(op, crop(op, x, &subscript.region),
						       as_operand(op, subscript.picks[0].tensor,
								  LT_BOOL, subscript.device)));
	if (plan_lookup(&subscript, x, !tape_follows(&x, 1), &lookup))
		return lt_scope_return(scope, NULL);
	picked = gather(op, lookup.table, lookup.axis, lookup.index, true);
	if (lookup.check)
		picked = failing_with(picked, lookup.check);
	return lt_scope_return(scope, reshape(op, picked, &lookup.shape));
}

/*
 * Returns `value` converted to `dtype`, broadcast to `shape`, and reshaped to `as`. Extra leading
 * axes of extent 1 are dropped first. This function and those below leave their temporaries in the
 * scope.
 */
static lt_tensor *fit_value(const struct subscript *subscript, const lt_tensor *value,
			    lt_dtype dtype, const lt_shape *shape, const lt_shape *as)
{
	const char *op = subscript->op;
	lt_shape given = value->view->shape;

	while (given.ndim > shape->ndim && given.dims[0] == 1)
		given = shape_without(&given, 1);
	if (WITH_ARG_NAMES("value", check_broadcasts_to(op, &given, shape)))
		return NULL;
	value = reshape(op, as_operand(op, value, dtype, subscript->device), &given);
	return reshape(op, lt_expand(value, *shape), as);
}

/*
 * Returns true for the second half of Python's x[i] += v, which writes through a view and then
 * assigns that view back to itself.
 */
static bool is_written_back(const struct subscript *subscript, const lt_tensor *x,
			    const lt_tensor *value)
{
	struct view part = view_of_region(x->view, &subscript->region);

	return value->view->storage == part.storage && view_reshape(&part, &subscript->shape) &&
	       views_coincide(&part, value->view) && only_write_since(x, value);
}

static lt_status put_region(const struct subscript *subscript, lt_tensor *x, const lt_tensor *value,
			    bool accumulate)
{
	lt_tensor *target = x;

	if (!accumulate && tape_follows(&value, 1) && is_written_back(subscript, x, value))
		target = revalidated_twin(x);
	value = fit_value(subscript, value, x->view->dtype, &subscript->shape,
			  &subscript->region.shape);
	TRY(write_region(subscript->op, target, &subscript->region, value, accumulate));
	if (target != x)
		record_write(x, target);
	return LT_OK;
}

/*
 * Returns true if one value is written under one mask. That is a masked fill, and needs no list of
 * positions.
 */
static bool is_plain_fill(const struct subscript *subscript, const lt_tensor *x,
			  const lt_tensor *value)
{
	const struct pick *pick = &subscript->picks[0];
	axis_set later = ~0u << (pick->axis + pick->axis_count);

	return subscript->pick_count == 1 && is_mask(pick->tensor) &&
	       view_numel(pick->tensor->view) && view_numel(value->view) == 1 &&
	       (folded_count(&subscript->region.shape, later) < LONG_RUN ||
		!scatters_in_place(x, value) || thread_recorder);
}

static lt_status fill_under_mask(const struct subscript *subscript, lt_tensor *x,
				 const lt_tensor *value)
{
	const char *op = subscript->op;
	const struct pick *pick = &subscript->picks[0];
	lt_shape shape = subscript->region.shape;
	lt_tensor *mask, *part;

	for (int axis = 0; axis < shape.ndim; axis++)
		if (axis < pick->axis || axis >= pick->axis + pick->axis_count)
			shape.dims[axis] = 1;
	value = fit_value(subscript, value, x->view->dtype, &LT_SHAPE_0D, &LT_SHAPE_0D);
	mask = reshape(op, pick->tensor, &shape);
	part = crop(op, x, &subscript->region);
	if (scatters_in_place(x, value))
		return lt_masked_fill_(part, mask, value);
	return write_region(op, x, &subscript->region, lt_where(mask, value, part), false);
}

static lt_status put_picked(const struct subscript *subscript, lt_tensor *x, const lt_tensor *value,
			    bool accumulate)
{
	const char *op = subscript->op;
	bool in_place = scatters_in_place(x, value);
	struct lookup lookup;
	lt_tensor *table;
	lt_axes back;

	TRY(plan_lookup(subscript, x, in_place, &lookup));
	value = fit_value(subscript, value, x->view->dtype, &lookup.shape,
			  &lookup.index->view->shape);
	if (!value)
		return failed();
	if (in_place && lt_is_alias_of(lookup.table, x))
		return scatter_in_place(op, lookup.table, lookup.axis, lookup.index, value,
					accumulate);
	table = scatter(op, lookup.table, lookup.axis, lookup.index, value, accumulate);
	back = inverse_order(&lookup.order);
	return write_region(op, x, &subscript->region,
			    permute(op, reshape(op, table, &lookup.permuted), &back), false);
}

static bool has_mask(const struct subscript *subscript)
{
	for (int i = 0; i < subscript->pick_count; i++)
		if (is_mask(subscript->picks[i].tensor))
			return true;
	return false;
}

static lt_status put(const struct subscript *subscript, lt_tensor *x, const lt_tensor *value,
		     bool accumulate)
{
	const char *op = subscript->op;

	if (!subscript->pick_count)
		return put_region(subscript, x, value, accumulate);
	/* A fake mask has no known number of true elements, so a value of any shape is accepted. */
	if (has_mask(subscript) && is_fake(subscript->device))
		return write_region(
			op, x, &subscript->region,
			lt_expand(lt_sum(as_operand(op, value, x->view->dtype, subscript->device),
					 LT_ALL_AXES, false),
				  subscript->region.shape),
			true);
	if (!accumulate && is_plain_fill(subscript, x, value))
		return fill_under_mask(subscript, x, value);
	return put_picked(subscript, x, value, accumulate);
}

static lt_status read_put(const char *op, const lt_tensor *x, const lt_entry *entries, size_t count,
			  const lt_tensor *value, struct subscript *subscript)
{
	if (read_subscript(op, x, entries, count, subscript) || INVALID_ARG(op, value) ||
	    !common_device(op, (const lt_tensor *[]){ x, value }, 2))
		return failed();
	return LT_OK;
}

lt_tensor *lt_index_put(const lt_tensor *x, const lt_entry *entries, size_t count,
			const lt_tensor *value, bool accumulate)
{
	const char *op = "index_put";
	struct subscript subscript;
	lt_tensor *result;
	lt_scope scope;

	if (read_put(op, x, entries, count, value, &subscript))
		return NULL;
	scope = op_scope_open(op);
	result = lt_clone(as_operand(op, x, x->view->dtype, subscript.device));
	return lt_scope_return(
		scope, !result || put(&subscript, result, value, accumulate) ? NULL : result);
}

lt_status lt_index_put_(lt_tensor *x, const lt_entry *entries, size_t count, const lt_tensor *value,
			bool accumulate)
{
	const char *op = "index_put_";
	struct subscript subscript;
	lt_status status;
	lt_scope scope;

	TRY(read_put(op, x, entries, count, value, &subscript));
	TRY(check_writable(op, x->view));
	scope = op_scope_open(op);
	status = put(&subscript, x, value, accumulate);
	lt_scope_close(scope);
	return status;
}
