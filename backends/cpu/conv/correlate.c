/* SPDX-License-Identifier: MIT */
/* Choosing a correlation's method, and cutting its images into chunks that fit a cache. */
#include "cpu/conv/correlate.h"

#include "core/error.h"
#include "cpu/conv/conv_dots.h"
#include "cpu/conv/conv_linear.h"
#include "cpu/conv/conv_product.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/depthwise_forms.h"
#include "cpu/conv/few_outputs.h"
#include "cpu/conv/winograd.h"

/*
 * About this many elements of the images are copied at once, so that the copy is still in a cache
 * when it is read. If the filters are larger, their size is used instead, because they are packed
 * again for each chunk.
 */
enum { CHUNK_ELEMENTS = 1 << 19 };

/*
 * A chunk of one image is at least this many windows' spans long, since neighbours overlap by one.
 */
enum { MIN_CHUNK_SPANS = 8 };

/* With fewer terms in each sum, a weight's gradient does not repay Winograd's transform. */
enum { MIN_WINOGRAD_TERMS = 192 };

static struct correlation some_images(const struct correlation *job, int64_t first, int64_t count)
{
	struct correlation part = *job;

	view_narrow(&part.out, 0, first, count, 1);
	view_narrow(&part.image, 0, first, count, 1);
	return part;
}

/*
 * An image whose result is not finite is computed again by direct summation. The other images are
 * left alone, so their bits do not depend on their neighbours.
 */
static lt_status correlate_or_redo(const struct device *device, const struct correlation *job,
				   lt_status (*run)(const struct device *,
						    const struct correlation *, _Atomic bool *))
{
	int64_t batch = job->out.shape.dims[0];
	_Atomic bool *non_finite = pool_allocate(device->pool, batch * sizeof(*non_finite));
	lt_status status;

	if (!non_finite)
		return failed();
	for (int64_t n = 0; n < batch; n++)
		atomic_init(&non_finite[n], false);
	status = run(device, job, non_finite);
	for (int64_t n = 0; n < batch && !status; n++) {
		if (non_finite[n]) {
			struct correlation one = some_images(job, n, 1);

			status = correlate_by_product(device, &one);
		}
	}
	pool_free(device->pool, (void *)non_finite, batch * sizeof(*non_finite));
	return status;
}

static lt_status correlate_by_tiles(const struct device *device, const struct correlation *job)
{
	return correlate_or_redo(device, job, winograd_correlate);
}

static lt_status correlate_by_pairs(const struct device *device, const struct correlation *job)
{
	return correlate_or_redo(device, job, winograd_pairs_correlate);
}

/* Takes some of the windows along one side, and the part of the image that they read. */
static struct correlation some_windows(const struct correlation *job, int side, int64_t first,
				       int64_t count)
{
	struct correlation part = *job;
	struct sliding *sliding = &part.sliding[side];
	int64_t extent = job->image.shape.dims[2 + side], low, high;

	part.must_copy = leaves_image(sliding, extent);
	sliding->origin += first * sliding->stride;
	sliding->windows = count;
	low = min64(max64(sliding->origin, 0), extent - 1);
	high = min64(max64(sliding->origin + covered_extent(sliding), low + 1), extent);
	sliding->origin -= low;
	view_narrow(&part.out, 2 + side, first, count, 1);
	view_narrow(&part.image, 2 + side, low, high - low, 1);
	return part;
}

static int64_t chunks_of(const struct correlation *job)
{
	return max64(1, view_numel(&job->image) / max64(CHUNK_ELEMENTS, view_numel(&job->filters)));
}

/*
 * Cuts one large image along its outermost side. The chunks are of equal size, so that they are
 * summed in the same order, and therefore the last one may repeat a few windows.
 */
static lt_status correlate_image(const struct device *device, const struct correlation *job,
				 correlation_method *method)
{
	int side = job->sliding[0].windows > 1 ? 0 : job->sliding[1].windows > 1 ? 1 : 2;
	const struct sliding *sliding = &job->sliding[side];
	int64_t span = max64(sliding->taps - 1, 0) * sliding->dilation / sliding->stride + 1;
	int64_t chunks = min64(chunks_of(job), sliding->windows / span / MIN_CHUNK_SPANS), length;

	if (chunks <= 1)
		return method(device, job);
	length = ceil_div(sliding->windows, chunks);
	for (int64_t first = 0; first < sliding->windows; first += length) {
		struct correlation part =
			some_windows(job, side, min64(first, sliding->windows - length), length);

		TRY(method(device, &part));
	}
	return LT_OK;
}

/* Runs a method that copies its images on one chunk at a time. */
static lt_status correlate_in_chunks(const struct device *device, const struct correlation *job,
				     correlation_method *method)
{
	int64_t batch = job->out.shape.dims[0], chunk = ceil_div(batch, chunks_of(job));

	/*
	 * Chunks of equal size are all summed in the same order, so an image's bits do not depend
	 * on its position in the batch.
	 */
	while (batch % chunk)
		chunk++;
	for (int64_t first = 0; first < batch; first += chunk) {
		struct correlation part = some_images(job, first, chunk);

		TRY(chunk > 1 ? method(device, &part) : correlate_image(device, &part, method));
	}
	return LT_OK;
}

/* With frozen filters, the choice does not depend on the number of images. */
static correlation_method *choose_method(const struct correlation *job)
{
	bool has_depthwise_integers =
		!is_float(job->image.dtype) &&
		(is_depthwise(&job->filters) || has_channel_multiplier(&job->filters));

	if (job->typed && !has_depthwise_integers)
		return dots_suit(job) ? correlate_by_dots : correlate_by_linear;
	if (runs_suit(job))
		return runs_correlate;
	if (has_channel_multiplier(&job->filters))
		return multiplier_correlate;
	if (depthwise_suits(&job->filters))
		return depthwise_correlate;
	if (few_outputs_suit(job))
		return few_outputs_correlate;
	if (winograd_suits(job))
		return correlate_by_tiles;
	return winograd_pairs_suit(job) ? correlate_by_pairs : correlate_by_product;
}

lt_status correlate(const struct device *device, const struct correlation *job)
{
	correlation_method *method = choose_method(job);
	bool reads_in_place = method == depthwise_correlate || method == correlate_by_tiles ||
			      method == correlate_by_pairs;

	if (reads_in_place && has_channels_last(&job->image))
		return method(device, job);
	return correlate_in_chunks(device, job, method);
}

lt_status correlation_filter_grad(const struct device *device, const struct correlation *job)
{
	_Atomic bool non_finite = false;

	if (depthwise_suits(&job->filters))
		return depthwise_filter_grad(device, job);
	if (has_channel_multiplier(&job->filters))
		return multiplier_filter_grad(device, job);
	if (view_numel(&job->out) < MIN_WINOGRAD_TERMS * job->out.shape.dims[1] ||
	    !winograd_suits(job))
		return filter_grad_by_product(device, job);
	TRY(winograd_filter_grad(device, job, &non_finite));
	return non_finite ? filter_grad_by_product(device, job) : LT_OK;
}
