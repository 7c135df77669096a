/* SPDX-License-Identifier: MIT */
/* Resizing: this file finds where each new position lies, and lt_resample() interpolates there. */
#include <math.h>

#include "onnx/operators/call.h"

/* One axis that is resized. */
struct resizing {
	int64_t from, to;
	double scale, start, end; /* the last two are the region of interest, from 0 to 1 */
	bool is_by_size;	  /* the scale is to / from, which no float may hold exactly */
};

/* Runtimes divide by a given scale in f32, and the nearest pixel can depend on that rounding. */
static double unscaled(const struct resizing *axis, double x)
{
	return axis->is_by_size ? x * (double)axis->from / (double)axis->to :
				  (float)(x / axis->scale);
}

static double source_of(const struct resizing *axis, const char *mode, double x)
{
	double last = (double)axis->from - 1, steps = (double)axis->to - 1;

	if (same_text(mode, "asymmetric"))
		return unscaled(axis, x);
	if (same_text(mode, "align_corners"))
		return steps ? x * last / steps : 0;
	if (same_text(mode, "tf_crop_and_resize"))
		return (axis->start + (axis->end - axis->start) * (steps ? x / steps : 0.5)) * last;
	if (same_text(mode, "tf_half_pixel_for_nn"))
		return unscaled(axis, x + 0.5);
	if (same_text(mode, "pytorch_half_pixel") && !steps)
		return 0;
	x = unscaled(axis, x + 0.5) - 0.5;
	if (same_text(mode, "half_pixel_symmetric"))
		x += ((double)axis->from - (double)axis->to / axis->scale) / 2;
	return x;
}

static double nearest_to(const struct node *node, const struct resizing *axis, double x)
{
	const char *mode = text_attribute(node, "nearest_mode", "round_prefer_floor");

	if (node->opset < 11)
		return axis->scale < 1 ? ceil(x) : floor(x);
	if (same_text(mode, "floor") || same_text(mode, "ceil"))
		return *mode == 'f' ? floor(x) : ceil(x);
	return same_text(mode, "round_prefer_ceil") ? floor(x + 0.5) : ceil(x - 0.5);
}

static const char *coordinate_mode(const struct node *node)
{
	return text_attribute(node, "coordinate_transformation_mode",
			      node->opset < 11 ? "asymmetric" : "half_pixel");
}

static lt_tensor *interpolate(const struct node *node, const lt_tensor *x, int number,
			      const struct resizing *axis, const lt_tensor *positions)
{
	const char *mode = text_attribute(node, "mode", "nearest");
	bool is_widened = integer_attribute(node, "antialias", 0) && axis->to && axis->scale < 1;

	if (same_text(mode, "nearest"))
		return lt_take(x, number, upload(positions));
	return lt_resample(
		x, number, upload(positions),
		LT_RESAMPLE(.cubic = same_text(mode, "cubic"),
			    .exclude_outside = integer_attribute(node, "exclude_outside", 0),
			    .has_slope = true,
			    .slope = real_attribute(node, "cubic_coeff_a", -0.75),
			    .width = is_widened ? 1 / axis->scale : 1));
}

/* `is_outside` gathers where a cropped position lies beyond the input on any axis. */
static lt_tensor *resize_axis(const struct node *node, const lt_tensor *x, int number,
			      const struct resizing *axis, lt_tensor **is_outside)
{
	bool is_nearest = same_text(text_attribute(node, "mode", "nearest"), "nearest"), *outside;
	lt_dtype dtype = is_nearest ? LT_I64 : lt_dtype_of(x) == LT_F64 ? LT_F64 : LT_F32;
	const char *coordinates = coordinate_mode(node);
	double last = (double)axis->from - 1;
	lt_tensor *marks, *positions;
	void *sources;

	marks = x ? host_tensor(LT_SHAPE(axis->to), LT_BOOL, &outside) : NULL;
	positions = marks ? host_tensor(LT_SHAPE(axis->to), dtype, &sources) : NULL;
	if (!positions)
		return NULL;
	for (int64_t i = 0; i < axis->to; i++) {
		double source = source_of(axis, coordinates, (double)i);

		outside[i] = source < 0 || source > last;
		if (is_nearest)
			((int64_t *)sources)[i] = (int64_t)fmax(
				fmin(nearest_to(node, axis, source), fmin(last, 0x1p62)), 0);
		else if (dtype == LT_F64)
			((double *)sources)[i] = source;
		else
			((float *)sources)[i] = (float)source;
	}
	if (same_text(coordinates, "tf_crop_and_resize"))
		*is_outside = plus(along(upload(marks), number, lt_ndim(x)), *is_outside);
	return interpolate(node, x, number, axis, positions);
}

static lt_status apply_sizes(const struct call *call, struct reals sizes, struct resizing *axes)
{
	const char *policy = text_attribute(call->node, "keep_aspect_ratio_policy", "stretch");
	double common = NAN;

	for (int64_t i = 0; i < sizes.count; i++) {
		axes[i].scale = sizes.at[i] / (double)axes[i].from;
		common = (same_text(policy, "not_larger") ? fmin : fmax)(common, axes[i].scale);
	}
	for (int64_t i = 0; i < sizes.count; i++) {
		double to = sizes.at[i];

		axes[i].is_by_size = same_text(policy, "stretch");
		if (!axes[i].is_by_size) {
			axes[i].scale = common;
			to = round(common * (double)axes[i].from);
		}
		if (!(to >= 0 && to <= MAX_EXTENT))
			return fail(LT_ERR_SHAPE, "a size is %g", to);
		axes[i].to = (int64_t)to;
	}
	return LT_OK;
}

static lt_status apply_scales(struct reals scales, struct resizing *axes)
{
	for (int64_t i = 0; i < scales.count; i++) {
		double to = (float)((double)axes[i].from * scales.at[i]);

		if (!(scales.at[i] > 0 && to <= MAX_EXTENT))
			return fail(LT_ERR_SHAPE, "a scale is %g", scales.at[i]);
		axes[i].scale = scales.at[i];
		axes[i].to = (int64_t)to;
	}
	return LT_OK;
}

static lt_status read_resizing(const struct call *call, lt_axes *numbers, struct resizing *axes)
{
	const struct attribute *given = find_attribute(call->node, "scales");
	bool is_cropped = same_text(coordinate_mode(call->node), "tf_crop_and_resize");
	struct reals region = reals_of(is_cropped ? call->in[1] : LT_NONE),
		     sizes = reals_of(call->in[3]);
	struct reals scales = given ? (struct reals){ given->reals, (int64_t)given->count } :
				      reals_of(call->in[call->node->opset < 11 ? 1 : 2]);
	int rank = lt_ndim(call->in[0]);

	if (!region.at || !scales.at || !sizes.at ||
	    to_axes(integers_attribute(call->node, "axes"), rank, numbers))
		return failed();
	*numbers = numbers->count ? *numbers : axes_between(0, rank);
	if ((sizes.count ?: scales.count) != numbers->count ||
	    (region.count && region.count != 2 * numbers->count))
		return fail(LT_ERR_SHAPE, "its scales, sizes or region do not fit %d axes",
			    numbers->count);
	for (int i = 0; i < numbers->count; i++)
		axes[i] = (struct resizing){ lt_dim(call->in[0], numbers->axes[i]),
					     .start = region.count ? region.at[i] : 0,
					     .end = region.count ? region.at[numbers->count + i] :
								   1 };
	return sizes.count ? apply_sizes(call, sizes, axes) : apply_scales(scales, axes);
}

static lt_tensor *resize(struct call *call)
{
	bool is_nearest = same_text(text_attribute(call->node, "mode", "nearest"), "nearest");
	bool is_rounded = !is_nearest && !is_float(lt_dtype_of(call->in[0]));
	lt_tensor *x = is_nearest ? call->in[0] : widened(call->in[0]), *is_outside = LT_NONE;
	struct resizing axes[LT_MAX_RANK] = { 0 };
	lt_axes numbers;

	if (read_resizing(call, &numbers, axes))
		return NULL;
	for (int i = numbers.count; i--;) {
		const struct resizing *axis = &axes[i];

		if (axis->to != axis->from || (axis->to && axis->scale != 1) || axis->start != 0 ||
		    axis->end != 1)
			x = resize_axis(call->node, x, numbers.axes[i], axis, &is_outside);
	}
	if (is_outside != LT_NONE)
		x = lt_where(is_outside,
			     lt_float(real_attribute(call->node, "extrapolation_value", 0)), x);
	return cast_like(is_rounded ? lt_round(x) : x, call->in[0]);
}

const struct operator_row resize_operators[] = {
	{ "Resize", 10, resize, "Tvvv",
	  "antialias:i axes:I "
	  "coordinate_transformation_mode:s=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
	  "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize cubic_coeff_a:f "
	  "exclude_outside:i extrapolation_value:f "
	  "keep_aspect_ratio_policy:s=stretch|not_larger|not_smaller mode:s=nearest|linear|cubic "
	  "nearest_mode:s=round_prefer_floor|round_prefer_ceil|floor|ceil" },
	{ "Upsample", 7, resize, "Tv", "mode:s=nearest|linear|bilinear scales:F" },
	{ NULL },
};
