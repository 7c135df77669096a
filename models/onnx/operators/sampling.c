/* SPDX-License-Identifier: MIT */
/* Sampling images at the points of a grid. */
#include "onnx/operators/call.h"

#define MAX_TAPS 4

/* Along one axis, the pixels that each point reads, [batch, 1, points], and their weights. */
struct taps {
	lt_tensor *pixels[MAX_TAPS], *weights[MAX_TAPS], *is_inside[MAX_TAPS];
	int count;
};

/* Evaluates a polynomial whose coefficients go from the highest power down. */
static lt_tensor *cubic(const lt_tensor *x, const double *coefficients)
{
	lt_tensor *y = lt_float(coefficients[0]);

	for (int i = 1; i < 4; i++)
		y = lt_add(lt_mul(y, x), lt_float(coefficients[i]));
	return y;
}

static void weigh_taps(struct taps *taps, const lt_tensor *fraction)
{
	/* These are the two pieces of Keys's kernel for a = -0.75. */
	static const double near[] = { 1.25, -2.25, 0, 1 }, far[] = { -0.75, 3.75, -6, 3 };
	lt_tensor *rest = lt_sub(lt_int(1), fraction);

	if (taps->count < MAX_TAPS) {
		taps->weights[0] = taps->count == 1 ? lt_int(1) : rest;
		taps->weights[1] = (lt_tensor *)fraction;
		return;
	}
	taps->weights[0] = cubic(lt_add(fraction, lt_int(1)), far);
	taps->weights[1] = cubic(fraction, near);
	taps->weights[2] = cubic(rest, near);
	taps->weights[3] = cubic(lt_add(rest, lt_int(1)), far);
}

/* The mirrors are the outer pixels' centres with `aligns`, and else their far edges. */
static lt_tensor *reflected(const lt_tensor *pixel, int64_t extent, bool aligns)
{
	int64_t period = max64(2 * (extent - aligns), 1);

	pixel = lt_remainder(pixel, lt_int(period));
	return lt_minimum(pixel, lt_sub(lt_int(period - !aligns), pixel));
}

static struct taps find_taps(const struct node *node, const lt_tensor *point, int64_t extent)
{
	const char *mode = text_attribute(node, "mode", "linear");
	const char *padding = text_attribute(node, "padding_mode", "zeros");
	bool aligns = integer_attribute(node, "align_corners", 0);
	struct taps taps = { .count = strstr(mode, "cubic") ? 4 : strstr(mode, "linear") ? 2 : 1 };
	lt_tensor *x = lt_mul(lt_add(point, lt_int(1)), lt_int(extent - aligns)), *first;

	x = lt_div(lt_sub(x, lt_int(!aligns)), lt_int(2));
	first = taps.count == 1 ? lt_round(x) : lt_floor(x);
	weigh_taps(&taps, lt_sub(x, first));
	for (int i = 0; i < taps.count; i++) {
		lt_tensor *pixel =
			lt_cast(lt_add(first, lt_int(i - (taps.count == MAX_TAPS))), LT_I64);

		if (same_text(padding, "reflection"))
			pixel = reflected(pixel, extent, aligns);
		taps.pixels[i] = lt_clamp(pixel, lt_int(0), lt_int(extent - 1));
		taps.is_inside[i] =
			same_text(padding, "zeros") ? lt_eq(pixel, taps.pixels[i]) : LT_NONE;
	}
	return taps;
}

/* Interpolates along the first of `rank` axes, between the results for the others. */
static lt_tensor *interpolate(const lt_tensor *image, const struct taps *taps,
			      const int64_t *extents, int rank, const lt_tensor *place)
{
	lt_tensor *sum = LT_NONE;
	lt_scope scope;

	if (!rank)
		return lt_take_along_axis(image, 2, place);
	scope = lt_scope_open();
	for (int i = 0; i < taps->count; i++) {
		lt_tensor *x =
			interpolate(image, taps + 1, extents + 1, rank - 1,
				    lt_add(lt_mul(place, lt_int(*extents)), taps->pixels[i]));

		if (taps->is_inside[i] != LT_NONE)
			x = lt_where(taps->is_inside[i], x, lt_int(0));
		sum = plus(lt_mul(x, taps->weights[i]), sum);
	}
	return lt_scope_return(scope, sum);
}

static lt_tensor *grid_sample(struct call *call)
{
	lt_shape x = lt_shape_of(call->in[0]), grid = lt_shape_of(call->in[1]), shape = x;
	int rank = x.ndim - 2;
	struct taps taps[3] = { 0 };
	lt_tensor *points;

	if (check_rank_of(call->in[0], "the input", 3, 5))
		return NULL;
	if (grid.ndim != x.ndim || grid.dims[0] != x.dims[0] || grid.dims[rank + 1] != rank)
		return fail_null(LT_ERR_SHAPE, "the grid %s does not fit the input %s",
				 describe(grid).text, describe(x).text);
	points = lt_unsqueeze(lt_flatten(widened(call->in[1]), 1, rank), LT_AXES(1));
	for (int i = 0; i < rank; i++) {
		if (check_extent("the input's extent", x.dims[2 + i], 1))
			return NULL;
		taps[i] = find_taps(call->node, lt_select(points, 3, rank - 1 - i), x.dims[2 + i]);
		shape.dims[2 + i] = grid.dims[1 + i];
	}
	points = interpolate(lt_flatten(widened(call->in[0]), 2, -1), taps, x.dims + 2, rank,
			     lt_int(0));
	return cast_like(lt_reshape(points, shape), call->in[0]);
}

static lt_tensor *affine_grid(struct call *call)
{
	bool aligns = integer_attribute(call->node, "align_corners", 0);
	lt_tensor *theta = widened(call->in[0]), *y;
	lt_shape size, shape;
	int rank;

	if (to_shape(integers_of(call->in[1]), &size) || lt_shape_validate(size))
		return NULL;
	rank = size.ndim - 2;
	if (rank < 2 || rank > 3 ||
	    !lt_shape_equal(lt_shape_of(call->in[0]), LT_SHAPE(size.dims[0], rank, rank + 1)))
		return fail_null(LT_ERR_SHAPE, "theta %s does not fit the size %s",
				 describe(lt_shape_of(call->in[0])).text, describe(size).text);
	shape = rank == 2 ? LT_SHAPE(size.dims[0], 1, 1, 2) : LT_SHAPE(size.dims[0], 1, 1, 1, 3);
	y = lt_reshape(lt_select(theta, 2, rank), shape);
	for (int i = 0; i < rank; i++) {
		double edge = aligns ? 1 : 1 - 1 / (double)max64(size.dims[2 + i], 1);
		lt_tensor *steps = lt_linspace(lt_float(-edge), lt_float(edge), size.dims[2 + i],
					       true, lt_dtype_of(theta), NULL);

		y = lt_add(y, lt_mul(along(steps, 1 + i, size.ndim),
				     lt_reshape(lt_select(theta, 2, rank - 1 - i), shape)));
	}
	return cast_like(y, call->in[0]);
}

const struct operator_row sampling_operators[] = {
	{ "AffineGrid", 20, affine_grid, "TV", "align_corners:i" },
	{ "GridSample", 16, grid_sample, "TT",
	  "align_corners:i mode:s=nearest|linear|bilinear|cubic|bicubic "
	  "padding_mode:s=zeros|border|reflection" },
	{ NULL },
};
