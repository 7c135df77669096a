/* SPDX-License-Identifier: MIT */
/* Cutting an input's gradient into the phases of its stride. */
#include "cpu/conv/phases.h"

#include "core/error.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/conv/correlate.h"
#include "cpu/conv/depthwise.h"

/*
 * Replaces y's gradient with one padded, channels-last copy for all the phases. An axis is left
 * unpadded if its padding would be longer than its data. Each sliding's origin gets the position in
 * the copy at which the data start. The caller frees `padded`, even on failure.
 */
static lt_status pad_for_phases(struct correlation *whole, struct temporary *padded,
				const struct device *device, const struct window *window)
{
	int64_t first[WINDOW_AXES], extents[WINDOW_AXES];

	if (depthwise_suits(&whole->filters))
		return put_channels_last(&whole->image, padded, device);
	for (int i = 0; i < WINDOW_AXES; i++) {
		int64_t kernel_span = (window->kernel[i] - 1) * window->dilation[i];
		int64_t extent = whole->image.shape.dims[2 + i], stride = window->stride[i];
		int64_t before = max64(kernel_span - window->padding[i], 0) / stride;
		int64_t last = (whole->out.shape.dims[2 + i] - 1 + window->padding[i]) / stride;
		int64_t after = max64(last + 1 - extent, 0);

		if (before + after > extent)
			before = after = 0;
		whole->sliding[i].origin = before;
		first[i] = -before;
		extents[i] = before + extent + after;
	}
	return pad_image(&whole->image, first, extents, false, padded, device);
}

/*
 * Each phase takes only a few elements from each cache line of filters whose taps are last. So this
 * replaces them with a copy that has its outputs last, unless they are frozen, and so packed only
 * once. The caller frees `copy`, even on failure.
 */
static lt_status arrange_for_phases(struct view *filters, struct temporary *copy,
				    const struct device *device)
{
	if (filters->shape.dims[FILTER_OUTPUTS] == 1 || filters->strides[FILTER_OUTPUTS] == 1 ||
	    storage_is_frozen(filters->storage))
		return LT_OK;
	TRY(temporary_copy(copy, device, filters, filters->dtype,
			   (const int[]){ 0, 1, 2, 3, 4, 5 }));
	*filters = copy->view;
	return LT_OK;
}

/*
 * Neighbouring phases along the last side read the same windows through neighbouring taps. Returns
 * true if those taps can serve as further outputs of one filter, which matters if there are few.
 */
static bool can_join_phases(const struct correlation *whole, const struct window *window)
{
	const struct view *filters = &whole->filters;
	int64_t outputs = filters->shape.dims[FILTER_OUTPUTS];

	return !whole->typed && filters->shape.dims[FILTER_GROUPS] == 1 &&
	       window->dilation[2] == 1 &&
	       (outputs == 1 ||
		filters->strides[FILTER_TAPS + 2] == outputs * filters->strides[FILTER_OUTPUTS]);
}

/*
 * Widens one phase's job to the later phases along the last side that have the same sliding.
 * Returns how many phases it then covers.
 */
static int64_t join_phases(struct correlation *job, const struct correlation *whole,
			   const struct window *window, int64_t phase)
{
	int64_t stride = window->stride[2], tap = (phase + window->padding[2]) % stride;
	int64_t longer_filters = window->kernel[2] % stride;
	int64_t longer_phases = whole->out.shape.dims[4] % stride;
	int64_t count = min64((tap < longer_filters ? longer_filters : stride) - tap,
			      (phase < longer_phases ? longer_phases : stride) - phase);

	if (job->out.shape.dims[1] == 1)
		job->filters.strides[FILTER_OUTPUTS] = whole->filters.strides[FILTER_TAPS + 2];
	job->filters.shape.dims[FILTER_OUTPUTS] *= count;
	job->out.shape.dims[1] *= count;
	job->out.strides[1] = 1;
	return count;
}

/* Each phase is a convolution of stride 1, so nothing is scattered and no zeros are interleaved. */
static struct correlation phase_of(const struct correlation *whole, const struct window *window,
				   const int64_t *phase)
{
	struct correlation job = *whole;

	for (int i = 0; i < WINDOW_AXES; i++) {
		job.sliding[i] = select_phase(&job.out, &job.filters, window, i, phase[i]);
		job.sliding[i].origin += whole->sliding[i].origin;
	}
	return job;
}

static lt_status correlate_depthwise_phases(const struct device *device,
					    const struct correlation *whole,
					    const struct window *window)
{
	struct correlation jobs[MAX_INTERLEAVED_PHASES];
	int64_t phase[WINDOW_AXES] = { 0 };

	for (bool more = true; more;) {
		int count = 0;

		for (; more && count < MAX_INTERLEAVED_PHASES;
		     more = next_phase(phase, &whole->out, window))
			jobs[count++] = phase_of(whole, window, phase);
		TRY(depthwise_correlate_phases(device, jobs, count));
	}
	return LT_OK;
}

static lt_status correlate_phases(const struct device *device, const struct correlation *whole,
				  const struct window *window)
{
	bool joins = can_join_phases(whole, window);
	int64_t phase[WINDOW_AXES] = { 0 };

	do {
		struct correlation job = phase_of(whole, window, phase);

		if (joins)
			phase[2] += join_phases(&job, whole, window, phase[2]) - 1;
		TRY(correlate(device, &job));
	} while (next_phase(phase, &whole->out, window));
	return LT_OK;
}

/*
 * Along a side with one window, the stride makes no difference. With the kernel's length as the
 * stride, each phase has only the one tap that reaches it, and multiplies no padding.
 */
static void use_fewest_taps(struct window *window, const struct view *y)
{
	for (int i = 0; i < WINDOW_AXES; i++)
		if (y->shape.dims[2 + i] == 1 && window->dilation[i] == 1)
			window->stride[i] = window->kernel[i];
}

lt_status correlate_transposed(const struct device *device, struct correlation whole,
			       struct window window)
{
	struct temporary image = { 0 }, filters = { 0 }, bias = { 0 };
	int64_t across, phases;
	lt_status status;

	use_fewest_taps(&window, &whole.image);
	across = phase_count(&whole.out, &window, 2);
	phases = phase_count(&whole.out, &window, 0) * phase_count(&whole.out, &window, 1) * across;
	if (phases == 1)
		return correlate_phases(device, &whole, &window);
	status = pad_for_phases(&whole, &image, device, &window) ?:
			 arrange_for_phases(&whole.filters, &filters, device);
	/* Joined phases have the bias once for each of them. */
	if (!status && whole.bias.storage && can_join_phases(&whole, &window))
		status = repeat_along(&whole.bias, 0, REPEAT_ALL, across, &bias, device);
	if (!status && depthwise_suits(&whole.filters))
		status = correlate_depthwise_phases(device, &whole, &window);
	else if (!status)
		status = correlate_phases(device, &whole, &window);
	temporary_free(&image, device);
	temporary_free(&filters, device);
	temporary_free(&bias, device);
	return status;
}
