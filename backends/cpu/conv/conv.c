/* SPDX-License-Identifier: MIT */
/* Convolution and its gradients: cutting each pass into correlations, and choosing their method. */
#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/conv_product.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/winograd.h"
#include "cpu/runtime/commands.h"

/*
 * About this many elements of the images are copied at once, so that the copy is still in a cache
 * when it is read. If the filters are larger, their size is used instead, because they are packed
 * again for each chunk.
 */
enum { CHUNK_ELEMENTS = 1 << 19 };

/* A chunk of one image is at least this many windows' spans long, since neighbours overlap by one.
 */
enum { MIN_CHUNK_SPANS = 8 };

/* With fewer terms in each sum, a weight's gradient does not repay Winograd's transform. */
enum { MIN_WINOGRAD_TERMS = 192 };

typedef lt_status correlation_method(const struct device *device, const struct correlation *job);

/* Views a weight [g * o, c, kd, kh, kw] as filters. */
static struct view filters_of(const struct view *weight, int64_t groups)
{
	struct view filters = *weight;

	split_groups(&filters, 0, groups);
	PERMUTE(&filters, 0, 2, 3, 4, 5, 1);
	return filters;
}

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
	if (is_depthwise(&job->filters))
		return depthwise_correlate;
	if (winograd_suits(job))
		return correlate_by_tiles;
	return winograd_pairs_suit(job) ? correlate_by_pairs : correlate_by_product;
}

static lt_status correlate(const struct device *device, const struct correlation *job)
{
	correlation_method *method = choose_method(job);

	if (method != correlate_by_product && has_channels_last(&job->image))
		return method(device, job);
	return correlate_in_chunks(device, job, method);
}

/*
 * Points the job at the command's bias, if it has one, made dense and repeated `times` times. The
 * caller frees `copy`, even on failure.
 */
static lt_status take_bias(struct correlation *job, struct temporary *copy,
			   const struct device *device, const struct command *command,
			   int64_t times)
{
	struct view repeated;

	job->bias = command->input_count > 2 ? command->in[2] : NULL;
	if (!job->bias || (job->bias->strides[0] == 1 && times == 1))
		return LT_OK;
	repeated = *job->bias;
	view_broadcast(&repeated, &LT_SHAPE(times, repeated.shape.dims[0]));
	copy->view = repeated;
	row_major_strides(&copy->view.shape, copy->view.strides);
	job->bias = &copy->view;
	return temporary_allocate(copy, device) ?: cpu_copy(device, &copy->view, &repeated);
}

static lt_status forward(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->out[0], *command->in[0],
				   filters_of(command->in[1], command->conv.groups) };
	struct temporary bias = { 0 };
	struct epilogue prepared;
	lt_status status;

	/* The epilogue can run block by block only if one product makes whole rows of pixels. */
	if (command->conv.groups == 1 || is_depthwise(&job.filters))
		job.epilogue = epilogue_of(&prepared, command, 1);
	forward_sliding(job.sliding, &command->conv.window, &job.out);
	status = take_bias(&job, &bias, device, command, 1) ?: correlate(device, &job);
	temporary_free(&bias, device);
	return status ?: epilogue_finish(device, command, job.epilogue);
}

/*
 * Replaces y's gradient with one padded, channels-last copy for all the phases. An axis is left
 * unpadded if its padding would be longer than its data. Each sliding's origin gets the position in
 * the copy at which the data start. The caller frees `padded`, even on failure.
 */
static lt_status pad_for_phases(struct correlation *whole, struct temporary *padded,
				const struct device *device, const struct window *window)
{
	struct sliding span[WINDOW_AXES];

	if (is_depthwise(&whole->filters))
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
		span[i] = (struct sliding){ before + extent + after, 1, -before, 1, 1 };
	}
	TRY(windows_of(padded, device, &whole->image, span, false));
	whole->image = padded->view;
	whole->image.shape.ndim = IMAGE_AXES;
	PERMUTE(&whole->image, 0, 4, 1, 2, 3);
	return LT_OK;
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
static bool can_join_phases(const struct view *filters, const struct window *window)
{
	int64_t outputs = filters->shape.dims[FILTER_OUTPUTS];

	return filters->shape.dims[FILTER_GROUPS] == 1 && window->dilation[2] == 1 &&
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
static lt_status correlate_phases(const struct device *device, const struct correlation *whole,
				  const struct window *window)
{
	bool joins = can_join_phases(&whole->filters, window);
	int64_t phase[WINDOW_AXES] = { 0 };

	do {
		struct correlation job = *whole;

		for (int i = 0; i < WINDOW_AXES; i++) {
			job.sliding[i] = select_phase(&job.out, &job.filters, window, i, phase[i]);
			job.sliding[i].origin += whole->sliding[i].origin;
		}
		if (joins)
			phase[2] += join_phases(&job, whole, window, phase[2]) - 1;
		TRY(correlate(device, &job));
	} while (next_phase(phase, &whole->out, window));
	return LT_OK;
}

static lt_status input_grad(const struct device *device, const struct command *command)
{
	const struct window *window = &command->conv.window;
	struct correlation whole = { *command->out[0], *command->in[0],
				     filters_of(command->in[1], command->conv.groups) };
	struct temporary image = { 0 }, filters = { 0 }, bias = { 0 };
	lt_status status =
		take_bias(&whole, &bias, device, command, phase_count(&whole.out, window, 2));
	int64_t phases = 1;

	view_swap_axes(&whole.filters, FILTER_INPUTS, FILTER_OUTPUTS);
	for (int i = 0; i < WINDOW_AXES; i++)
		phases *= phase_count(&whole.out, window, i);
	if (!status && phases > 1)
		status = pad_for_phases(&whole, &image, device, window) ?:
				 arrange_for_phases(&whole.filters, &filters, device);
	if (!status)
		status = correlate_phases(device, &whole, window);
	temporary_free(&image, device);
	temporary_free(&filters, device);
	temporary_free(&bias, device);
	return status;
}

static lt_status weight_grad(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->in[0], *command->in[1],
				   filters_of(command->out[0], command->conv.groups) };
	_Atomic bool non_finite = false;

	forward_sliding(job.sliding, &command->conv.window, &job.out);
	if (is_depthwise(&job.filters))
		return depthwise_filter_grad(device, &job);
	if (view_numel(&job.out) < MIN_WINOGRAD_TERMS * job.out.shape.dims[1] ||
	    !winograd_suits(&job))
		return filter_grad_by_product(device, &job);
	TRY(winograd_filter_grad(device, &job, &non_finite));
	return non_finite ? filter_grad_by_product(device, &job) : LT_OK;
}

lt_status cpu_conv(const struct device *device, const struct command *command)
{
	static command_runner *const passes[] = {
		[CONV_FORWARD] = forward,
		[CONV_INPUT_GRAD] = input_grad,
		[CONV_WEIGHT_GRAD] = weight_grad,
	};
	lt_dtype dtype = command->out[0]->dtype;
	command_runner *pass = passes[command->conv.pass];

	if (dtype != compute_dtype(dtype))
		return run_widened(device, command, compute_dtype(dtype), pass) ?:
			       epilogue_finish(device, command, NULL);
	return pass(device, command);
}
