/* SPDX-License-Identifier: MIT */
/* Pooling. */
#include "onnx/operators/shared.h"

static lt_status read_pool_options(const struct call *call, lt_pool_nd_options *options)
{
	struct sliding_window window;

	if (!integers_attribute(call->node, "kernel_shape").count)
		return fail(LT_ERR_FORMAT, "it lacks the attribute \"kernel_shape\"");
	TRY(read_sliding_window(call->node, call->in[0], NULL, &window));
	*options = (lt_pool_nd_options){ sizeof(*options) };
	/* Automatic padding fixes the result's extents, whichever way they would be rounded. */
	options->ceil_mode = integer_attribute(call->node, "ceil_mode", 0) &&
			     same_text(text_attribute(call->node, "auto_pad", "NOTSET"), "NOTSET");
	memcpy(options->kernel, window.kernel, sizeof(options->kernel));
	memcpy(options->stride, window.stride, sizeof(options->stride));
	memcpy(options->dilation, window.dilation, sizeof(options->dilation));
	memcpy(options->padding_before, window.before, sizeof(options->padding_before));
	memcpy(options->padding_after, window.after, sizeof(options->padding_after));
	return LT_OK;
}

static lt_tensor *in_column_major_order(const lt_tensor *places, lt_shape x)
{
	lt_tensor *result = lt_int(0);

	for (int i = x.ndim - 1; i >= 2; i--) {
		lt_tensor *extent = lt_int(x.dims[i]);

		result = lt_add(lt_mul(result, extent), lt_remainder(places, extent));
		places = lt_floor_divide(places, extent);
	}
	return result;
}

static lt_tensor *max_pool(struct call *call)
{
	lt_shape x = lt_shape_of(call->in[0]), planes = x;
	lt_pool_nd_options options;
	lt_tensor *y, *places, *starts;

	if (read_pool_options(call, &options))
		return NULL;
	if (!wants(call, 1))
		return lt_max_pool_nd(call->in[0], &options);
	y = lt_max_pool_nd_with_indices(call->in[0], &options, &places);
	if (integer_attribute(call->node, "storage_order", 0))
		places = in_column_major_order(places, x);
	/* ONNX counts positions over the whole batch. */
	for (int i = 2; i < x.ndim; i++)
		planes.dims[i] = 1;
	starts = lt_mul(count_to(x.dims[0] * x.dims[1]), lt_int(extent_between(x, 2, x.ndim)));
	call->out[1] = lt_add(places, lt_reshape(starts, planes));
	return y;
}

/*
 * What a last window hangs over the padding is not counted, as in PyTorch and ONNX Runtime, though
 * the standard's own code counts it. PyTorch has no dilations, so with them no meaning is agreed.
 */
static const char *average_pool_lacks(const struct node *node)
{
	struct integers dilations = integers_attribute(node, "dilations");

	if (integer_attribute(node, "ceil_mode", 0) &&
	    integer_attribute(node, "count_include_pad", 0))
		for (int64_t i = 0; i < dilations.count; i++)
			if (dilations.at[i] != 1)
				return "dilations, ceil_mode and count_include_pad together";
	return NULL;
}

static lt_tensor *average_pool(struct call *call)
{
	lt_pool_nd_options options;

	if (read_pool_options(call, &options))
		return NULL;
	options.exclude_padding = !integer_attribute(call->node, "count_include_pad", 0);
	return lt_avg_pool_nd(call->in[0], &options);
}

static lt_tensor *powers(const struct call *call)
{
	return lt_pow(lt_abs(widened(call->in[0])), lt_int(integer_attribute(call->node, "p", 2)));
}

static lt_tensor *root(const struct call *call, const lt_tensor *sums)
{
	return cast_like(lt_pow(sums, lt_float(1 / (double)integer_attribute(call->node, "p", 2))),
			 call->in[0]);
}

static lt_tensor *lp_pool(struct call *call)
{
	lt_pool_nd_options options;

	if (read_pool_options(call, &options))
		return NULL;
	options.divisor = 1;
	return root(call, lt_avg_pool_nd(powers(call), &options));
}

static lt_tensor *global_pool(struct call *call)
{
	return call->node->op->fold(call->in[0], axes_between(2, lt_ndim(call->in[0])), true);
}

static lt_tensor *global_lp_pool(struct call *call)
{
	return root(call, lt_sum(powers(call), axes_between(2, lt_ndim(call->in[0])), true));
}

static lt_tensor *max_unpool(struct call *call)
{
	lt_shape shape = lt_shape_of(call->in[0]);
	struct sliding_window window;
	lt_tensor *y;

	if (check_rank_of(call->in[0], "the input", 3, LT_MAX_RANK) ||
	    read_geometry(call->node, shape.ndim - 2, NULL, &window))
		return NULL;
	for (int i = 0; i < window.rank; i++) {
		if (check_extent("the input's extent", shape.dims[2 + i], 0))
			return NULL;
		shape.dims[2 + i] = (shape.dims[2 + i] - 1) * window.stride[i] + window.kernel[i] -
				    window.before[i] - window.after[i];
	}
	if (has(call, 2) && to_shape(integers_of(call->in[2]), &shape))
		return NULL;
	y = lt_flatten(lt_zeros(shape, lt_dtype_of(call->in[0]), NULL), 0, -1);
	y = lt_scatter(y, 0, lt_flatten(call->in[1], 0, -1), lt_flatten(call->in[0], 0, -1));
	return lt_reshape(y, shape);
}

const struct operator_row pooling_operators[] = {
	{ "AveragePool", 7, average_pool, "T", WINDOW " ceil_mode:i count_include_pad:i",
	  .lacks = average_pool_lacks },
	{ "GlobalAveragePool", 1, global_pool, "T", .fold = lt_mean },
	{ "GlobalLpPool", 2, global_lp_pool, "T", "p:i" },
	{ "GlobalMaxPool", 1, global_pool, "T", .fold = lt_max },
	{ "LpPool", 2, lp_pool, "T", WINDOW " ceil_mode:i p:i" },
	{ "MaxPool", 1, max_pool, "T", WINDOW " ceil_mode:i storage_order:i=0|1", 2 },
	{ "MaxUnpool", 9, max_unpool, "TTv", "kernel_shape:I! pads:I strides:I" },
	{ NULL },
};
