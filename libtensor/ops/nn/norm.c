/* SPDX-License-Identifier: MIT */
/* Standardizing a tensor over some axes, with maps and folds. */
#include "ops/nn/norm.h"

#include "ops/data/convert.h"
#include "ops/reduce/statistics.h"
#include "ops/shape/view.h"

lt_tensor *mean_over(const struct standard *standard, struct reg value)
{
	return divided_sum(value, standard->x, standard->axes, (double)count_over(standard));
}

struct reg deviation(struct map *map, const struct standard *standard)
{
	lt_dtype dtype = working_dtype(standard);
	struct reg x = map_load(map, standard->x->view, dtype);

	return standard->centered ? SUB(x, map_load(map, standard->mean->view, dtype)) : x;
}

struct reg standardized(struct map *map, const struct standard *standard)
{
	return MUL(deviation(map, standard),
		   map_load(map, standard->scale->view, working_dtype(standard)));
}

lt_status find_scale(struct standard *standard)
{
	lt_dtype dtype = working_dtype(standard);
	const struct view *variance;
	struct map map;

	if (!standard->variance)
		return failed();
	variance = standard->variance->view;
	map_start(&map, standard->op);
	standard->scale = map_into(new_result_like(device_of(standard->x), variance, dtype),
				   RSQRT(ADD(map_load(&map, variance, dtype),
					     map_real(&map, standard->epsilon, dtype))));
	return standard->scale ? LT_OK : failed();
}

lt_status measure_standard(struct standard *standard)
{
	struct map map;

	if (standard->centered) {
		standard->mean = centre_of(standard->op, standard->x, standard->axes,
					   working_dtype(standard));
		if (!standard->mean)
			return failed();
	}
	map_start(&map, standard->op);
	standard->variance = mean_over(standard, SQUARE(deviation(&map, standard)));
	return find_scale(standard);
}

lt_tensor *apply_layer(const struct layer *layer)
{
	const lt_tensor *x = layer->standard.x;
	struct map map;
	struct reg y;

	map_start(&map, layer->standard.op);
	y = standardized(&map, &layer->standard);
	if (layer->weight != LT_NONE)
		y = MUL(y, map_load(&map, layer->weight->view, reg_dtype(y)));
	if (layer->bias != LT_NONE)
		y = ADD(y, map_load(&map, layer->bias->view, reg_dtype(y)));
	return map_into(new_result_like(device_of(x), x->view, x->view->dtype), y);
}

struct reg start_weighted(struct map *map, const lt_tensor *grad, const lt_tensor *weight)
{
	lt_dtype dtype = compute_dtype(grad->view->dtype);
	struct reg g;

	map_start(map, "backward");
	g = map_load(map, grad->view, dtype);
	return weight ? MUL(g, map_load(map, weight->view, dtype)) : g;
}

lt_status check_norm_operand(const char *op, const char *name, const lt_tensor *operand,
			     const lt_tensor *x, const lt_shape *shape, const char *source)
{
	if (operand == LT_NONE)
		return LT_OK;
	if (invalid_optional(op, name, operand) ||
	    !common_device(op, (const lt_tensor *[]){ x, operand }, 2))
		return failed();
	if (!is_float(operand->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`%s` is %s, not a float", name,
			    dtypes[operand->view->dtype].name);
	if (!shape_equal(&operand->view->shape, shape))
		return fail_on(source, LT_ERR_SHAPE, op, "`%s` is %s, not %s", name,
			       SHAPE_TEXT(&operand->view->shape), SHAPE_TEXT(shape));
	return LT_OK;
}

lt_status check_layer(const struct layer *layer, const lt_shape *shape, const char *source)
{
	const char *op = layer->standard.op;
	const lt_tensor *x = layer->standard.x;

	TRY(check_norm_operand(op, "x", x, x, &x->view->shape, "x"));
	TRY(check_norm_operand(op, "weight", layer->weight, x, shape, source));
	TRY(check_norm_operand(op, "bias", layer->bias, x, shape, source));
	if (!(layer->standard.epsilon >= 0))
		return fail(LT_ERR_ARGUMENT, op, "`epsilon` is %g, not at least 0",
			    layer->standard.epsilon);
	return LT_OK;
}

lt_status arrange_layer(struct layer *layer, const lt_shape *x_shape, const lt_shape *shape)
{
	const lt_tensor **operands[] = { &layer->standard.x, &layer->weight, &layer->bias };
	struct device *device = device_of(layer->standard.x);
	const char *op = layer->standard.op;

	for (int i = 0; i < 3; i++) {
		const lt_tensor *operand = *operands[i];

		if (operand == LT_NONE)
			continue;
		*operands[i] = reshape(op, as_operand(op, operand, operand->view->dtype, device),
				       i ? shape : x_shape);
		if (!*operands[i])
			return failed();
	}
	return LT_OK;
}
