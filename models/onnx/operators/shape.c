/* SPDX-License-Identifier: MIT */
/* Operators that describe, view, cut, join and pad tensors. */
#include "onnx/operators/call.h"

static lt_tensor *identity(struct call *call)
{
	return call->in[0];
}

static int64_t clamped_position(int64_t position, int rank)
{
	return position < 0 ? max64(position + rank, 0) : min64(position, rank);
}

static lt_tensor *shape_of(struct call *call)
{
	lt_shape shape = lt_shape_of(call->in[0]);
	int64_t start = clamped_position(integer_attribute(call->node, "start", 0), shape.ndim);
	int64_t end = clamped_position(integer_attribute(call->node, "end", INT64_MAX), shape.ndim);

	return lt_from_data(shape.dims + start, LT_SHAPE(max64(end - start, 0)), LT_I64, NULL);
}

static lt_tensor *size_of(struct call *call)
{
	return lt_numel_tensor(call->in[0]);
}

static double product_of_positive_extents(lt_shape shape)
{
	double product = 1;

	for (int i = 0; i < shape.ndim; i++)
		product *= (double)max64(shape.dims[i], 1);
	return product;
}

static lt_tensor *reshape(struct call *call)
{
	lt_shape from = lt_shape_of(call->in[0]), to;
	bool allows_zero = integer_attribute(call->node, "allowzero", 0), is_empty = false;

	if (to_shape(integers_of(call->in[1]), &to))
		return NULL;
	for (int i = 0; i < to.ndim; i++) {
		if (!to.dims[i] && !allows_zero && i >= from.ndim)
			return fail_null(LT_ERR_SHAPE, "the input %s has no extent %d to copy",
					 describe(from).text, i);
		to.dims[i] = to.dims[i] || allows_zero ? to.dims[i] : from.dims[i];
		is_empty |= !to.dims[i];
	}
	/* Beside an empty batch any extent would fit, so -1 is what it would be with one row. */
	for (int i = 0; is_empty && i < to.ndim; i++)
		if (to.dims[i] == -1)
			to.dims[i] = (int64_t)(product_of_positive_extents(from) /
					       product_of_positive_extents(to));
	return lt_reshape(call->in[0], to);
}

static lt_tensor *flatten(struct call *call)
{
	lt_shape shape = lt_shape_of(call->in[0]);
	int axis = shape.ndim;

	if (integer_attribute(call->node, "axis", 1) != axis && axis_attribute(call, 1, &axis))
		return NULL;
	return lt_reshape(call->in[0], LT_SHAPE(extent_between(shape, 0, axis),
						extent_between(shape, axis, shape.ndim)));
}

static lt_tensor *squeeze(struct call *call)
{
	lt_axes axes;

	if (to_axes(integers_from(call, "axes", 1), lt_ndim(call->in[0]), &axes))
		return NULL;
	return lt_squeeze(call->in[0], axes.count || has(call, 1) ? axes : LT_ALL_AXES);
}

static lt_tensor *unsqueeze(struct call *call)
{
	struct integers list = integers_from(call, "axes", 1);
	lt_axes axes;

	if (to_axes(list, lt_ndim(call->in[0]) + (int)min64(list.count, LT_MAX_RANK), &axes))
		return NULL;
	return lt_unsqueeze(call->in[0], axes);
}

static lt_tensor *transpose(struct call *call)
{
	int rank = lt_ndim(call->in[0]);
	lt_axes order;

	if (to_axes(integers_attribute(call->node, "perm"), rank, &order))
		return NULL;
	if (!order.count)
		for (; order.count < rank; order.count++)
			order.axes[order.count] = rank - 1 - order.count;
	return lt_permute(call->in[0], order);
}

static lt_tensor *expand(struct call *call)
{
	lt_shape asked, shape;

	if (to_shape(integers_of(call->in[1]), &asked) ||
	    lt_shape_broadcast(lt_shape_of(call->in[0]), asked, &shape))
		return NULL;
	return lt_expand(call->in[0], shape);
}

static lt_tensor *concat(struct call *call)
{
	int axis;

	return axis_attribute(call, 0, &axis) ? NULL :
						lt_cat(call->in, call->node->input_count, axis);
}

static lt_tensor *split(struct call *call)
{
	struct integers sizes = integers_from(call, "split", 1);
	int64_t count = (int64_t)call->node->output_count, extent, part;
	int axis;

	if (!sizes.at || axis_attribute(call, 0, &axis))
		return NULL;
	if ((sizes.count ?: integer_attribute(call->node, "num_outputs", count)) != count)
		return fail_null(LT_ERR_SHAPE, "its %" PRId64 " outputs are not one for each part",
				 count);
	if (sizes.count)
		return lt_split(call->in[0], axis, sizes.at, call->out, count) ? NULL :
										 call->out[0];
	extent = lt_dim(call->in[0], axis);
	part = extent / count + (extent % count != 0);
	for (int64_t i = 0; i < count; i++)
		call->out[i] = lt_slice(call->in[0], axis, i * part, (i + 1) * part, 1);
	return call->out[0];
}

/* Reads a list of axes, which if it is empty stands for the first `count`. */
static lt_status axes_or_first(struct integers list, int64_t count, int rank, lt_axes *axes)
{
	TRY(to_axes(list, rank, axes));
	if (!axes->count && count <= rank)
		*axes = axes_between(0, (int)count);
	if (axes->count != count)
		return fail(LT_ERR_SHAPE, "it has %" PRId64 " numbers for %d axes", count,
			    axes->count ?: rank);
	return LT_OK;
}

static lt_tensor *slice(struct call *call)
{
	struct integers starts = integers_from(call, "starts", 1), steps = integers_of(call->in[4]);
	struct integers ends = integers_from(call, "ends", 2);
	lt_shape shape = lt_shape_of(call->in[0]);
	int64_t firsts[LT_MAX_RANK];
	lt_axes axes;

	if (!starts.at || !ends.at || !steps.at ||
	    axes_or_first(integers_from(call, "axes", 3), starts.count, shape.ndim, &axes))
		return NULL;
	if (ends.count != starts.count || (steps.count && steps.count != starts.count))
		return fail_null(LT_ERR_SHAPE, "its starts, ends and steps differ in number");
	/* Unlike Python's, a backward slice from before the start still has the first element. */
	for (int i = 0; i < axes.count; i++)
		firsts[i] = max64(starts.at[i], -shape.dims[axes.axes[i]]);
	return lt_slice_axes(call->in[0], axes, firsts, ends.at, steps.count ? steps.at : NULL);
}

static lt_tensor *tile(struct call *call)
{
	lt_shape times;

	return to_shape(integers_of(call->in[1]), &times) ? NULL : lt_tile(call->in[0], times);
}

/* Cutting may reach into the padding at the axis's other end, so the padding comes first. */
static lt_tensor *pad_and_cut(const lt_tensor *x, lt_axes axes, const int64_t *pads,
			      const lt_tensor *value)
{
	int64_t added[2 * LT_MAX_RANK], cut[2 * LT_MAX_RANK];
	bool adds = false, cuts = false;

	for (int i = 0; i < 2 * axes.count; i++) {
		added[i] = max64(pads[i], 0);
		cut[i] = min64(pads[i], 0);
		adds |= added[i];
		cuts |= cut[i];
	}
	if (adds || !value)
		x = lt_pad(x, axes, added, added + axes.count, LT_PAD_CONSTANT, value);
	return cuts ? lt_pad(x, axes, cut, cut + axes.count, LT_PAD_CONSTANT, LT_NONE) :
		      (lt_tensor *)x;
}

static lt_tensor *pad(struct call *call)
{
	const char *name = text_attribute(call->node, "mode", "constant");
	lt_pad_mode mode = same_text(name, "reflect") ? LT_PAD_REFLECT :
			   same_text(name, "edge")    ? LT_PAD_REPLICATE :
			   same_text(name, "wrap")    ? LT_PAD_CIRCULAR :
							LT_PAD_CONSTANT;
	struct integers pads = integers_from(call, "pads", 1);
	const lt_tensor *value = LT_NONE;
	lt_axes axes;

	if (!pads.at || axes_or_first(integers_of(call->in[3]),
				      has(call, 3) ? pads.count / 2 : lt_ndim(call->in[0]),
				      lt_ndim(call->in[0]), &axes))
		return NULL;
	if (pads.count != 2 * axes.count)
		return fail_null(LT_ERR_SHAPE, "it has %" PRId64 " pads for %d axes", pads.count,
				 axes.count);
	if (mode != LT_PAD_CONSTANT)
		return lt_pad(call->in[0], axes, pads.at, pads.at + axes.count, mode, LT_NONE);
	if (has_elements(call, 2))
		value = lt_reshape(call->in[2], LT_SHAPE_0D);
	else if (find_attribute(call->node, "value"))
		value = lt_float(real_attribute(call->node, "value", 0));
	return pad_and_cut(call->in[0], axes, pads.at, value);
}

static lt_tensor *center_crop_pad(struct call *call)
{
	lt_shape from = lt_shape_of(call->in[0]), to;
	int64_t before[LT_MAX_RANK], after[LT_MAX_RANK];
	lt_axes axes;

	if (to_shape(integers_of(call->in[1]), &to) || lt_shape_validate(to) ||
	    axes_or_first(integers_attribute(call->node, "axes"), to.ndim, from.ndim, &axes))
		return NULL;
	for (int i = 0; i < axes.count; i++) {
		int64_t growth = to.dims[i] - from.dims[axes.axes[i]];

		before[i] = growth / 2;
		after[i] = growth - before[i];
	}
	return lt_pad(call->in[0], axes, before, after, LT_PAD_CONSTANT, LT_NONE);
}

static lt_status read_blocks(const struct call *call, int64_t *block, bool *is_depth_first)
{
	*block = integer_attribute(call->node, "blocksize", 0);
	*is_depth_first = same_text(text_attribute(call->node, "mode", "DCR"), "DCR");
	TRY(check_rank_of(call->in[0], "the input", 4, 4));
	return check_extent("blocksize", *block, 1);
}

static lt_tensor *depth_to_space(struct call *call)
{
	lt_shape x = lt_shape_of(call->in[0]);
	int64_t block, channels;
	bool is_depth_first;
	lt_tensor *y;

	if (read_blocks(call, &block, &is_depth_first))
		return NULL;
	channels = x.dims[1] / (block * block);
	y = lt_reshape(call->in[0],
		       is_depth_first ?
			       LT_SHAPE(x.dims[0], block, block, channels, x.dims[2], x.dims[3]) :
			       LT_SHAPE(x.dims[0], channels, block, block, x.dims[2], x.dims[3]));
	y = lt_permute(y, is_depth_first ? LT_AXES(0, 3, 4, 1, 5, 2) : LT_AXES(0, 1, 4, 2, 5, 3));
	return y ? lt_reshape(y,
			      LT_SHAPE(x.dims[0], channels, x.dims[2] * block, x.dims[3] * block)) :
		   NULL;
}

static lt_tensor *space_to_depth(struct call *call)
{
	lt_shape x = lt_shape_of(call->in[0]);
	int64_t block, height, width;
	bool is_depth_first;
	lt_tensor *y;

	if (read_blocks(call, &block, &is_depth_first))
		return NULL;
	height = x.dims[2] / block;
	width = x.dims[3] / block;
	y = lt_reshape(call->in[0], LT_SHAPE(x.dims[0], x.dims[1], height, block, width, block));
	y = lt_permute(y, is_depth_first ? LT_AXES(0, 3, 5, 1, 2, 4) : LT_AXES(0, 1, 3, 5, 2, 4));
	return y ? lt_reshape(y, LT_SHAPE(x.dims[0], x.dims[1] * block * block, height, width)) :
		   NULL;
}

static lt_tensor *triangle(struct call *call)
{
	int64_t diagonal = 0;

	if (read_integer(call, 1, &diagonal))
		return NULL;
	return (integer_attribute(call->node, "upper", 1) ? lt_triu : lt_tril)(call->in[0],
									       diagonal);
}

const struct operator_row shape_operators[] = {
	{ "CenterCropPad", 18, center_crop_pad, "TV", "axes:I" },
	{ "Concat", 4, concat, "T*", "axis:i!" },
	{ "DepthToSpace", 1, depth_to_space, "T", "blocksize:i! mode:s=DCR|CRD" },
	{ "Expand", 8, expand, "TV" },
	{ "Flatten", 1, flatten, "T", "axis:i" },
	{ "Identity", 1, identity, "T" },
	{ "Pad", 2, pad, "Tvtv", "mode:s=constant|reflect|edge|wrap pads:I value:f" },
	{ "Reshape", 5, reshape, "TV", "allowzero:i" },
	{ "Shape", 1, shape_of, "S", "start:i end:i" },
	{ "Size", 1, size_of, "S" },
	{ "Slice", 1, slice, "Tvvvv", "starts:I ends:I axes:I" },
	{ "SpaceToDepth", 1, space_to_depth, "T", "blocksize:i! mode:s=DCR|CRD" },
	{ "Split", 2, split, "Tv", "axis:i split:I num_outputs:i", ANY_NUMBER },
	{ "Squeeze", 1, squeeze, "Tv", "axes:I" },
	{ "Tile", 6, tile, "TV" },
	{ "Transpose", 1, transpose, "T", "perm:I" },
	{ "Trilu", 14, triangle, "Tv", "upper:i" },
	{ "Unsqueeze", 1, unsqueeze, "Tv", "axes:I" },
	{ NULL },
};
