/* SPDX-License-Identifier: MIT */
/* Joining tensors: cat and stack. */
#include "ops/shape/join.h"

#include <libtensor/join.h>

#include "lower/copy.h"
#include "ops/elementwise/promotion.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"
#include "tape/record.h"

struct joining {
	const char *op;
	const lt_tensor *const *tensors;
	int count, axis;
	bool stacks;
};

/* Returns a view of tensor i that has the rank of the result. */
static struct view part_of(const struct joining *joining, int i)
{
	struct view part = *joining->tensors[i]->view;

	if (joining->stacks)
		view_insert_axis(&part, joining->axis);
	return part;
}

static lt_status infer(struct joining *joining, lt_shape *shape, lt_dtype *dtype)
{
	const char *op = joining->op;
	const lt_shape *first = &joining->tensors[0]->view->shape;
	axis_set varying;
	lt_shape fixed;

	TRY(check_rank(op, first->ndim + joining->stacks));
	TRY(common_dtype(op, joining->tensors, joining->count, dtype));
	varying = joining->stacks ? 0 : 1u << joining->axis;
	fixed = shape_without(first, varying);
	*shape = part_of(joining, 0).shape;
	shape->dims[joining->axis] = 0;
	for (int i = 0; i < joining->count; i++) {
		const struct view *view = joining->tensors[i]->view;
		lt_shape others = shape_without(&view->shape, varying);

		if (view->shape.ndim != first->ndim || !shape_equal(&others, &fixed))
			return fail(LT_ERR_SHAPE, op, "tensor 0 is %s, and tensor %d is %s",
				    SHAPE_TEXT(first), i, SHAPE_TEXT(&view->shape));
		shape->dims[joining->axis] += part_of(joining, i).shape.dims[joining->axis];
		TRY(check_result_shape(op, shape));
		TRY(check_weak_range(op, view, *dtype));
	}
	return LT_OK;
}

/*
 * Returns the order in memory of the longest part's axes, so that most is copied without a
 * transpose.
 */
static const int *order_of_parts(const struct joining *joining, int *order)
{
	struct view longest = part_of(joining, 0);

	for (int i = 1; !joining->stacks && i < joining->count; i++)
		if (joining->tensors[i]->view->shape.dims[joining->axis] >
		    longest.shape.dims[joining->axis])
			longest = part_of(joining, i);
	view_axis_order(&longest, order);
	return order;
}

static lt_status fill(const struct joining *joining, const struct view *whole)
{
	int64_t start = 0;

	for (int i = 0; i < joining->count; i++) {
		struct view part = part_of(joining, i), target = *whole;

		view_narrow(&target, joining->axis, start, part.shape.dims[joining->axis], 1);
		TRY(copy_view(joining->op, &target, &part));
		start += part.shape.dims[joining->axis];
	}
	return LT_OK;
}

/* Where the inputs lie in the result. */
struct join_layout {
	int axis;
	int64_t lengths[];
};

static void join_backward(struct node *node, const lt_tensor *grad)
{
	const struct join_layout *layout = node->arguments;
	int64_t start = 0;

	for (int i = 0; i < node->input_count; start += layout->lengths[i++])
		if (wants_gradient(node, i))
			node->inputs[i].grad = reshape("backward",
						       narrow("backward", grad, layout->axis, start,
							      layout->lengths[i], 1),
						       input_shape(node, i));
}

static const struct gradient_rule join_rule = { join_backward, .only_moves = true,
						.last_input_first = true };

static lt_tensor *record_join(const struct joining *joining, lt_tensor *result)
{
	struct join_layout *layout;

	result = RECORD(result, joining->op, &join_rule, { joining->tensors, joining->count },
			.arguments.size = sizeof(*layout) + joining->count * sizeof(int64_t));
	if (!result || !variable_of(result))
		return result;
	layout = variable_of(result)->node->arguments;
	layout->axis = joining->axis;
	for (int i = 0; i < joining->count; i++)
		layout->lengths[i] = part_of(joining, i).shape.dims[joining->axis];
	return result;
}

static lt_tensor *join(const char *op, const char *names, const lt_tensor *const *tensors,
		       size_t count, int axis, bool stacks)
{
	struct joining joining = { op, tensors, (int)count, axis, stacks };
	int order[LT_MAX_RANK];
	lt_tensor *result;
	lt_shape shape;
	lt_dtype dtype;

	if (!count)
		return fail_null_on("count", LT_ERR_ARGUMENT, op, "there are no tensors");
	if (CHECK_LENGTH(op, count) || INVALID_ARG(op, tensors))
		return NULL;
	for (size_t i = 0; i < count; i++)
		if (INVALID_ARG(op, tensors[i]))
			return NULL;
	if (resolve_axis(op, tensors[0]->view->shape.ndim + stacks, &joining.axis) ||
	    WITH_ARG_NAMES(names, infer(&joining, &shape, &dtype)))
		return NULL;
	result = new_result(common_device(op, tensors, joining.count), &shape, dtype,
			    order_of_parts(&joining, order));
	return result ? record_join(&joining, unless_failed(result, fill(&joining, result->view))) :
			NULL;
}

lt_tensor *cat(const char *op, const lt_tensor *const *tensors, size_t count, int axis)
{
	return join(op, error_arg_names, tensors, count, axis, false);
}

lt_tensor *lt_cat(lt_tensor *const *tensors, size_t count, int axis)
{
	return join("cat", "tensors", (const lt_tensor *const *)tensors, count, axis, false);
}

lt_tensor *lt_stack(lt_tensor *const *tensors, size_t count, int axis)
{
	return join("stack", "tensors", (const lt_tensor *const *)tensors, count, axis, true);
}
