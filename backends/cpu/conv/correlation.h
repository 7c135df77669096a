/* SPDX-License-Identifier: MIT */
/* The form in which the CPU's methods of convolution take their work. */
#ifndef LT_BACKENDS_CPU_CONV_CORRELATION_H
#define LT_BACKENDS_CPU_CONV_CORRELATION_H

#include "command/sliding.h"
#include "cpu/map/epilogue.h"
#include "cpu/ukernels/conv/requantization.h"

/* The axes of a weight that is viewed as filters: g groups, each of c channels in and o out. */
enum { FILTER_GROUPS, FILTER_INPUTS, FILTER_TAPS, FILTER_OUTPUTS = FILTER_TAPS + WINDOW_AXES };

/* What a typed convolution has beside its image, filters and bias. */
struct typed_operands {
	enum encoding_id encoding;	       /* the filters' */
	const struct view *scale, *zero_point; /* the command's, if the encoding is affine */

	/* These are for integers. The padding holds `image_zero`. */
	int image_zero;
	const int32_t *filter_zeros; /* one for each output, or NULL if all are 0 */
	struct requantization requantization;
};

/*
 * Filters sliding over a batch of images: a forward pass, or one phase of an input's gradient. For
 * a weight's gradient, `out` is y's gradient in any layout, and `filters` is the result.
 */
struct correlation {
	struct view out;     /* [n, g * o, d, h, w], with the channels last */
	struct view image;   /* [n, g * c, d, h, w] */
	struct view filters; /* [g, c, kd, kh, kw, o] */
	struct sliding sliding[WINDOW_AXES];
	struct view bias;		    /* dense; it has no storage if there is none */
	const struct epilogue *epilogue;    /* optional */
	const struct typed_operands *typed; /* NULL unless the convolution is typed */

	/*
	 * This is the number of filters in a panel or a strip, or 0 if the filters are not packed:
	 * see command/conv.h. The view of f32 filters is right for the first panel, so a method
	 * that never has more outputs than that can ignore the packing.
	 */
	int64_t panel_width;

	/*
	 * This is a part of a correlation that needs a padded copy. Every part then makes one, so
	 * that all are summed in the same order.
	 */
	bool must_copy;
};

typedef lt_status correlation_method(const struct device *device, const struct correlation *job);

/* Returns NULL if the correlation has no bias. */
static inline const void *bias_data(const struct correlation *job)
{
	return job->bias.storage ? view_data(&job->bias) : NULL;
}

/* Returns the value of each byte of the image's padding. */
static inline int padding_byte(const struct correlation *job)
{
	return job->typed ? job->typed->image_zero : 0;
}

/* Returns the elements from the first filter to that of `output`, in an ungrouped correlation. */
static inline int64_t filter_offset(const struct correlation *job, int64_t output)
{
	const struct view *filters = &job->filters;
	int64_t width = job->panel_width;

	if (!width)
		return output * filters->strides[FILTER_OUTPUTS];
	return (output - output % width) *
		       (view_numel(filters) / filters->shape.dims[FILTER_OUTPUTS]) +
	       output % width;
}

static inline bool has_channels_last(const struct view *image)
{
	return image->shape.dims[1] <= 1 || image->strides[1] == 1;
}

/* Adjacent pixels of an output that still wait for its epilogue, in some of its channels. */
struct pixel_run {
	const struct correlation *job;
	const struct device *device;
	int64_t channels;
	const float *start;
	int64_t pixels;
};

static inline void pixel_run_finish(struct pixel_run *run)
{
	if (run->pixels)
		epilogue_run(run->job->epilogue, run->device, (const char *)run->start, run->pixels,
			     run->channels);
	run->pixels = 0;
}

/*
 * Joins more pixels to the run if they follow it, so that the epilogue takes as few calls as
 * possible.
 */
static inline void pixel_run_add(struct pixel_run *run, const float *start, int64_t pixels)
{
	if (run->pixels && start != run->start + run->pixels * run->job->out.shape.dims[1])
		pixel_run_finish(run);
	if (!run->pixels)
		run->start = start;
	run->pixels += pixels;
}

#define PERMUTE(view, ...) view_permute(view, (const int[]){ __VA_ARGS__ })

/* Splits an axis in two: the groups, and the channels of each. */
static inline void split_groups(struct view *view, int axis, int64_t groups)
{
	view_insert_axis(view, axis);
	view->shape.dims[axis] = groups;
	view->shape.dims[axis + 1] /= groups;
	view->strides[axis] = view->strides[axis + 1] * view->shape.dims[axis + 1];
}

#endif
