/* SPDX-License-Identifier: MIT */
/* Convolution and its gradients: each is a matrix product with a view of an image's windows. */
#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/conv/winograd.h"
#include "cpu/gemm/gemm.h"
#include "cpu/runtime/commands.h"

/*
 * The operands of the products. With g groups, each of c channels in and o out:
 *
 *   windows  [g, n, h, w, c, kh, kw]
 *   filters  [g, c, kh, kw, o]
 *   pixels   [g, n, h, w, o]
 *
 * A depthwise convolution, where c and o are 1, is instead one columnwise product over the groups.
 */

/*
 * About this many elements of the images are padded at once. If the filters are larger, their size
 * is used instead, because they are packed again for each chunk.
 */
enum { CHUNK_ELEMENTS = 1 << 19 };

/* With fewer terms in each sum, a weight's gradient does not repay Winograd's transform. */
enum { MIN_WINOGRAD_TERMS = 192 };

#define PERMUTE(view, ...) view_permute(view, (const int[]){ __VA_ARGS__ })

/* Splits an axis in two: the groups, and the channels of each. */
static void split_groups(struct view *view, int axis, int64_t groups)
{
	view_insert_axis(view, axis);
	view->shape.dims[axis] = groups;
	view->shape.dims[axis + 1] /= groups;
	view->strides[axis] = view->strides[axis + 1] * view->shape.dims[axis + 1];
}

static bool is_depthwise(const struct view *filters)
{
	const int64_t *dims = filters->shape.dims;

	return dims[0] > 1 && dims[1] == 1 && dims[4] == 1;
}

/* Views a weight [g * o, c, kh, kw] as filters. */
static struct view filters_of(const struct view *weight, int64_t groups)
{
	struct view filters = *weight;

	split_groups(&filters, 0, groups);
	PERMUTE(&filters, 0, 2, 3, 4, 1);
	return filters;
}

/* Views an image [n, g * o, h, w] as pixels. */
static struct view pixels_of(const struct view *image, int64_t groups)
{
	struct view pixels = *image;

	split_groups(&pixels, 1, groups);
	PERMUTE(&pixels, 1, 0, 3, 4, 2);
	return pixels;
}

static lt_status grouped_windows(struct temporary *windows, const struct device *device,
				 const struct view *image, const struct sliding sliding[2],
				 int64_t groups, bool depthwise)
{
	/* A columnwise product reads past the last channel, so it needs a padded copy. */
	TRY(windows_of(windows, device, image, sliding, depthwise));
	split_groups(&windows->view, 3, groups);
	PERMUTE(&windows->view, 3, 0, 1, 2, 4, 5, 6);
	if (depthwise)
		windows->view.shape.dims[0] = 1;
	return LT_OK;
}

static lt_status multiply_windows(const struct device *device, const struct correlation *job)
{
	struct view filters = job->filters;
	const struct view *bias = job->bias;
	bool depthwise = is_depthwise(&filters);
	int64_t groups = filters.shape.dims[0];
	struct view pixels = pixels_of(&job->out, depthwise ? 1 : groups), addend;
	struct temporary windows;
	lt_status status =
		grouped_windows(&windows, device, &job->image, job->sliding, groups, depthwise);

	if (status) {
		temporary_free(&windows, device);
		return status;
	}
	if (depthwise)
		view_swap_axes(&filters, 0, 4);
	/*
	 * The image is quickest to read with its channels innermost. That order is used unless the
	 * filters are dense with their taps innermost, which makes them quicker to pack.
	 */
	if (filters.strides[3] != 1 ||
	    filters.strides[1] != filters.shape.dims[2] * filters.shape.dims[3]) {
		PERMUTE(&windows.view, 0, 1, 2, 3, 5, 6, 4);
		PERMUTE(&filters, 0, 2, 3, 1, 4);
	}
	if (bias) {
		addend = (struct view){ bias->storage,
					bias->offset,
					bias->dtype,
					pixels.shape,
					{ pixels.shape.dims[4], 0, 0, 0, 1 } };
	}
	status = cpu_gemm(device, &(struct gemm){ .batch_rank = 1,
						  .row_rank = 3,
						  .a = &windows.view,
						  .b = &filters,
						  .c = &pixels,
						  .addend = bias ? &addend : NULL,
						  .epilogue = job->epilogue,
						  .columnwise = depthwise });
	temporary_free(&windows, device);
	return status;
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
static lt_status correlate_by_winograd(const struct device *device, const struct correlation *job)
{
	int64_t batch = job->out.shape.dims[0];
	_Atomic bool *non_finite = pool_allocate(device->pool, batch * sizeof(*non_finite));
	lt_status status;

	if (!non_finite)
		return failed();
	for (int64_t n = 0; n < batch; n++)
		atomic_init(&non_finite[n], false);
	status = winograd_correlate(device, job, non_finite);
	for (int64_t n = 0; n < batch && !status; n++) {
		if (non_finite[n]) {
			struct correlation one = some_images(job, n, 1);

			status = multiply_windows(device, &one);
		}
	}
	pool_free(device->pool, (void *)non_finite, batch * sizeof(*non_finite));
	return status;
}

/* Takes a few images at a time, so that their padded copy is still in a cache when it is read. */
static lt_status correlate(const struct device *device, const struct correlation *job)
{
	bool winograd = winograd_suits(job);
	int64_t batch = job->out.shape.dims[0];
	int64_t elements = max64(CHUNK_ELEMENTS, view_numel(&job->filters));
	int64_t chunk = ceil_div(batch, max64(1, view_numel(&job->image) / elements));

	/*
	 * Chunks of equal size are all summed in the same order, so an image's bits do not depend
	 * on its position in the batch.
	 */
	while (batch % chunk)
		chunk++;
	if (winograd && job->image.strides[1] == 1)
		chunk = batch;
	for (int64_t first = 0; first < batch; first += chunk) {
		struct correlation part = some_images(job, first, chunk);

		TRY((winograd ? correlate_by_winograd : multiply_windows)(device, &part));
	}
	return LT_OK;
}

static void forward_sliding(struct sliding sliding[2], const struct window *window,
			    const struct view *y)
{
	for (int i = 0; i < 2; i++)
		sliding[i] = (struct sliding){ .windows = y->shape.dims[2 + i],
					       .taps = window->kernel[i],
					       .origin = -window->padding[i],
					       .stride = window->stride[i],
					       .dilation = window->dilation[i] };
}

static lt_status forward(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->out[0], *command->in[0],
				   filters_of(command->in[1], command->conv.groups),
				   .bias = command->input_count > 2 ? command->in[2] : NULL };
	struct temporary dense_bias = { 0 };
	struct epilogue prepared;
	lt_status status = LT_OK;

	/* The epilogue can run block by block only if one product makes whole rows of pixels. */
	if (command->conv.groups == 1 || is_depthwise(&job.filters))
		job.epilogue = epilogue_of(&prepared, command, 1);
	forward_sliding(job.sliding, &command->conv.window, &job.out);
	if (job.bias && job.bias->strides[0] != 1) {
		status = temporary_copy(&dense_bias, device, job.bias, job.bias->dtype,
					(const int[]){ 0 });
		job.bias = &dense_bias.view;
	}
	if (!status)
		status = correlate(device, &job);
	temporary_free(&dense_bias, device);
	return status ?: epilogue_finish(device, command, job.epilogue);
}

/*
 * Makes one padded, channels-last copy of y's gradient for all the phases. An axis is left unpadded
 * if its padding would be longer than its data. `low` gets the position at which the copy starts.
 * The caller frees `padded`, even on failure.
 */
static lt_status pad_for_phases(struct temporary *padded, int64_t low[2],
				const struct device *device, const struct command *command)
{
	const struct window *window = &command->conv.window;
	struct sliding span[2];

	for (int i = 0; i < 2; i++) {
		int64_t kernel_span = (window->kernel[i] - 1) * window->dilation[i];
		int64_t extent = command->in[0]->shape.dims[2 + i], stride = window->stride[i];
		int64_t before = max64(kernel_span - window->padding[i], 0) / stride;
		int64_t last =
			(command->out[0]->shape.dims[2 + i] - 1 + window->padding[i]) / stride;
		int64_t after = max64(last + 1 - extent, 0);

		if (before + after > extent)
			before = after = 0;
		low[i] = -before;
		span[i] = (struct sliding){ before + extent + after, 1, -before, 1, 1 };
	}
	TRY(windows_of(padded, device, command->in[0], span, false));
	padded->view.shape.ndim = 4;
	PERMUTE(&padded->view, 0, 3, 1, 2);
	return LT_OK;
}

/* Each phase is a convolution of stride 1, so nothing is scattered and no zeros are interleaved. */
static lt_status input_grad(const struct device *device, const struct command *command)
{
	const struct window *window = &command->conv.window;
	int64_t down = min64(window->stride[0], command->out[0]->shape.dims[2]);
	int64_t across = min64(window->stride[1], command->out[0]->shape.dims[3]);
	struct view transposed = filters_of(command->in[1], command->conv.groups);
	struct temporary y_grad = { .view = *command->in[0] };
	int64_t low[2] = { 0 };
	lt_status status =
		down * across > 1 ? pad_for_phases(&y_grad, low, device, command) : LT_OK;

	view_swap_axes(&transposed, 1, 4);
	for (int64_t phase = 0; phase < down * across && !status; phase++) {
		struct correlation job = { *command->out[0], y_grad.view, transposed };

		for (int i = 0; i < 2; i++) {
			job.sliding[i] = select_phase(&job.out, &job.filters, window, i,
						      i ? phase % across : phase / across);
			job.sliding[i].origin -= low[i];
		}
		status = correlate(device, &job);
	}
	temporary_free(&y_grad, device);
	return status;
}

/*
 * The product is computed as [g, kh, kw, c, o], so that a tile's rows are neighbours in the image
 * and its columns are neighbours in y's gradient. It is then copied to the weight's layout.
 */
static lt_status weight_grad_by_windows(const struct device *device, const struct command *command)
{
	int64_t groups = command->conv.groups;
	struct view filters = filters_of(command->out[0], groups);
	bool depthwise = is_depthwise(&filters);
	struct view pixels = pixels_of(command->in[0], depthwise ? 1 : groups);
	struct temporary windows, sums = { 0 };
	struct sliding sliding[2];
	lt_status status;

	forward_sliding(sliding, &command->conv.window, command->in[0]);
	if (depthwise)
		view_swap_axes(&filters, 0, 4);
	PERMUTE(&filters, 0, 2, 3, 1, 4);
	sums.view = filters;
	row_major_strides(&sums.view.shape, sums.view.strides);
	status = grouped_windows(&windows, device, command->in[1], sliding, groups, depthwise);
	if (!status)
		status = temporary_allocate(&sums, device);
	if (!status) {
		PERMUTE(&windows.view, 0, 5, 6, 4, 1, 2, 3);
		status = cpu_gemm(device, &(struct gemm){ .batch_rank = 1,
							  .row_rank = 3,
							  .a = &windows.view,
							  .b = &pixels,
							  .c = &sums.view,
							  .columnwise = depthwise });
	}
	if (!status)
		status = cpu_copy(device, &filters, &sums.view);
	temporary_free(&sums, device);
	temporary_free(&windows, device);
	return status;
}

static lt_status weight_grad(const struct device *device, const struct command *command)
{
	struct correlation job = { *command->in[0], *command->in[1],
				   filters_of(command->out[0], command->conv.groups) };
	_Atomic bool non_finite = false;

	forward_sliding(job.sliding, &command->conv.window, &job.out);
	if (view_numel(&job.out) < MIN_WINOGRAD_TERMS * job.out.shape.dims[1] ||
	    !winograd_suits(&job))
		return weight_grad_by_windows(device, command);
	TRY(winograd_filter_grad(device, &job, &non_finite));
	return non_finite ? weight_grad_by_windows(device, command) : LT_OK;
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
