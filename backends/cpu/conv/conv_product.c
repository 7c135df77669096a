/* SPDX-License-Identifier: MIT */
/* Convolution as a matrix product with a view of an image's windows. */
#include "cpu/conv/conv_product.h"

#include "core/error.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/gemm/gemm.h"
#include "cpu/runtime/commands.h"

/*
 * The operands of the products. With g groups, each of c channels in and o out:
 *
 *   windows  [g, n, d, h, w, c, kd, kh, kw]
 *   filters  [g, c, kd, kh, kw, o]
 *   pixels   [g, n, d, h, w, o]
 */

/* With this many windows in an image, packing the filters takes little of the time. */
enum { MANY_WINDOWS = 512 };

/* Views an image [n, g * o, d, h, w] as pixels. */
static struct view pixels_of(const struct view *image, int64_t groups)
{
	struct view pixels = *image;

	split_groups(&pixels, 1, groups);
	PERMUTE(&pixels, 1, 0, 3, 4, 5, 2);
	return pixels;
}

/*
 * Returns true if the windows are the pixels. The product reads such a matrix well in any layout.
 */
static bool is_pointwise(const struct correlation *job)
{
	for (int side = 0; side < WINDOW_AXES; side++)
		if (job->sliding[side].taps != 1 || job->sliding[side].stride != 1)
			return false;
	return true;
}

/* Returns true if each output's filter is dense, with its taps innermost. */
static bool has_taps_last(const struct view *filters)
{
	int64_t stride = 1;

	for (int axis = FILTER_OUTPUTS - 1; axis >= FILTER_INPUTS; axis--) {
		if (filters->shape.dims[axis] > 1 && filters->strides[axis] != stride)
			return false;
		stride *= filters->shape.dims[axis];
	}
	return true;
}

static lt_status multiply_windows(const struct device *device, const struct correlation *job,
				  struct view windows)
{
	struct view filters = job->filters, addend;
	struct view pixels = pixels_of(&job->out, filters.shape.dims[FILTER_GROUPS]);
	const struct view *bias = job->bias.storage ? &job->bias : NULL;

	/*
	 * The image is quickest to read with its channels innermost, and filters whose taps are
	 * innermost are quickest to pack in that order. The second matters only for small images.
	 */
	if (job->panel_width || !has_taps_last(&filters) ||
	    job->sliding[0].windows * job->sliding[1].windows * job->sliding[2].windows >=
		    MANY_WINDOWS) {
		PERMUTE(&windows, 0, 1, 2, 3, 4, 6, 7, 8, 5);
		PERMUTE(&filters, 0, 2, 3, 4, 1, 5);
	}
	if (bias) {
		addend = (struct view){ bias->storage,
					bias->offset,
					bias->dtype,
					pixels.shape,
					{ pixels.shape.dims[5], 0, 0, 0, 0, 1 } };
	}
	return cpu_gemm(device, &(struct gemm){ .batch_rank = 1,
						.row_rank = 1 + WINDOW_AXES,
						.a = &windows,
						.b = &filters,
						.c = &pixels,
						.addend = bias ? &addend : NULL,
						.epilogue = job->epilogue,
						.b_is_packed = job->panel_width });
}

lt_status correlate_by_product(const struct device *device, const struct correlation *correlation)
{
	struct temporary windows;
	lt_status status =
		grouped_windows(&windows, device, correlation, is_pointwise(correlation)) ?:
			multiply_windows(device, correlation, windows.view);

	temporary_free(&windows, device);
	return status;
}

/*
 * The product is computed as [g, kd, kh, kw, c, o], so that a tile's rows are neighbours in the
 * image and its columns are neighbours in y's gradient. It is then copied to the weight's layout.
 */
lt_status filter_grad_by_product(const struct device *device, const struct correlation *correlation)
{
	struct view filters = correlation->filters;
	struct view pixels = pixels_of(&correlation->out, filters.shape.dims[FILTER_GROUPS]);
	struct temporary windows, sums = { 0 };
	lt_status status;

	PERMUTE(&filters, 0, 2, 3, 4, 1, 5);
	sums.view = filters;
	row_major_strides(&sums.view.shape, sums.view.strides);
	status = grouped_windows(&windows, device, correlation, is_pointwise(correlation)) ?:
			 temporary_allocate(&sums, device);
	if (!status) {
		PERMUTE(&windows.view, 0, 6, 7, 8, 5, 1, 2, 3, 4);
		status = cpu_gemm(device, &(struct gemm){ .batch_rank = 1,
							  .row_rank = WINDOW_AXES + 1,
							  .a = &windows.view,
							  .b = &pixels,
							  .c = &sums.view });
	}
	if (!status)
		status = cpu_copy(device, &filters, &sums.view);
	temporary_free(&sums, device);
	temporary_free(&windows, device);
	return status;
}
