/* SPDX-License-Identifier: MIT */
/* Viewing an image as a convolution's windows, through a padded copy if necessary. */
#include "cpu/conv/conv_windows.h"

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
	int64_t extent;
	bool listed;
};

struct padding_job {
	const struct view *image, *copy; /* [n, c, d, h, w] and [n, d, h, w, c] */
	int padding;			 /* the value of each of its bytes */
	struct copied_axis axes[WINDOW_AXES];
	/* Only the padding is written. A transposing copy fills in the pixels afterwards. */
	bool padding_only;
	int64_t pixels, task_pixels;
};

static bool pixels_alias(const struct view *image)
{
	return image->shape.dims[1] * dtypes[image->dtype].size % ALIASING_BYTES == 0;
}

static int64_t source_of(const struct copied_axis *axis, int64_t position)
{
	const struct sliding *sliding = &axis->sliding;

	if (!axis->listed)
		return sliding->origin + position;
	return sliding->origin + position / sliding->taps * sliding->stride +
	       position % sliding->taps * sliding->dilation;
}

/* Takes a channel at a time, since there are usually few of them, and each is dense. */
static inline void interleave(char *to, int64_t pitch, const char *from, const struct view *image,
			      int64_t count, int64_t size)
{
	int64_t channels = image->shape.dims[1], channel_stride = image->strides[1],
		stride = image->strides[4];

	for (int64_t c = 0; c < channels; c++, to += size, from += channel_stride * size) {
		_Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
			memcpy(to + i * pitch * size, from + i * stride * size, size);
	}
}

static void copy_pixels(char *to, const char *from, const struct padding_job *job, int64_t count)
{
	const struct view *image = job->image;
	int64_t pitch = job->copy->strides[3];
	int64_t size = dtypes[image->dtype].size, channels = image->shape.dims[1];

	if (has_channels_last(image) && image->strides[4] == channels && pitch == channels)
		memcpy(to, from, count * channels * size);
	else if (has_channels_last(image))
		for (; count--; to += pitch * size, from += image->strides[4] * size)
			memcpy(to, from, channels * size);
	else if (size == 1)
		interleave(to, pitch, from, image, count, 1);
	else if (size == sizeof(uint16_t))
		interleave(to, pitch, from, image, count, sizeof(uint16_t));
	else if (size == sizeof(float))
		interleave(to, pitch, from, image, count, sizeof(float));
	else
		interleave(to, pitch, from, image, count, sizeof(double));
}

/* Writes the positions from `first` to `end` - 1 of a row of the copy, starting at `to`. */
static void pad_row(const struct padding_job *job, char *to, const char *from, int64_t first,
		    int64_t end)
{
	const struct view *image = job->image;
	const struct copied_axis *across = &job->axes[2];
	int64_t size = dtypes[image->dtype].size, pixel = job->copy->strides[3] * size;
	int64_t width = image->shape.dims[4];

	for (int64_t position = first, run; position < end; position += run, to += run * pixel) {
		int64_t x = source_of(across, position);

		run = across->listed ? 1 : end - position;
		if (x < width)
			run = min64(run, x < 0 ? -x : width - x);
		if (x < 0 || x >= width)
			memset(to, job->padding, run * pixel);
		else if (!job->padding_only)
			copy_pixels(to, from + x * image->strides[4] * size, job, run);
	}
}

/* Finds the image's row that a row of the copy holds. Returns NULL if that is all padding. */
static const char *source_row(const struct padding_job *job, int64_t row)
{
	const struct view *image = job->image;
	int64_t offset = 0;

	for (int side = 1; side >= 0; side--) {
		int64_t position = source_of(&job->axes[side], row % job->axes[side].extent);

		if (position < 0 || position >= image->shape.dims[2 + side])
			return NULL;
		offset += position * image->strides[2 + side];
		row /= job->axes[side].extent;
	}
	return view_data(image) + (offset + row * image->strides[0]) * dtypes[image->dtype].size;
}

static void pad_task(void *context, int64_t task, int worker)
{
	const struct padding_job *job = context;
	int64_t pixel = job->copy->strides[3] * dtypes[job->copy->dtype].size;
	int64_t width = job->axes[2].extent,
		end = min64((task + 1) * job->task_pixels, job->pixels);

	for (int64_t at = task * job->task_pixels, count; at < end; at += count) {
		const char *from = source_row(job, at / width);
		char *to = view_data(job->copy) + at * pixel;
		int64_t first = at % width;

		count = min64(end - at, width - first);
		if (from)
			pad_row(job, to, from, first, first + count);
		else
			memset(to, job->padding, count * pixel);
	}
}

/*
 * Copies the image's pixels into the padded copy. No axis is listed, so the target is a plain view
 * of the copy.
 */
static lt_status transpose_pixels(const struct device *device, const struct padding_job *job)
{
	struct view from = *job->image, to = *job->copy;

	PERMUTE(&to, 0, 4, 1, 2, 3);
	for (int i = 0; i < WINDOW_AXES; i++) {
		int64_t origin = job->axes[i].sliding.origin, first = max64(origin, 0);
		int64_t count = min64(origin + job->axes[i].extent, from.shape.dims[2 + i]) - first;

		if (count <= 0)
			return LT_OK;
		view_narrow(&from, 2 + i, first, count, 1);
		view_narrow(&to, 2 + i, first - origin, count, 1);
	}
	return cpu_copy(device, &to, &from);
}

static lt_status make_padded_copy(struct temporary *copy, const struct device *device,
				  struct padding_job *job)
{
	const struct view *image = job->image;
	int64_t size = dtypes[image->dtype].size, channels = image->shape.dims[1];
	struct view *view = &copy->view;

	view->shape = LT_SHAPE(image->shape.dims[0], 0, 0, 0, channels);
	job->padding_only = channels >= MIN_TRANSPOSED_CHANNELS && !has_channels_last(image);
	for (int i = 0; i < WINDOW_AXES; i++) {
		struct copied_axis *axis = &job->axes[i];

		axis->extent = covered_extent(&axis->sliding);
		axis->listed = axis->sliding.windows <= (axis->extent - 1) / axis->sliding.taps;
		if (axis->listed)
			axis->extent = axis->sliding.windows * axis->sliding.taps;
		job->padding_only &= !axis->listed;
		view->shape.dims[1 + i] = axis->extent;
	}
	if (pixels_alias(image))
		view->shape.dims[4] += CACHE_LINE / size;
	TRY(check_result_shape("the padded image of a convolution", &view->shape));
	row_major_strides(&view->shape, view->strides);
	TRY(temporary_allocate(copy, device));
	view->shape.dims[4] = channels;
	job->copy = view;
	job->pixels = view_numel(view) / channels;
	job->task_pixels = ceil_div(TASK_BYTES, view->strides[3] * size);
	team_run(device->node, ceil_div(job->pixels, job->task_pixels), pad_task, job);
	return job->padding_only ? transpose_pixels(device, job) : LT_OK;
}

/*
 * Turns a view of pixels [n, d, h, w, c], which starts at each axis's origin, into one of windows.
 */
static void slide_over(struct view *view, const struct copied_axis *axes)
{
	for (int i = 0; i < WINDOW_AXES; i++) {
		const struct sliding *sliding = &axes[i].sliding;
		int64_t pitch = view->strides[1 + i];
		int64_t stride = axes[i].listed ? sliding->taps : sliding->stride;
		int64_t dilation = axes[i].listed ? 1 : sliding->dilation;

		view->shape.dims[1 + i] = sliding->windows;
		view->shape.dims[IMAGE_AXES + i] = sliding->taps;
		view->strides[1 + i] = sliding->windows > 1 ? stride * pitch : 0;
		view->strides[IMAGE_AXES + i] = sliding->taps > 1 ? dilation * pitch : 0;
	}
	view->shape.ndim = IMAGE_AXES + WINDOW_AXES;
}

/* Sets windows->view to [n, three axes of windows, c, three axes of taps]. */
static lt_status windows_of(struct temporary *windows, const struct device *device,
			    const struct view *image, const struct sliding *sliding, int padding,
			    bool must_copy)
{
	struct padding_job job = { image, .padding = padding,
				   .axes = { { sliding[0] }, { sliding[1] }, { sliding[2] } } };
	struct view *view = &windows->view;
	bool is_empty = !image->shape.dims[0] || !image->shape.dims[1];

	*windows = (struct temporary){ .view = *image };
	view_permute(view, channels_last);
	for (int i = 0; i < WINDOW_AXES; i++) {
		is_empty |= !sliding[i].taps;
		must_copy |= leaves_image(&sliding[i], image->shape.dims[2 + i]);
	}
	if (is_empty) {
		memset(view->strides, 0, sizeof(view->strides));
	} else if (must_copy) {
		TRY(make_padded_copy(windows, device, &job));
	} else {
		for (int i = 0; i < WINDOW_AXES; i++)
			view_narrow(view, 1 + i, sliding[i].origin, covered_extent(&sliding[i]), 1);
	}
	slide_over(view, job.axes);
	return LT_OK;
}

lt_status grouped_windows(struct temporary *windows, const struct device *device,
			  const struct correlation *job, bool takes_any_layout)
{
	TRY(windows_of(windows, device, &job->image, job->sliding, padding_byte(job),
		       job->must_copy || !(takes_any_layout || has_channels_last(&job->image))));
	split_groups(&windows->view, 4, job->filters.shape.dims[FILTER_GROUPS]);
	PERMUTE(&windows->view, 4, 0, 1, 2, 3, 5, 6, 7, 8);
	return LT_OK;
}

lt_status pad_image(struct view *image, const int64_t *first, const int64_t *extents,
		    bool must_copy, struct temporary *copy, const struct device *device)
{
	struct sliding pixels[WINDOW_AXES];

	for (int i = 0; i < WINDOW_AXES; i++)
		pixels[i] = (struct sliding){ extents[i], 1, first[i], 1, 1 };
	TRY(windows_of(copy, device, image, pixels, 0, must_copy || !has_channels_last(image)));
	*image = copy->view;
	image->shape.ndim = IMAGE_AXES;
	PERMUTE(image, 0, 4, 1, 2, 3);
	return LT_OK;
}

lt_status put_channels_last(struct view *image, struct temporary *copy, const struct device *device)
{
	if (has_channels_last(image))
		return LT_OK;
	/* A padded copy leaves gaps between such pixels, but cannot keep a broadcast axis. */
	if (pixels_alias(image) && !view_may_repeat(image))
		return pad_image(image, (const int64_t[WINDOW_AXES]){ 0 }, &image->shape.dims[2],
				 true, copy, device);
	TRY(temporary_copy(copy, device, image, image->dtype, channels_last));
	*image = copy->view;
	return LT_OK;
}

lt_status repeat_along(struct view *view, int axis, enum repetition repetition, int64_t times,
		       struct temporary *copy, const struct device *device)
{
	int last = view->shape.ndim - 1, added = last + (repetition == REPEAT_EACH);

	for (int i = axis; i < last; i++)
		view_swap_axes(view, i, i + 1);
	view_insert_axis(view, added);
	view->shape.dims[added] = times;
	view->strides[added] = 0;
	copy->view = *view;
	TRY(check_result_shape("a copy for a convolution", &view->shape));
	row_major_strides(&view->shape, copy->view.strides);
	TRY(temporary_allocate(copy, device));
	TRY(cpu_copy(device, &copy->view, view));
	*view = copy->view;
	view->shape.dims[last + 1] *= view->shape.dims[last];
	view_remove_axis(view, last);
	for (int i = last; i > axis; i--)
		view_swap_axes(view, i, i - 1);
	return LT_OK;
}
