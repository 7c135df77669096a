/* SPDX-License-Identifier: MIT */
/* Convolutions of floats, and the attributes that all windows share. */
#include "onnx/operators/shared.h"

/* Reads a list of `count` numbers, none of them less than `least`, which is also the default. */
static lt_status read_extents(const struct node *node, const char *name, int count, int64_t least,
			      int64_t *numbers)
{
	struct integers list = integers_attribute(node, name);

	if (list.count && list.count != count)
		return fail(LT_ERR_SHAPE, "%s has %" PRId64 " numbers, and the input needs %d",
			    name, list.count, count);
	for (int i = 0; i < count; i++) {
		numbers[i] = list.count ? list.at[i] : least;
		TRY(check_extent(name, numbers[i], least));
	}
	return LT_OK;
}

lt_status read_geometry(const struct node *node, int rank, const int64_t *kernel,
			struct sliding_window *window)
{
	int64_t pads[2 * LT_MAX_RANK];

	*window = (struct sliding_window){ rank };
	TRY(read_extents(node, "kernel_shape", rank, 1, window->kernel));
	TRY(read_extents(node, "strides", rank, 1, window->stride));
	TRY(read_extents(node, "dilations", rank, 1, window->dilation));
	TRY(read_extents(node, "pads", 2 * rank, 0, pads));
	for (int i = 0; i < rank; i++) {
		if (kernel && integers_attribute(node, "kernel_shape").count &&
		    kernel[i] != window->kernel[i])
			return fail(LT_ERR_SHAPE,
				    "kernel_shape has %" PRId64 " where the weight has %" PRId64,
				    window->kernel[i], kernel[i]);
		window->kernel[i] = kernel ? kernel[i] : window->kernel[i];
		TRY(check_extent("the kernel's extent", window->kernel[i], 1));
		if (same_text(text_attribute(node, "auto_pad", ""), "VALID"))
			continue;
		window->before[i] = pads[i];
		window->after[i] = pads[rank + i];
	}
	return LT_OK;
}

static int64_t reach_of(const struct sliding_window *window, int axis)
{
	return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

static bool pads_to_same(const struct node *node)
{
	return !strncmp(text_attribute(node, "auto_pad", ""), "SAME", 4);
}

static void share_padding(const struct node *node, struct sliding_window *window, int axis,
			  int64_t total)
{
	bool is_upper = same_text(text_attribute(node, "auto_pad", ""), "SAME_UPPER");

	total = max64(total, 0);
	window->before[axis] = is_upper ? total / 2 : total - total / 2;
	window->after[axis] = total - window->before[axis];
}

lt_status read_sliding_window(const struct node *node, const lt_tensor *x, const int64_t *kernel,
			      struct sliding_window *window)
{
	TRY(check_rank_of(x, "the input", 3, 5));
	TRY(read_geometry(node, lt_ndim(x) - 2, kernel, window));
	for (int i = 0; pads_to_same(node) && i < window->rank; i++)
		share_padding(node, window, i,
			      reach_of(window, i) - 1 - (lt_dim(x, 2 + i) - 1) % window->stride[i]);
	return LT_OK;
}

static lt_status to_conv_options(const struct node *node, const struct sliding_window *window,
				 lt_conv_nd_options *options)
{
	options->groups = integer_attribute(node, "group", 1);
	memcpy(options->stride, window->stride, sizeof(options->stride));
	memcpy(options->dilation, window->dilation, sizeof(options->dilation));
	memcpy(options->padding_before, window->before, sizeof(options->padding_before));
	memcpy(options->padding_after, window->after, sizeof(options->padding_after));
	return check_extent("group", options->groups, 1);
}

lt_status read_conv_options(const struct node *node, const lt_tensor *x, const lt_tensor *weight,
			    lt_conv_nd_options *options)
{
	lt_shape filters = lt_shape_of(weight);
	struct sliding_window window;

	*options = (lt_conv_nd_options){ sizeof(*options) };
	TRY(check_rank_of(weight, "the weight", lt_ndim(x), lt_ndim(x)));
	TRY(read_sliding_window(node, x, filters.dims + 2, &window));
	return to_conv_options(node, &window, options);
}

/* With fewer filters, a packed weight would be mostly padding. */
#define MIN_PACKED_FILTERS 16

bool suits_packing(const lt_model *model, const struct node *node, size_t position)
{
	const lt_tensor *weight = constant_of(node, position);

	return model->is_on_cpu && weight && !lt_is_quantized(weight) && lt_ndim(weight) >= 3 &&
	       lt_ndim(weight) <= 5 && lt_dim(weight, 0) >= MIN_PACKED_FILTERS &&
	       integer_attribute(node, "group", 1) == 1;
}

lt_status prepare_conv(lt_model *model, struct node *node)
{
	const lt_tensor *weight = constant_of(node, 1);
	struct value **packed = &node->inputs[1]->forms[PACKED_FILTERS];

	if (!suits_packing(model, node, 1) || lt_dtype_of(weight) != LT_F32)
		return LT_OK;
	*packed = *packed ?: constant_new(model, lt_pack(weight));
	return set_input(model, node, 1, *packed);
}

static lt_tensor *conv(struct call *call)
{
	lt_conv_nd_options options;

	if (read_conv_options(call->node, call->in[0], call->in[1], &options))
		return NULL;
	return lt_conv_nd(call->in[0], call->in[1], call->in[2], &options);
}

static lt_tensor *conv_transpose(struct call *call)
{
	struct integers asked = integers_attribute(call->node, "output_shape");
	lt_shape x = lt_shape_of(call->in[0]), filters = lt_shape_of(call->in[1]);
	lt_conv_nd_options options = { sizeof(options) };
	struct sliding_window window;
	int rank = x.ndim - 2;

	if (check_rank_of(call->in[0], "the input", 3, 5) ||
	    check_rank_of(call->in[1], "the weight", x.ndim, x.ndim) ||
	    read_geometry(call->node, rank, filters.dims + 2, &window) ||
	    read_extents(call->node, "output_padding", rank, 0, options.output_padding))
		return NULL;
	if (asked.count && asked.count != rank && asked.count != x.ndim)
		return fail_null(LT_ERR_SHAPE, "output_shape does not fit the input %s",
				 describe(x).text);
	for (int i = 0; (asked.count || pads_to_same(call->node)) && i < rank; i++) {
		int64_t extent = x.dims[2 + i], wanted, excess;

		if (check_extent("the input's extent", extent, 0))
			return NULL;
		wanted = asked.count ? asked.at[asked.count - rank + i] : extent * window.stride[i];
		if (check_extent("the output's extent", wanted, 0))
			return NULL;
		excess = (extent - 1) * window.stride[i] + reach_of(&window, i) +
			 options.output_padding[i] - wanted;
		share_padding(call->node, &window, i, excess);
		options.output_padding[i] += max64(-excess, 0);
	}
	if (to_conv_options(call->node, &window, &options))
		return NULL;
	return lt_conv_transpose_nd(call->in[0], call->in[1], call->in[2], &options);
}

static lt_tensor *causal_conv(struct call *call)
{
	int64_t dilation = integer_attribute(call->node, "dilation", 1), history;
	lt_tensor *x = call->in[0], *past = call->in[3], *y;
	lt_shape shape = lt_shape_of(x);

	if (check_rank_of(x, "the input", 3, 3) || check_rank_of(call->in[1], "the weight", 3, 3) ||
	    check_extent("dilation", dilation, 1) ||
	    check_extent("the kernel's extent", lt_dim(call->in[1], 2), 1))
		return NULL;
	history = (lt_dim(call->in[1], 2) - 1) * dilation;
	if (past == LT_NONE)
		past = lt_zeros(LT_SHAPE(shape.dims[0], shape.dims[1], history), lt_dtype_of(x),
				NULL);
	else if (lt_dim(past, -1) != history)
		return fail_null(LT_ERR_SHAPE, "the state is %s, and needs %" PRId64 " samples",
				 describe(lt_shape_of(past)).text, history);
	past = lt_cat((lt_tensor *[]){ past, x }, 2, 2);
	call->out[1] = lt_slice(past, 2, shape.dims[2], INT64_MAX, 1);
	if (!lt_numel(x))
		return x;
	y = lt_conv_nd(widened(past), widened(call->in[1]), widened(call->in[2]),
		       LT_CONV_ND(.dilation = { dilation }, .groups = shape.dims[1]));
	return cast_like(same_text(text_attribute(call->node, "activation", "none"), "none") ?
				 y :
				 lt_silu(y),
			 x);
}

/* Each element of the columns is added to its place in the padded image, which is then cropped. */
static lt_tensor *columns_to_image(struct call *call)
{
	lt_shape x = lt_shape_of(call->in[0]), image, block, padded = { 2 };
	int64_t starts[3], ends[3], size, taps;
	lt_tensor *places = lt_int(0), *y;
	struct sliding_window window;

	if (check_rank_of(call->in[0], "the input", 3, 3) ||
	    to_shape(integers_of(call->in[1]), &image) ||
	    to_shape(integers_of(call->in[2]), &block))
		return NULL;
	if (image.ndim != block.ndim || image.ndim < 1 || image.ndim > 3)
		return fail_null(LT_ERR_SHAPE, "the image and the block need 1 to 3 extents each");
	if (read_geometry(call->node, image.ndim, block.dims, &window))
		return NULL;
	for (int i = 0; i < image.ndim; i++) {
		int64_t extent;

		if (check_extent("the image's extent", image.dims[i], 1))
			return NULL;
		starts[i] = window.before[i];
		ends[i] = starts[i] + image.dims[i];
		padded.dims[padded.ndim++] = extent = ends[i] + window.after[i];
		y = lt_arange(lt_int(0), lt_int(extent - reach_of(&window, i) + 1),
			      lt_int(window.stride[i]), LT_I64, NULL);
		places = lt_add(lt_mul(places, lt_int(extent)),
				along(y, image.ndim + i, 2 * image.ndim));
		y = lt_mul(count_to(block.dims[i]), lt_int(window.dilation[i]));
		places = lt_add(places, along(y, i, 2 * image.ndim));
	}
	taps = lt_shape_numel(block);
	padded.dims[0] = x.dims[0];
	padded.dims[1] = x.dims[1] / max64(taps, 1);
	if (!places || taps < 0 || lt_shape_validate(padded))
		return NULL;
	size = extent_between(padded, 2, padded.ndim);
	x = LT_SHAPE(padded.dims[0], padded.dims[1], lt_numel(places));
	y = lt_zeros(LT_SHAPE(x.dims[0], x.dims[1], size), lt_dtype_of(call->in[0]), NULL);
	y = lt_scatter_add(y, 2, lt_expand(along(places, 0, 1), x), lt_reshape(call->in[0], x));
	return lt_slice_axes(lt_reshape(y, padded), axes_between(2, padded.ndim), starts, ends,
			     NULL);
}

const struct operator_row convolution_operators[] = {
	{ "CausalConvWithState", 27, causal_conv, "TTtt", "activation:s=none|silu|swish dilation:i",
	  2 },
	{ "Col2Im", 18, columns_to_image, "TVV", "dilations:I pads:I strides:I" },
	{ "Conv", 1, conv, "TTt", WINDOW " group:i", .prepare = prepare_conv },
	{ "ConvTranspose", 1, conv_transpose, "TTt",
	  WINDOW " group:i output_padding:I output_shape:I" },
	{ NULL },
};
