/* SPDX-License-Identifier: MIT */
/* What convolution and pooling share: images, and windows that slide over them. */
#ifndef LT_LIBTENSOR_OPS_NN_WINDOW_H
#define LT_LIBTENSOR_OPS_NN_WINDOW_H

#include "lower/result.h"

/* Windows that slide along the last `rank` axes of the caller's images. */
struct windows {
	int rank;
	struct window window; /* the caller's axes are the last `rank` of its three */
	int64_t padding_after[WINDOW_AXES];
};

/*
 * A call's options, as lists of three numbers. Each has a number for each of the caller's spatial
 * axes, and then zeros.
 */
struct window_options {
	const int64_t *stride, *padding_before, *padding_after, *dilation;
	const int64_t *default_stride; /* NULL stands for ones */
	bool has_one_padding;	       /* the caller gave one `padding` for both ends */
};

static inline const char *padding_name(const struct window_options *options, bool after)
{
	return options->has_one_padding ? "padding" : after ? "padding_after" : "padding_before";
}

/* Makes a list of three from one of the pairs that the functions named 2d take. */
#define FROM_PAIR(pair)              \
	{                            \
		(pair)[0], (pair)[1] \
	}

/*
 * Checks that the first `rank` numbers are from `least` to 2^31 - 1 and that the rest are 0. It
 * copies them to the end of `list`, and puts `least` before them.
 */
lt_status read_list(const char *op, const char *name, int rank, const int64_t *given, int64_t least,
		    int64_t *list);

/* Fills in `windows`, apart from the rank and the kernel, which the caller has read. */
lt_status read_windows(const char *op, const struct window_options *options,
		       struct windows *windows);

/* Returns the distance from a window's first tap to just past its last. */
static inline int64_t window_span(const struct window *window, int side)
{
	return (window->kernel[side] - 1) * window->dilation[side] + 1;
}

/* Returns the axis of the caller's shape along which `side`, one of the window's axes, slides. */
static inline int axis_of_side(const lt_shape *shape, int side)
{
	return shape->ndim - WINDOW_AXES + side;
}

static inline int channel_axis(const lt_shape *image, int rank)
{
	return image->ndim - rank - 1;
}

/* Returns the names of the spatial axes, for an error: "height, width" for rank 2. */
const char *spatial_axis_names(int rank);

/* Fails unless the shape has channels and `rank` spatial axes, with or without a batch. */
lt_status check_image(const char *op, const char *name, const lt_shape *image, int rank);

/* Replaces the spatial extents of `shape` with the number of windows that fit them. */
lt_status count_windows(const char *op, const struct windows *windows, bool ceil_mode,
			lt_shape *shape);

/* Replaces the spatial extents of `shape`, which count windows, with what those windows cover. */
lt_status measure_windows(const char *op, const struct windows *windows,
			  const int64_t *output_padding, lt_shape *shape);

lt_status check_grad_shape(const char *op, const lt_tensor *grad, const lt_shape *expected);

/* Makes an uninitialized image with its channels last. */
lt_tensor *new_image(struct device *device, const lt_shape *shape, int rank, lt_dtype dtype);

/*
 * Works like submit_into(), for a command whose images and weights have `rank` spatial axes. It
 * gives each of them the axes that a command's have.
 */
lt_tensor *submit_windows(lt_tensor *result, struct command command, int rank);

#endif
