/* SPDX-License-Identifier: MIT */
/* Multiplying each pixel by all the taps of the last side at once, and adding up each window's. */
#include "cpu/conv/few_outputs.h"

#include "core/error.h"
#include "cpu/conv/conv_product.h"
#include "cpu/gemm/gemm_axes.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"
#include "cpu/ukernels/gemm/gemm.h"

enum {
	/* The costs, in multiply-adds of vectors, of storing a pixel's terms and of adding one. */
	PIXEL_COST = 8,
	TERM_COST = 3,

	TASK_TERMS = 1 << 15,
};

struct job {
	const struct device *device;
	const struct correlation *correlation;
	struct axes rows; /* those of the output */
	struct temporary filters;
	/* This is [n, taps * o, d, h, columns], for the image's columns from `first_column` on. */
	struct temporary terms;
	int64_t first_column, columns;
	int64_t windows, task_windows;
};

/* Finds the columns that the windows read. Those in the padding add nothing. */
static int64_t find_columns(const struct correlation *correlation, int64_t *first)
{
	const struct sliding *across = &correlation->sliding[2];

	*first = max64(across->origin, 0);
	return min64(across->origin + covered_extent(across), correlation->image.shape.dims[4]) -
	       *first;
}

bool few_outputs_suit(const struct correlation *correlation)
{
	const struct sliding *sliding = correlation->sliding, *across = &sliding[2];
	const int64_t *dims = correlation->filters.shape.dims, outputs = dims[FILTER_OUTPUTS];
	int64_t lanes = gemm_kernels()->of[LT_F32]->lanes, first;
	double depth = (double)dims[FILTER_INPUTS] * sliding[0].taps * sliding[1].taps;
	double columns = find_columns(correlation, &first);
	double terms = (double)across->windows * across->taps;

	return correlation->out.dtype == LT_F32 && dims[FILTER_GROUPS] == 1 &&
	       2 * outputs <= lanes && columns > 0 &&
	       columns * (depth * ceil_div(across->taps * outputs, lanes) + PIXEL_COST) +
			       terms * outputs * TERM_COST <
		       0.8 * terms * depth;
}

/* Adds up the terms of `count` windows of one row, from window `first` on. */
static void add_terms(const struct job *job, int64_t row, int64_t first, int64_t count)
{
	const struct view *out = &job->correlation->out;
	const struct sliding across = job->correlation->sliding[2];
	const int64_t outputs = out->shape.dims[1], pixel = across.taps * outputs;
	const int64_t columns = job->columns, step = across.dilation * pixel + outputs;
	const float *terms = (const float *)view_data(&job->terms.view) + row * columns * pixel;
	const float *bias = bias_data(job->correlation);
	float *to = (float *)(view_data(out) + axes_offset(&job->rows, row));

	for (int64_t window = first; window < first + count; window++) {
		int64_t column = across.origin + window * across.stride - job->first_column;
		int64_t tap = 0, end = across.taps;

		if (unlikely(column < 0))
			tap = ceil_div(-column, across.dilation);
		if (unlikely(column + (end - 1) * across.dilation >= columns))
			end = ceil_div(max64(columns - column, 0), across.dilation);
		for (int64_t output = 0; output < outputs; output++) {
			float sum = bias ? bias[output] : 0;

			for (int64_t t = tap; t < end; t++)
				sum += terms[column * pixel + t * step + output];
			to[window * out->strides[4] + output] = sum;
		}
	}
}

static void add_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct correlation *correlation = job->correlation;
	int64_t width = correlation->sliding[2].windows, outputs = correlation->out.shape.dims[1];
	int64_t first = task * job->task_windows,
		end = min64(first + job->task_windows, job->windows);

	for (int64_t at = first, count; at < end; at += count) {
		count = min64(end - at, width - at % width);
		add_terms(job, at / width, at % width, count);
	}
	if (correlation->epilogue)
		epilogue_run(correlation->epilogue, job->device,
			     view_data(&correlation->out) + first * outputs * sizeof(float),
			     end - first, outputs);
}

/* The copy of the filters is frozen, so that the product's order does not depend on `columns`. */
static lt_status find_terms(struct job *job)
{
	struct correlation product = *job->correlation;
	const struct view *given = &job->correlation->filters;
	struct view *filters = &job->filters.view, *terms = &job->terms.view;
	int64_t *dims = product.filters.shape.dims;

	*filters = (struct view){ .dtype = LT_F32, .shape = given->shape };
	row_major_strides(&filters->shape, filters->strides);
	TRY(temporary_allocate(&job->filters, job->device));
	TRY(cpu_copy(job->device, filters, given));
	storage_freeze(&job->filters.storage);
	product.filters = *filters;
	dims[FILTER_OUTPUTS] *= dims[FILTER_TAPS + 2];
	dims[FILTER_TAPS + 2] = 1;

	*terms = (struct view){ .dtype = LT_F32, .shape = product.out.shape };
	terms->shape.dims[1] = dims[FILTER_OUTPUTS];
	terms->shape.dims[4] = job->columns;
	TRY(check_result_shape("the terms of a convolution", &terms->shape));
	view_set_dense(terms, channels_last);
	TRY(temporary_allocate(&job->terms, job->device));
	product.out = *terms;

	product.sliding[2] = (struct sliding){ job->columns, 1, job->first_column, 1, 1 };
	product.bias.storage = NULL;
	product.epilogue = NULL;
	product.must_copy = false;
	return correlate_by_product(job->device, &product);
}

lt_status few_outputs_correlate(const struct device *device, const struct correlation *correlation)
{
	struct job job = { device, correlation };
	struct view rows = correlation->out;
	lt_status status;

	job.columns = find_columns(correlation, &job.first_column);
	/* A chunk of an image may read nothing but padding. */
	if (job.columns <= 0)
		return correlate_by_product(device, correlation);
	view_remove_axis(&rows, 1);
	axes_of(&job.rows, &rows, 0, WINDOW_AXES);
	job.windows = view_numel(&rows);
	job.task_windows =
		ceil_div(TASK_TERMS, correlation->sliding[2].taps * correlation->out.shape.dims[1]);
	status = find_terms(&job);
	if (!status)
		team_run(device->node, ceil_div(job.windows, job.task_windows), add_task, &job);
	temporary_free(&job.terms, device);
	temporary_free(&job.filters, device);
	return status;
}
