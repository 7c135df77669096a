/* SPDX-License-Identifier: MIT */
/* Viewing an image as a convolution's windows, through a padded copy if necessary. */
#include "cpu/conv/conv_windows.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"

enum {
	TASK_BYTES = 32 * KiB,

	/*
	 * Pixels that lie a multiple of this many bytes apart would all map to a few sets of the L1
	 * cache, so a gap is left after each.
	 */
	ALIASING_BYTES = 512,

	/* Fewer channels do not fill a vector, so a transposing copy would not pay. */
	MIN_TRANSPOSED_CHANNELS = 8,
};

/*
 * One axis of the padded copy. It normally spans every position that the windows cover. If the
 * windows are so sparse that storing each one's taps in turn is shorter, the axis is `listed` in
 * that way, so a huge padding or dilation costs no memory.
 */
struct copied_axis {
	struct sliding sliding;
	int64_t low, extent; /* the first position in the image, and the copy's length */
	bool listed;
};

struct padding_job {
	const struct view *image, *copy; /* [n, c, h, w] and [n, h, w, c] */
	struct copied_axis axes[2];
	/* Only the padding is written. A transposing copy fills in the pixels afterwards. */
	bool zeros_only;
	int64_t task_rows;
};

static struct copied_axis span_of(const struct sliding *sliding)
{
	int64_t kernel_span = (sliding->taps - 1) * sliding->dilation;

	return (struct copied_axis){
		.sliding = *sliding,
		.low = sliding->origin + min64(kernel_span, 0),
		.extent = (sliding->windows - 1) * sliding->stride + llabs(kernel_span) + 1,
	};
}

static int64_t source_of(const struct copied_axis *axis, int64_t position)
{
	const struct sliding *sliding = &axis->sliding;

	if (!axis->listed)
		return axis->low + position;
	return sliding->origin + position / sliding->taps * sliding->stride +
	       position % sliding->taps * sliding->dilation;
}

static inline void gather(char *to, const char *from, int64_t stride, int64_t count, int64_t size)
{
	for (int64_t i = 0; i < count; i++)
		memcpy(to + i * size, from + i * stride * size, size);
}

static void copy_pixels(char *to, const char *from, const struct padding_job *job, int64_t count)
{
	const struct view *image = job->image;
	int64_t pitch = job->copy->strides[2];
	int64_t size = dtypes[image->dtype].size, channels = image->shape.dims[1];
	bool dense = channels == 1 || image->strides[1] == 1;

	if (dense && image->strides[3] == channels && pitch == channels) {
		memcpy(to, from, count * channels * size);
		return;
	}
	for (; count--; to += pitch * size, from += image->strides[3] * size) {
		if (dense)
			memcpy(to, from, channels * size);
		else if (size == sizeof(float))
			gather(to, from, image->strides[1], channels, sizeof(float));
		else
			gather(to, from, image->strides[1], channels, sizeof(double));
	}
}

static void pad_row(const struct padding_job *job, char *to, const char *from)
{
	const struct view *image = job->image;
	const struct copied_axis *across = &job->axes[1];
	int64_t size = dtypes[image->dtype].size, pixel = job->copy->strides[2] * size;
	int64_t width = image->shape.dims[3];

	for (int64_t position = 0, run; position < across->extent; position += run) {
		int64_t x = source_of(across, position);

		run = across->listed ? 1 : across->extent - position;
		if (x < width)
			run = min64(run, x < 0 ? -x : width - x);
		if (x < 0 || x >= width)
			memset(to + position * pixel, 0, run * pixel);
		else if (!job->zeros_only)
			copy_pixels(to + position * pixel, from + x * image->strides[3] * size, job,
				    run);
	}
}

static void pad_task(void *context, int64_t task, int worker)
{
	const struct padding_job *job = context;
	const struct view *image = job->image;
	int64_t size = dtypes[image->dtype].size, row_bytes = job->copy->strides[1] * size;
	int64_t height = job->axes[0].extent;
	int64_t end = min64((task + 1) * job->task_rows, image->shape.dims[0] * height);

	for (int64_t row = task * job->task_rows; row < end; row++) {
		int64_t n = row / height, y = source_of(&job->axes[0], row % height);
		char *to = view_data(job->copy) + row * row_bytes;

		if (y < 0 || y >= image->shape.dims[2])
			memset(to, 0, row_bytes);
		else
			pad_row(job, to,
				view_data(image) +
					(n * image->strides[0] + y * image->strides[2]) * size);
	}
}

/*
 * Copies the image's pixels into the padded copy. Neither axis is listed, so the target is a plain
 * view of the copy.
 */
static lt_status transpose_pixels(const struct device *device, const struct padding_job *job)
{
	struct view from = *job->image, to = *job->copy;

	view_permute(&to, (const int[]){ 0, 3, 1, 2 });
	for (int i = 0; i < 2; i++) {
		const struct copied_axis *axis = &job->axes[i];
		int64_t first = max64(axis->low, 0);
		int64_t count = min64(axis->low + axis->extent, from.shape.dims[2 + i]) - first;

		if (count <= 0)
			return LT_OK;
		view_narrow(&from, 2 + i, first, count, 1);
		view_narrow(&to, 2 + i, first - axis->low, count, 1);
	}
	return cpu_copy(device, &to, &from);
}

static lt_status make_padded_copy(struct temporary *copy, const struct device *device,
				  struct padding_job *job)
{
	const struct view *image = job->image;
	int64_t size = dtypes[image->dtype].size;
	struct view *view = &copy->view;

	for (int i = 0; i < 2; i++) {
		struct copied_axis *axis = &job->axes[i];

		axis->listed = axis->sliding.windows <= (axis->extent - 1) / axis->sliding.taps;
		if (axis->listed)
			axis->extent = axis->sliding.windows * axis->sliding.taps;
	}
	view->shape = LT_SHAPE(image->shape.dims[0], job->axes[0].extent, job->axes[1].extent,
			       image->shape.dims[1]);
	if (view->shape.dims[3] * size % ALIASING_BYTES == 0)
		view->shape.dims[3] += CACHE_LINE / size;
	TRY(check_result_shape("the padded image of a convolution", &view->shape));
	row_major_strides(&view->shape, view->strides);
	TRY(temporary_allocate(copy, device));
	view->shape.dims[3] = image->shape.dims[1];
	job->copy = view;
	job->zeros_only = image->shape.dims[1] >= MIN_TRANSPOSED_CHANNELS &&
			  image->strides[1] != 1 && !job->axes[0].listed && !job->axes[1].listed;
	job->task_rows = ceil_div(TASK_BYTES, view->strides[1] * size);
	team_run(device->node, ceil_div(view->shape.dims[0] * view->shape.dims[1], job->task_rows),
		 pad_task, job);
	return job->zeros_only ? transpose_pixels(device, job) : LT_OK;
}

/* Turns a view of pixels [n, h, w, c], which starts at each axis's `low`, into one of windows. */
static void slide_over(struct view *view, const struct copied_axis axes[2])
{
	for (int i = 0; i < 2; i++) {
		const struct sliding *sliding = &axes[i].sliding;
		int64_t pitch = view->strides[1 + i];

		view->shape.dims[1 + i] = sliding->windows;
		view->shape.dims[4 + i] = sliding->taps;
		if (axes[i].listed) {
			view->strides[1 + i] = sliding->taps * pitch;
			view->strides[4 + i] = pitch;
			continue;
		}
		view->strides[1 + i] = sliding->windows > 1 ? sliding->stride * pitch : 0;
		view->strides[4 + i] = sliding->taps > 1 ? sliding->dilation * pitch : 0;
		view->offset += (sliding->origin - axes[i].low) * pitch * dtypes[view->dtype].size;
	}
	view->shape.ndim = 6;
}

lt_status windows_of(struct temporary *windows, const struct device *device,
		     const struct view *image, const struct sliding sliding[2], bool must_copy)
{
	struct padding_job job = { image, .axes = { span_of(&sliding[0]), span_of(&sliding[1]) } };
	const int64_t *dims = image->shape.dims;
	struct view *view = &windows->view;

	*windows = (struct temporary){ .view = *image };
	view->shape = LT_SHAPE(dims[0], sliding[0].windows, sliding[1].windows, dims[1],
			       sliding[0].taps, sliding[1].taps);
	if (!view_numel(view)) {
		memset(view->strides, 0, sizeof(view->strides));
		return LT_OK;
	}
	must_copy |= dims[1] > 1 && image->strides[1] != 1;
	for (int i = 0; i < 2; i++)
		must_copy |=
			job.axes[i].low < 0 || job.axes[i].low + job.axes[i].extent > dims[2 + i];
	if (must_copy) {
		TRY(make_padded_copy(windows, device, &job));
	} else {
		for (int i = 0; i < 2; i++) {
			view->strides[1 + i] = image->strides[2 + i];
			view->offset +=
				job.axes[i].low * image->strides[2 + i] * dtypes[view->dtype].size;
		}
		view->strides[3] = 1;
	}
	slide_over(view, job.axes);
	return LT_OK;
}
