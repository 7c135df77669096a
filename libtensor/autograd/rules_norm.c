/* SPDX-License-Identifier: MIT */
/* The gradient of the normalization layers, from their inputs alone. */
#include "ops/nn/norm.h"
#include "tape/node.h"

/* Starts a map with the gradient of the standardized values. */
static struct reg start_weighted(struct map *map, const struct node *node, const lt_tensor *grad)
{
	lt_dtype dtype = compute_dtype(node->dtype);

	map_start(map, "backward");
	return MUL(map_load(map, grad->view, dtype), map_load(map, node->saved[1]->view, dtype));
}

/* That gradient, less its parts along the standardized values and along their mean. */
static lt_tensor *input_gradient(const struct node *node, const struct standard *standard,
				 const lt_tensor *grad)
{
	lt_dtype dtype = compute_dtype(node->dtype);
	lt_tensor *along, *mean = LT_NONE;
	struct map map;
	struct reg g;

	g = start_weighted(&map, node, grad);
	along = mean_over(standard, MUL(g, standardized(&map, standard)));
	if (standard->centered)
		mean = mean_over(standard, start_weighted(&map, node, grad));
	if (!along || !mean)
		return NULL;
	g = start_weighted(&map, node, grad);
	if (standard->centered)
		g = SUB(g, map_load(&map, mean->view, dtype));
	g = SUB(g, MUL(standardized(&map, standard), map_load(&map, along->view, dtype)));
	return map_into(new_result_like(node->device, standard->x->view, dtype),
			MUL(g, map_load(&map, standard->scale->view, dtype)));
}

static lt_tensor *weight_gradient(const struct node *node, const struct standard *standard,
				  const lt_tensor *grad)
{
	const lt_shape *weight = &node->inputs[1]->shape;
	int added = node->shape.ndim - weight->ndim;
	axis_set repeated = 0;
	struct map map;
	struct reg g;

	for (int axis = 0; axis < node->shape.ndim; axis++)
		if (axis < added || weight->dims[axis - added] == 1)
			repeated |= 1u << axis;
	map_start(&map, "backward");
	g = map_load(&map, grad->view, compute_dtype(node->dtype));
	return map_fold(node->device, FOLD_SUM, MUL(g, standardized(&map, standard)), &node->shape,
			repeated);
}

lt_tensor *norm_gradient(const struct node *node, int input, const lt_tensor *grad)
{
	struct standard standard = { "backward", node->saved[0], node->arguments.norm.axes,
				     node->arguments.norm.centered, node->arguments.norm.epsilon };

	if (input == 2)
		return (lt_tensor *)grad;
	if (measure(&standard))
		return NULL;
	return (input ? weight_gradient : input_gradient)(node, &standard, grad);
}
