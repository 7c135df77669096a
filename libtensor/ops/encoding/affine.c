/* SPDX-License-Identifier: MIT */
/* Encoding with a scale and a zero point that are tensors of their own. */
#include <float.h>
#include <inttypes.h>
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>
#include <stdio.h>

#include "lower/copy.h"
#include "lower/map.h"
#include "ops/encoding/parts.h"
#include "ops/shape/view.h"

static int lowest_value(const struct encoding *encoding)
{
	return -encoding->zero;
}

static int highest_value(const struct encoding *encoding)
{
	return (1 << code_bits(encoding)) - 1 - encoding->zero;
}

static lt_dtype value_dtype(const struct encoding *encoding)
{
	return encoding->is_signed ? LT_I8 : LT_U8;
}

lt_status check_none(const char *op, const lt_tensor *wrong, const char *complaint)
{
	bool is_wrong = false;

	if (!wrong)
		return failed();
	if (!is_fake(device_of(wrong)))
		TRY(lt_item(lt_any(wrong, LT_ALL_AXES, false), LT_BOOL, &is_wrong));
	return is_wrong ? fail(LT_ERR_ARGUMENT, op, "%s", complaint) : LT_OK;
}

/*
 * Finds the shape in which the parameters are kept. By channel that is [channels, 1, ...], or 0-d
 * if neither of them has an axis.
 */
static lt_status parameter_shape(const char *op, const lt_shape *values,
				 const lt_tensor *const *given, int axis, int64_t block,
				 lt_shape *shape)
{
	*shape = block ? with_row_length(values, ceil_div(row_length(values), block)) : LT_SHAPE_0D;
	for (int i = 0; i < 2; i++) {
		const lt_shape *own = given[i] == LT_NONE ? &LT_SHAPE_0D : &given[i]->view->shape;
		const char *name = i ? "zero_point" : "scale";

		if (!own->ndim || (block && shape_equal(own, shape)))
			continue;
		if (block)
			return fail(LT_ERR_SHAPE, op, "`%s` is %s, and the blocks are %s", name,
				    SHAPE_TEXT(own), SHAPE_TEXT(shape));
		TRY(resolve_axis(op, values->ndim, &axis));
		if (!shape_equal(own, &LT_SHAPE(values->dims[axis])))
			return fail(LT_ERR_SHAPE, op, "`%s` %s does not match axis %d of %s", name,
				    SHAPE_TEXT(own), axis, SHAPE_TEXT(values));
		shape->ndim = values->ndim - axis;
		for (int n = 0; n < shape->ndim; n++)
			shape->dims[n] = n ? 1 : values->dims[axis];
	}
	return LT_OK;
}

/* The last axis goes outermost, so that a kernel loads the scales of neighbouring rows at once. */
static lt_tensor *private_copy(const char *op, const lt_tensor *given, struct device *device,
			       const lt_shape *shape, lt_dtype dtype)
{
	int order[LT_MAX_RANK];
	struct view source;

	if (!given)
		return NULL;
	for (int i = 0; i < shape->ndim; i++)
		order[i] = (i ?: shape->ndim) - 1;
	source = *given->view;
	if (source.shape.ndim == 1)
		view_reshape(&source, shape);
	return copy_into(op, new_result(device, shape, dtype, order), &source);
}

lt_status affine_parameters(const char *op, const lt_tensor *x, const lt_shape *shape,
			    const lt_tensor *scale, const lt_tensor *zero_point, int axis,
			    struct quantization *parts)
{
	const struct encoding *encoding = &encodings[parts->encoding];
	int low = lowest_value(encoding), high = highest_value(encoding);
	char complaint[64];
	lt_tensor *wide;
	lt_shape kept;

	if (INVALID_ARG(op, scale) || INVALID_OPTIONAL(op, zero_point) ||
	    !common_device(op, (const lt_tensor *[]){ x, scale, zero_point }, 3) ||
	    parameter_shape(op, shape, (const lt_tensor *[]){ scale, zero_point }, axis,
			    parts->block, &kept))
		return failed();
	if (zero_point != LT_NONE && !is_integer(zero_point->view->dtype))
		return fail(LT_ERR_DTYPE, op, "`zero_point` is %s, not an integer",
			    dtypes[zero_point->view->dtype].name);
	parts->scale = private_copy(op, scale, device_of(x), &kept, LT_F32);
	wide = private_copy(op, zero_point == LT_NONE ? lt_int(0) : zero_point, device_of(x), &kept,
			    LT_F32);
	parts->zero_point = private_copy(op, wide, device_of(x), &kept, value_dtype(encoding));
	snprintf(complaint, sizeof(complaint), "`zero_point` is outside %d to %d", low, high);
	if (!parts->zero_point ||
	    check_none(op, lt_ne(wide, lt_clamp(wide, lt_int(low), lt_int(high))), complaint))
		return failed();
	return check_none(
		op,
		lt_logical_not(lt_mul(lt_gt(parts->scale, lt_int(0)), lt_isfinite(parts->scale))),
		"`scale` is not a positive, finite f32");
}

/* A block that is longer than the rows is one row, and must not be padded to its length. */
static int64_t real_block(const lt_tensor *x, int64_t block)
{
	return min64(block, max64(row_length(&x->view->shape), 1));
}

/* The range of each scale's elements is widened to include 0, so that zeros stay exact. */
lt_status choose_parameters(const char *op, const lt_tensor *x, const lt_encoding_options *options,
			    struct quantization *parts)
{
	const struct encoding *encoding = &encodings[parts->encoding];
	const lt_shape *shape = &x->view->shape;
	lt_tensor *low, *high, *scale, *top = lt_int(highest_value(encoding));
	const lt_tensor *grouped = x, *zero_point = LT_NONE;
	lt_axes axes = LT_ALL_AXES;
	int axis = options->axis;

	if (!shape_numel(shape))
		return affine_parameters(op, x, shape, lt_int(1), LT_NONE, axis, parts);
	if (parts->block) {
		grouped = in_blocks(op, x, real_block(x, parts->block));
		axes = LT_AXES(2);
	} else if (!options->by_tensor && shape->ndim > 1) {
		TRY(resolve_axis(op, shape->ndim, &axis));
		axes.count = 0;
		for (int i = 0; i < shape->ndim; i++)
			if (i != axis)
				axes.axes[axes.count++] = i;
	}
	low = lt_clamp_max(lt_cast(lt_min(grouped, axes, false), LT_F32), lt_int(0));
	high = lt_clamp_min(lt_cast(lt_max(grouped, axes, false), LT_F32), lt_int(0));
	if (parts->block) {
		lt_shape blocks = with_row_length(shape, ceil_div(row_length(shape), parts->block));

		low = reshape(op, low, &blocks);
		high = reshape(op, high, &blocks);
	}
	if (encoding->is_signed)
		scale = lt_maximum(lt_div(high, top), lt_div(low, lt_int(lowest_value(encoding))));
	else
		scale = lt_sub(lt_div(high, top), lt_div(low, top));
	scale = lt_where(scale, lt_clamp_min(scale, lt_float(FLT_MIN)), lt_int(1));
	TRY(check_none(op, lt_isinf(lt_mul(scale, lt_int(1 << code_bits(encoding)))),
		       "`x` has values so large that their codes could stand for an infinity"));
	if (!encoding->is_signed)
		zero_point = lt_cast(lt_round(lt_div(lt_neg(low), scale)), LT_U8);
	return zero_point ? affine_parameters(op, x, shape, scale, zero_point, axis, parts) :
			    failed();
}

static lt_tensor *rounded_steps(const char *op, const lt_tensor *x, const lt_tensor *scale,
				const lt_tensor *zero_point, const struct encoding *encoding)
{
	struct reg steps;
	struct map map;
	lt_dtype dtype;

	if (!x || !scale || !zero_point)
		return NULL;
	dtype = compute_dtype(x->view->dtype);
	map_start(&map, op);
	steps = ROUND(DIV(map_load(&map, x->view, dtype), map_load(&map, scale->view, dtype)));
	steps = WHERE(ISNAN(steps), map_real(&map, 0, dtype), steps);
	steps = CLAMP(ADD(steps, map_load(&map, zero_point->view, dtype)),
		      map_real(&map, lowest_value(encoding), dtype),
		      map_real(&map, highest_value(encoding), dtype));
	return map_into(new_result_like(device_of(x), x->view, value_dtype(encoding)), steps);
}

lt_tensor *affine_values(const char *op, const lt_tensor *x, const struct quantization *parts)
{
	const struct encoding *encoding = &encodings[parts->encoding];
	lt_shape shape = values_shape(encoding, &x->view->shape);
	lt_tensor *values;

	if (parts->block)
		values =
			from_blocks(op,
				    rounded_steps(op, in_blocks(op, x, real_block(x, parts->block)),
						  in_blocks(op, parts->scale, 1),
						  in_blocks(op, parts->zero_point, 1), encoding),
				    &x->view->shape);
	else
		values = rounded_steps(op, x, parts->scale, parts->zero_point, encoding);
	if (code_bits(encoding) == 8)
		return values;
	values = in_blocks(op, lt_bitwise_and(lt_cast(values, LT_U8), lt_int(15)), 2);
	return reshape(op,
		       lt_bitwise_or(lt_select(values, 2, 0),
				     lt_left_shift(lt_select(values, 2, 1), lt_int(4))),
		       &shape);
}
