/* SPDX-License-Identifier: MIT */
/* The gradients of ops that pick elements, or put them in place. */
#include <libtensor/tensor.h>

#include "autograd/rules.h"
#include "lower/map.h"
#include "ops/data/range.h"
#include "ops/index/index.h"
#include "ops/shape/slice.h"
#include "ops/shape/view.h"

static const char op[] = "backward";

/* The inputs of an op that puts a part into a whole; a scatter's index comes third. */
enum { PART, WHOLE, INDEX };

lt_tensor *slice_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	lt_tensor *whole =
		new_result(node->device, &node->inputs[0]->shape, grad->view->dtype, NULL);

	if (!shape_equal(&node->inputs[0]->shape, &node->shape))
		whole = zero_filled(op, whole);
	return write_region(op, whole, &node->arguments.region, grad, false) ? NULL : whole;
}

lt_status add_slice_gradient(const struct node *node, const lt_tensor *grad, const lt_tensor *sum)
{
	return write_region(op, (lt_tensor *)sum, &node->arguments.region, grad, true);
}

lt_tensor *join_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	if (input == WHOLE)
		return (lt_tensor *)grad;
	return reshape(op, crop(op, grad, &node->arguments.region), &node->inputs[PART]->shape);
}

/* The part takes a copy, so that a run of writes can clear their regions of one gradient. */
lt_tensor *put_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const struct region *region = &node->arguments.region;
	lt_tensor *part, *rest;

	if (input == PART) {
		part = crop(op, grad, region);
		rest = lt_clone(part);
		lt_release(part);
		return rest;
	}
	rest = is_private(grad) ? (lt_tensor *)grad : lt_clone(grad);
	return write_region(op, rest, region, lt_expand(lt_int(0), region->shape), false) ? NULL :
											    rest;
}

lt_tensor *scatter_add_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	if (input == WHOLE)
		return (lt_tensor *)grad;
	return gather(op, grad, node->arguments.axis, node->saved[INDEX], true);
}

/* Of several elements for one place, only the last had any effect. */
lt_tensor *scatter_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	const lt_tensor *index = node->saved[INDEX];
	int axis = node->arguments.axis;
	lt_tensor *turns, *winners;

	if (input == WHOLE)
		return scatter(op, grad, axis, index, lt_int(0), false);
	turns = spread_index(op, iota(op, node->device, index->view->shape.dims[axis], 1),
			     &index->view->shape, axis);
	winners = new_result(node->device, &node->shape, LT_I64, NULL);
	if (scatter_in_place(op, winners, axis, index, turns, false))
		return NULL;
	return lt_where(lt_eq(gather(op, winners, axis, index, true), turns),
			gather(op, grad, axis, index, true), lt_int(0));
}
