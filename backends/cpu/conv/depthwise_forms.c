/* SPDX-License-Identifier: MIT */
/* Recasting a correlation with few channels in each group as a depthwise one with many. */
#include "cpu/conv/depthwise_forms.h"

#include "core/error.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/conv/depthwise.h"
#include "cpu/ukernels/conv/depthwise.h"

/* Up to this many channels leave at least half of each vector idle, on most processors. */
enum { FEW_CHANNELS = 4 };

/* The limits on the pixels in a run. */
enum { MIN_RUN = 8, MAX_RUN = 64 };

bool has_channel_multiplier(const struct view *filters)
{
	const int64_t *dims = filters->shape.dims;

	return dims[FILTER_GROUPS] > FEW_CHANNELS && dims[FILTER_INPUTS] == 1 &&
	       dims[FILTER_OUTPUTS] > 1 && dims[FILTER_OUTPUTS] <= FEW_CHANNELS &&
	       filters->strides[FILTER_GROUPS] ==
		       dims[FILTER_OUTPUTS] * filters->strides[FILTER_OUTPUTS];
}

static lt_status with_repeated_channels(const struct device *device, struct correlation job,
					correlation_method *method)
{
	int64_t *dims = job.filters.shape.dims;
	struct temporary image = { 0 };
	lt_status status =
		repeat_along(&job.image, 1, REPEAT_EACH, dims[FILTER_OUTPUTS], &image, device);

	dims[FILTER_GROUPS] *= dims[FILTER_OUTPUTS];
	dims[FILTER_OUTPUTS] = 1;
	job.filters.strides[FILTER_GROUPS] = job.filters.strides[FILTER_OUTPUTS];
	if (!status)
		status = method(device, &job);
	temporary_free(&image, device);
	return status;
}

lt_status multiplier_correlate(const struct device *device, const struct correlation *correlation)
{
	return with_repeated_channels(device, *correlation, depthwise_correlate);
}

lt_status multiplier_filter_grad(const struct device *device, const struct correlation *correlation)
{
	return with_repeated_channels(device, *correlation, depthwise_filter_grad);
}

bool runs_suit(const struct correlation *correlation)
{
	const struct sliding *across = &correlation->sliding[2];
	const int64_t *dims = correlation->filters.shape.dims;

	/* The rows get a padded copy, so they must not be mostly padding. */
	return !correlation->typed && dims[FILTER_GROUPS] <= FEW_CHANNELS &&
	       dims[FILTER_INPUTS] == 1 && dims[FILTER_OUTPUTS] == 1 && across->taps &&
	       across->stride == 1 && across->windows >= (int64_t)DEPTHWISE_WINDOWS * MIN_RUN &&
	       correlation->out.strides[4] == dims[FILTER_GROUPS] &&
	       covered_extent(across) / 3 <= correlation->image.shape.dims[4];
}

/*
 * Computes `runs` runs of `length` windows each, from window `first` on. The job's rows are padded,
 * and its filters and bias are repeated at least `length` times.
 */
static lt_status correlate_runs(const struct device *device, struct correlation job, int64_t first,
				int64_t length, int64_t runs)
{
	int64_t channels = job.out.shape.dims[1] * length;

	if (!length || !runs)
		return LT_OK;
	view_narrow(&job.out, 4, first, runs, length);
	job.image.shape.dims[4] -= length - 1;
	job.out.shape.dims[1] = job.image.shape.dims[1] = channels;
	job.out.strides[1] = job.image.strides[1] = 1;
	job.filters.shape.dims[FILTER_GROUPS] = channels;
	job.sliding[2].origin = first;
	job.sliding[2].windows = runs;
	job.sliding[2].stride = length;
	return depthwise_correlate(device, &job);
}

lt_status runs_correlate(const struct device *device, const struct correlation *correlation)
{
	const struct sliding *across = &correlation->sliding[2];
	int64_t length = min64(across->windows / DEPTHWISE_WINDOWS, MAX_RUN);
	int64_t runs = across->windows / length, rest = across->windows % length;
	struct temporary image = { 0 }, filters = { 0 }, bias = { 0 };
	struct correlation job = *correlation;
	const int64_t *dims = job.image.shape.dims;
	lt_status status =
		pad_image(&job.image, (const int64_t[]){ 0, 0, across->origin }, (const int64_t[]){ dims[2], dims[3], covered_extent(across) }, true, &image, device) ?:
			repeat_along(&job.filters, FILTER_GROUPS, REPEAT_ALL, length, &filters,
				     device);

	if (!status && job.bias.storage)
		status = repeat_along(&job.bias, 0, REPEAT_ALL, length, &bias, device);
	if (!status)
		status = correlate_runs(device, job, 0, length, runs) ?:
				 correlate_runs(device, job, runs * length, rest, 1);
	temporary_free(&image, device);
	temporary_free(&filters, device);
	temporary_free(&bias, device);
	return status;
}
