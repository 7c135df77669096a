/* SPDX-License-Identifier: MIT */
/* Turning the tensors among index entries into one index. */
#include <libtensor/arithmetic.h>

#include "lower/map.h"
#include "ops/data/convert.h"
#include "ops/data/range.h"
#include "ops/index/index.h"
#include "ops/index/subscript.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"

/* For each pick, the row-major positions that it selects within its axes. */
struct positions {
	const lt_tensor *tensors[LT_MAX_RANK];
	int64_t extents[LT_MAX_RANK];
	lt_shape shape; /* the shape to which the positions broadcast */
};

static lt_status find_positions(const struct subscript *subscript, struct positions *positions)
{
	const char *op = subscript->op;

	for (int i = 0; i < subscript->pick_count; i++) {
		const struct pick *pick = &subscript->picks[i];
		const lt_tensor *tensor =
			as_operand(op, pick->tensor, pick->tensor->view->dtype, subscript->device);

		if (is_mask(pick->tensor))
			tensor = true_positions(op, tensor);
		if (!tensor)
			return failed();
		positions->tensors[i] = tensor;
		positions->extents[i] = 1;
		for (int n = 0; n < pick->axis_count; n++)
			positions->extents[i] *= subscript->region.shape.dims[pick->axis + n];
		TRY(broadcast_shapes(op, &positions->shape, &tensor->view->shape,
				     &positions->shape));
	}
	return LT_OK;
}

static lt_status result_shape(const struct subscript *subscript, const lt_shape *picked,
			      lt_shape *shape)
{
	const lt_shape *rest = &subscript->shape;

	TRY(check_rank(subscript->op, rest->ndim + picked->ndim));
	shape->ndim = rest->ndim + picked->ndim;
	for (int i = 0; i < rest->ndim; i++)
		shape->dims[i < subscript->picks_at ? i : i + picked->ndim] = rest->dims[i];
	for (int i = 0; i < picked->ndim; i++)
		shape->dims[subscript->picks_at + i] = picked->dims[i];
	return check_result_shape(subscript->op, shape);
}

/*
 * Orders the axes so that the picked ones are adjacent. `table` gets the shape in which those are
 * merged into one.
 */
static lt_status arrange(const struct subscript *subscript, struct lookup *lookup, lt_shape *table)
{
	const lt_shape *shape = &subscript->region.shape;
	axis_set picked = 0, groups[3];
	lt_shape rest, merged;

	for (int i = 0; i < subscript->pick_count; i++)
		picked |= ((1u << subscript->picks[i].axis_count) - 1) << subscript->picks[i].axis;
	lookup->axis = subscript->apart ? 0 : subscript->picks[0].axis;
	groups[0] = (1u << lookup->axis) - 1;
	groups[1] = picked;
	groups[2] = ~(groups[0] | picked);
	lookup->order.count = 0;
	lookup->permuted.ndim = shape->ndim;
	for (int group = 0; group < 3; group++) {
		for (int axis = 0; axis < shape->ndim; axis++) {
			if (groups[group] >> axis & 1) {
				lookup->permuted.dims[lookup->order.count] = shape->dims[axis];
				lookup->order.axes[lookup->order.count++] = axis;
			}
		}
	}
	rest = shape_without(shape, picked);
	merged = shape_without(shape, ~picked);
	TRY(check_rank(subscript->op, rest.ndim + 1));
	table->ndim = rest.ndim + 1;
	for (int i = 0; i < rest.ndim; i++)
		table->dims[i + (i >= lookup->axis)] = rest.dims[i];
	table->dims[lookup->axis] = shape_numel(&merged);
	return LT_OK;
}

static struct reg integer(struct map *map, int64_t value)
{
	return map_cast(map_u64(map, value), LT_I64);
}

/*
 * Returns `start` plus the sum of each pick's positions times its weight. Negative positions are
 * first counted from the end.
 */
static lt_tensor *weigh(const struct subscript *subscript, const struct positions *positions,
			const int64_t *weights, int64_t start)
{
	lt_tensor *sum = new_result(subscript->device, &positions->shape, LT_I64, NULL);

	for (int i = 0; sum && i < subscript->pick_count; i++) {
		struct reg position;
		struct map map;

		map_start(&map, subscript->op);
		position = map_load(&map, positions->tensors[i]->view, LT_I64);
		position = WHERE(LT(position, integer(&map, 0)),
				 ADD(position, integer(&map, positions->extents[i])), position);
		sum = map_into(sum,
			       ADD(MUL(position, integer(&map, weights[i])),
				   i ? map_load(&map, sum->view, LT_I64) : integer(&map, start)));
	}
	return sum;
}

static lt_tensor *row_major_index(const struct subscript *subscript,
				  const struct positions *positions)
{
	int64_t weights[LT_MAX_RANK] = { 0 }, weight = 1;

	if (subscript->pick_count == 1)
		return (lt_tensor *)positions->tensors[0];
	for (int i = subscript->pick_count - 1; i >= 0; weight *= positions->extents[i--])
		weights[i] = weight;
	return weigh(subscript, positions, weights, 0);
}

/*
 * Avoids a copy by making the table a flat view of all the memory that `part` spans. The index then
 * holds each picked element's offset.
 */
static void index_memory(const struct subscript *subscript, const struct positions *positions,
			 const struct view *part, const lt_shape *table, struct lookup *lookup)
{
	const char *op = subscript->op;
	int64_t weights[LT_MAX_RANK], low, high, size = dtypes[part->dtype].size;
	int merged = part->shape.ndim - table->ndim;
	lt_shape line = shape_with_rank(&LT_SHAPE_0D, table->ndim);
	lt_tensor *offsets;

	view_span(part, &low, &high);
	for (int i = 0; i < subscript->pick_count; i++)
		weights[i] = subscript->picks[i].axis_count ?
				     part->strides[subscript->picks[i].axis] :
				     0;
	line.dims[lookup->axis] = shape_numel(&positions->shape);
	offsets = reshape(op, weigh(subscript, positions, weights, -low / size), &line);
	line.dims[lookup->axis] = 1;
	for (int i = 0; i < table->ndim; i++) {
		int64_t stride;

		if (i == lookup->axis)
			continue;
		stride = part->strides[lookup->order.axes[i < lookup->axis ? i : i + merged]];
		line.dims[i] = table->dims[i];
		offsets = lt_add(
			offsets,
			reshape(op, iota(op, subscript->device, line.dims[i], stride), &line));
		line.dims[i] = 1;
	}
	lookup->axis = 0;
	lookup->index = flattened(op, offsets);
	lookup->table = tensor_new(&(struct view){ part->storage,
						   part->offset + low,
						   part->dtype,
						   LT_SHAPE((high - low) / size),
						   { 1 } });
}

static bool is_worth_sparing(const struct subscript *subscript, struct view part,
			     const lt_shape *table, const struct lookup *lookup)
{
	for (int i = 0; i < subscript->pick_count; i++)
		if (subscript->picks[i].axis_count > 1)
			return false;
	view_permute(&part, lookup->order.axes);
	return are_few(shape_numel(&lookup->shape), shape_numel(table)) &&
	       !view_reshape(&part, table);
}

/*
 * Checks the indices' ranges. A lone index is left to the gather or scatter, provided that the
 * command will run and will name the right axis in its error.
 */
static lt_status check_positions(const struct subscript *subscript, struct positions *positions,
				 const struct lookup *lookup)
{
	if (!shape_numel(&positions->shape) ||
	    (subscript->pick_count == 1 && lookup->axis == subscript->picks[0].axis &&
	     shape_numel(&lookup->shape)))
		return LT_OK;
	for (int i = 0; i < subscript->pick_count; i++) {
		if (is_mask(subscript->picks[i].tensor))
			continue;
		positions->tensors[i] =
			checked_index(subscript->op, positions->tensors[i],
				      subscript->picks[i].axis, positions->extents[i]);
		if (!positions->tensors[i])
			return failed();
	}
	return LT_OK;
}

lt_status plan_lookup(const struct subscript *subscript, const lt_tensor *x, bool sparing,
		      struct lookup *lookup)
{
	const char *op = subscript->op;
	struct positions positions = { 0 };
	lt_tensor *part;
	lt_shape table;

	TRY(find_positions(subscript, &positions));
	TRY(result_shape(subscript, &positions.shape, &lookup->shape));
	TRY(arrange(subscript, lookup, &table));
	TRY(check_positions(subscript, &positions, lookup));
	lookup->check = NULL;
	if (shape_numel(&positions.shape) && !shape_numel(&lookup->shape)) {
		lookup->check = weigh(subscript, &positions, (int64_t[LT_MAX_RANK]){ 0 }, 0);
		if (!lookup->check)
			return failed();
	}
	part = crop(op, x, &subscript->region);
	if (!part)
		return failed();
	if (sparing && is_worth_sparing(subscript, *part->view, &table, lookup)) {
		index_memory(subscript, &positions, part->view, &table, lookup);
	} else {
		lookup->table = reshape(op, permute(op, part, &lookup->order), &table);
		lookup->index = spread_index(op, row_major_index(subscript, &positions), &table,
					     lookup->axis);
	}
	return lookup->table && lookup->index ? LT_OK : failed();
}
