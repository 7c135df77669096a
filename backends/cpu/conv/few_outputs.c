/* SPDX-License-Identifier: MIT */
/* Multiplying each pixel by all the taps at once, and adding up the terms of each window. */
#include "cpu/conv/few_outputs.h"

#include <string.h>

#include "core/error.h"
#include "cpu/conv/conv_product.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"
#include "cpu/ukernels/gemm/gemm.h"

enum {
	/* Storing a vector of terms, and adding a tap, cost this many multiply-adds. */
	STORE_COST = 8,
	TAP_COST = 4,

	/* The terms may take this many times the room of the pixels. */
	MAX_GROWTH = 4,

	TASK_TAPS = 1 << 14,
};

/* The outputs of a tap are added this many at a time. */
enum { QUAD = 4 };
typedef float quad __attribute__((vector_size(QUAD * sizeof(float))));

struct job {
	const struct device *device;
	/* Its image is just the part that the windows read. Taps in the padding add nothing. */
	struct correlation correlation;
	struct temporary filters;
	struct temporary
		terms; /* [n, taps * o in whole vectors, d, h, w], with the channels last */
	int64_t tap_steps[WINDOW_AXES]; /* from a window's term for one tap to that for the next */
	int64_t windows, task_windows;
};

static int64_t tap_count(const struct correlation *correlation)
{
	const struct sliding *sliding = correlation->sliding;

	return sliding[0].taps * sliding[1].taps * sliding[2].taps;
}

static int64_t terms_per_pixel(const struct correlation *correlation)
{
	return round_up(tap_count(correlation) * correlation->out.shape.dims[1],
			gemm_kernels()->of[LT_F32]->lanes);
}

/* Returns how many positions along a side the windows span, and finds the first. */
static int64_t find_span(const struct correlation *correlation, int side, int64_t *first)
{
	const struct sliding *sliding = &correlation->sliding[side];
	int64_t end = min64(sliding->origin + covered_extent(sliding),
			    correlation->image.shape.dims[2 + side]);

	*first = max64(sliding->origin, 0);
	return max64(end - *first, 0);
}

bool few_outputs_suit(const struct correlation *correlation)
{
	const int64_t *dims = correlation->filters.shape.dims, channels = dims[FILTER_INPUTS];
	int64_t lanes = gemm_kernels()->of[LT_F32]->lanes, first;
	double pixels = 1, taps = tap_count(correlation);

	if (correlation->out.dtype != LT_F32 || dims[FILTER_GROUPS] != 1 ||
	    2 * dims[FILTER_OUTPUTS] > lanes ||
	    terms_per_pixel(correlation) > MAX_GROWTH * channels)
		return false;
	for (int side = 0; side < WINDOW_AXES; side++) {
		pixels *= find_span(correlation, side, &first);
		taps *= correlation->sliding[side].windows;
	}
	return pixels > 0 &&
	       pixels * terms_per_pixel(correlation) / lanes * (channels + STORE_COST) +
			       taps * TAP_COST * ceil_div(dims[FILTER_OUTPUTS], QUAD) <
		       0.8 * taps * channels;
}

/* A window's taps along one side that lie in the image, and the offset of the first one's term. */
struct taps {
	int64_t count, offset;
};

static inline struct taps find_taps(const struct job *job, int side, int64_t window)
{
	const struct sliding *sliding = &job->correlation.sliding[side];
	int64_t position = sliding->origin + window * sliding->stride;
	int64_t room = job->terms.view.shape.dims[2 + side] - position;
	int64_t first = 0, end = sliding->taps;

	if (unlikely(position < 0))
		first = ceil_div(-position, sliding->dilation);
	if (unlikely((end - 1) * sliding->dilation >= room))
		end = ceil_div(max64(room, 0), sliding->dilation);
	if (unlikely(end <= first))
		return (struct taps){ 0 };
	return (struct taps){ end - first, position * job->terms.view.strides[2 + side] +
						   first * job->tap_steps[side] };
}

/* This reads past the last output, into the next tap or the spare line after a temporary. */
static inline quad add_taps(const float *first, const struct taps *taps, const int64_t *steps)
{
	quad sum = { 0 }, term;

	for (int64_t i = 0; i < taps[0].count; i++) {
		for (int64_t j = 0; j < taps[1].count; j++) {
			const float *row = first + i * steps[0] + j * steps[1];

			for (int64_t k = 0; k < taps[2].count; k++) {
				memcpy(&term, row + k * steps[2], sizeof(term));
				sum += term;
			}
		}
	}
	return sum;
}

/* Adds up the terms of `count` windows of one row, from window `first` on. */
static void add_row(const struct job *job, int64_t row, int64_t first, int64_t count)
{
	const struct view *out = &job->correlation.out;
	const int64_t *dims = out->shape.dims, plane = row / dims[3], image = plane / dims[2];
	struct taps taps[] = { find_taps(job, 0, plane % dims[2]),
			       find_taps(job, 1, row % dims[3]),
			       { 0 } };
	const float *terms = (const float *)view_data(&job->terms.view) +
			     image * job->terms.view.strides[0] + taps[0].offset + taps[1].offset;
	const float *bias = bias_data(&job->correlation);
	float *pixels = (float *)view_data(out) + image * out->strides[0] +
			plane % dims[2] * out->strides[2] + row % dims[3] * out->strides[3];

	for (int64_t output = 0; output < dims[1]; output += QUAD) {
		int64_t lanes = min64(QUAD, dims[1] - output);
		quad addend = { 0 };

		if (bias)
			memcpy(&addend, bias + output, lanes * sizeof(float));
		for (int64_t window = first; window < first + count; window++) {
			float *to = pixels + window * out->strides[4] + output;
			quad sums;

			taps[2] = find_taps(job, 2, window);
			sums = add_taps(terms + taps[2].offset + output, taps, job->tap_steps) +
			       addend;
#pragma GCC unroll 4
			for (int i = 0; i < QUAD; i++)
				if (i < lanes)
					to[i] = sums[i];
		}
	}
}

static void add_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct correlation *correlation = &job->correlation;
	int64_t width = correlation->sliding[2].windows, outputs = correlation->out.shape.dims[1];
	int64_t first = task * job->task_windows;
	int64_t end = min64(first + job->task_windows, job->windows);

	for (int64_t at = first, count; at < end; at += count) {
		count = min64(end - at, width - at % width);
		add_row(job, at / width, at % width, count);
	}
	if (correlation->epilogue)
		epilogue_run(correlation->epilogue, job->device,
			     view_data(&correlation->out) + first * outputs * sizeof(float),
			     end - first, outputs);
}

/*
 * Copies the filters as those of a pointwise correlation. The copy is frozen, so that the product's
 * order does not depend on the number of pixels.
 */
static lt_status make_filters(struct job *job)
{
	const struct correlation *correlation = &job->correlation;
	struct view *pointwise = &job->filters.view, copy = correlation->filters;

	*pointwise = (struct view){ .dtype = LT_F32,
				    .shape = LT_SHAPE(1, copy.shape.dims[FILTER_INPUTS], 1, 1, 1,
						      terms_per_pixel(correlation)) };
	row_major_strides(&pointwise->shape, pointwise->strides);
	TRY(temporary_allocate(&job->filters, job->device));
	memset(view_data(pointwise), 0, view_bytes(pointwise));
	copy.storage = pointwise->storage;
	copy.offset = 0;
	row_major_strides(&copy.shape, copy.strides);
	copy.strides[FILTER_INPUTS] = pointwise->strides[FILTER_INPUTS];
	TRY(cpu_copy(job->device, &copy, &correlation->filters));
	storage_freeze(copy.storage);
	for (int side = 0; side < WINDOW_AXES; side++)
		job->tap_steps[side] = copy.strides[FILTER_TAPS + side];
	return LT_OK;
}

static lt_status find_terms(struct job *job)
{
	struct correlation product = { .image = job->correlation.image,
				       .filters = job->filters.view };
	struct view *terms = &job->terms.view;

	*terms = (struct view){ .dtype = LT_F32, .shape = product.image.shape };
	terms->shape.dims[1] = product.filters.shape.dims[FILTER_OUTPUTS];
	TRY(check_result_shape("the terms of a convolution", &terms->shape));
	view_set_dense(terms, channels_last);
	TRY(temporary_allocate(&job->terms, job->device));
	product.out = *terms;
	for (int side = 0; side < WINDOW_AXES; side++) {
		const struct sliding *sliding = &job->correlation.sliding[side];

		product.sliding[side] = (struct sliding){ terms->shape.dims[2 + side], 1, 0, 1, 1 };
		job->tap_steps[side] += sliding->dilation * terms->strides[2 + side];
	}
	return correlate_by_product(job->device, &product);
}

lt_status few_outputs_correlate(const struct device *device, const struct correlation *correlation)
{
	struct job job = { device, *correlation };
	lt_status status;

	for (int side = 0; side < WINDOW_AXES; side++) {
		int64_t first, count = find_span(correlation, side, &first);

		/* A chunk of an image may read nothing but padding. */
		if (!count)
			return correlate_by_product(device, correlation);
		view_narrow(&job.correlation.image, 2 + side, first, count, 1);
		job.correlation.sliding[side].origin -= first;
	}
	job.windows = view_numel(&correlation->out) / correlation->out.shape.dims[1];
	job.task_windows = ceil_div(TASK_TAPS, tap_count(correlation));
	status = make_filters(&job) ?: find_terms(&job);
	if (!status)
		team_run(device->node, ceil_div(job.windows, job.task_windows), add_task, &job);
	temporary_free(&job.terms, device);
	temporary_free(&job.filters, device);
	return status;
}
