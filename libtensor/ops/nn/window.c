/* SPDX-License-Identifier: MIT */
/* Images, and windows that slide over them. */
#include "ops/nn/window.h"

#include <inttypes.h>

#include "core/util.h"

lt_status read_list(const char *op, const char *name, int rank, const int64_t *given, int64_t least,
		    int64_t *list)
{
	for (int i = 0; i < WINDOW_AXES; i++) {
		if (i >= rank && given[i])
			return fail(LT_ERR_ARGUMENT, op,
				    "`%s` has more numbers than the window has axes, which is %d",
				    name, rank);
		if (i < rank && (given[i] < least || given[i] > INT32_MAX))
			return fail(LT_ERR_ARGUMENT, op,
				    "`%s` holds %" PRId64 "; each number must be from %" PRId64
				    " to 2^31 - 1",
				    name, given[i], least);
		list[(i + WINDOW_AXES - rank) % WINDOW_AXES] = i < rank ? given[i] : least;
	}
	return LT_OK;
}

/*
 * Reads a stride or a dilation. A list of zeros stands for `fallback`, or for ones if that is NULL.
 */
static lt_status read_steps(const char *op, const char *name, int rank, const int64_t *given,
			    const int64_t *fallback, int64_t *list)
{
	const int64_t ones[WINDOW_AXES] = { 1, rank > 1, rank > 2 };

	if (!given[0] && !given[1] && !given[2])
		given = fallback ?: ones;
	return read_list(op, name, rank, given, 1, list);
}

lt_status read_windows(const char *op, const struct window_options *options,
		       struct windows *windows)
{
	struct window *window = &windows->window;
	int rank = windows->rank;

	TRY(read_steps(op, "stride", rank, options->stride, options->default_stride,
		       window->stride));
	TRY(read_list(op, padding_name(options, false), rank, options->padding_before, 0,
		      window->padding));
	TRY(read_list(op, padding_name(options, true), rank, options->padding_after, 0,
		      windows->padding_after));
	return read_steps(op, "dilation", rank, options->dilation, NULL, window->dilation);
}

const char *spatial_axis_names(int rank)
{
	return rank == 1 ? "length" : rank == 2 ? "height, width" : "depth, height, width";
}

static const char *side_name(int rank, int side)
{
	return rank == 1 ? "length" : side == 0 ? "depth" : side == 1 ? "height" : "width";
}

lt_status check_image(const char *op, const char *name, const lt_shape *image, int rank)
{
	if (image->ndim != rank + 1 && image->ndim != rank + 2)
		return fail(LT_ERR_SHAPE, op, "`%s` %s is not [batch, channels, %s]", name,
			    SHAPE_TEXT(image), spatial_axis_names(rank));
	return LT_OK;
}

lt_status count_windows(const char *op, const struct windows *windows, bool ceil_mode,
			lt_shape *shape)
{
	const struct window *window = &windows->window;

	for (int side = WINDOW_AXES - windows->rank; side < WINDOW_AXES; side++) {
		int64_t *extent = &shape->dims[axis_of_side(shape, side)];
		int64_t stride = window->stride[side], span = window_span(window, side);
		int64_t slack = window->padding[side] + *extent + windows->padding_after[side] -
				span + (ceil_mode ? stride - 1 : 0);

		if (slack < 0 || !*extent)
			return fail(LT_ERR_SHAPE, op,
				    "a window of %" PRId64 " does not fit the image's %s, %" PRId64,
				    span, side_name(windows->rank, side), *extent);
		/*
		 * In ceil mode the last window may hang over the image's edge, but it must start
		 * before that edge.
		 */
		if (ceil_mode)
			slack = min64(slack, *extent + window->padding[side] - 1);
		*extent = slack / stride + 1;
	}
	return check_result_shape(op, shape);
}

lt_status measure_windows(const char *op, const struct windows *windows,
			  const int64_t *output_padding, lt_shape *shape)
{
	const struct window *window = &windows->window;

	for (int side = WINDOW_AXES - windows->rank; side < WINDOW_AXES; side++) {
		int64_t *extent = &shape->dims[axis_of_side(shape, side)], covered;
		int64_t padding = window->padding[side] + windows->padding_after[side];

		if (!*extent)
			return fail(LT_ERR_SHAPE, op, "the image's %s is 0",
				    side_name(windows->rank, side));
		covered = saturating_add(saturating_multiply(*extent - 1, window->stride[side]),
					 window_span(window, side) + output_padding[side]);
		if (covered <= padding)
			return fail(LT_ERR_SHAPE, op,
				    "a padding of %" PRId64
				    " in all leaves nothing of the result's %s, %" PRId64,
				    padding, side_name(windows->rank, side), covered);
		*extent = covered - padding;
	}
	return check_result_shape(op, shape);
}

lt_status check_grad_shape(const char *op, const lt_tensor *grad, const lt_shape *expected)
{
	if (!shape_equal(&grad->view->shape, expected))
		return fail(LT_ERR_SHAPE, op, "`grad` is %s, but the forward op's result is %s",
			    SHAPE_TEXT(&grad->view->shape), SHAPE_TEXT(expected));
	return LT_OK;
}

lt_tensor *new_image(struct device *device, const lt_shape *shape, int rank, lt_dtype dtype)
{
	int order[IMAGE_AXES] = { 0 }, channels = channel_axis(shape, rank);

	for (int i = channels; i < shape->ndim; i++)
		order[i] = i + 1 < shape->ndim ? i + 1 : channels;
	return new_result(device, shape, dtype, order);
}

/* Adds a batch and spatial axes of extent 1 to a view that lacks them. A vector or a scalar stays
 * as it is. */
static const struct view *with_all_axes(struct view *room, const struct view *view, int rank)
{
	if (view->shape.ndim <= 1)
		return view;
	*room = *view;
	if (!channel_axis(&view->shape, rank))
		view_insert_axis(room, 0);
	while (room->shape.ndim < IMAGE_AXES)
		view_insert_axis(room, 2);
	return room;
}

lt_tensor *submit_windows(lt_tensor *result, struct command command, int rank)
{
	struct view in[MAX_INPUTS], out;

	if (!result)
		return failed_in(command.op);
	ASSUME(command.input_count <= (int)ARRAY_SIZE(in));
	for (int i = 0; i < command.input_count; i++)
		command.in[i] = with_all_axes(&in[i], command.in[i], rank);
	command.out[0] = with_all_axes(&out, result->view, rank);
	command.output_count = 1;
	return unless_failed(result, submit(&command));
}
