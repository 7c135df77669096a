/* SPDX-License-Identifier: MIT */
/* Pooling and its gradients, on images with their channels last. */
#include <string.h>

#include "core/util.h"
#include "cpu/map/epilogue.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"
#include "cpu/ukernels/conv/pooling.h"

/* One task covers about this many elements of x. */
enum { TASK_ELEMENTS = 1 << 14 };

struct pooling_job {
	const struct device *device;
	const struct epilogue *epilogue; /* optional */
	const struct window *window;
	pooling_kernel *kernel;
	/* In the pass that does not read x, `x` is x's gradient, which has the same shape. */
	const struct view *x, *y, *x_grad;
	/* Tasks share out the rows of `out`, which are numbered through the whole batch. */
	const struct view *out;
	bool overwrites;
	int64_t task_rows;
	/* The range of columns of windows whose taps all lie inside x. */
	int64_t inner_first, inner_end;
};

/* The taps of a window that fall in a range of positions, and the position of the first one. */
struct taps {
	int64_t first, end, position;
};

/* Counts the points 0, step, 2 * step and so on that lie below `limit`. */
static int64_t points_below(int64_t limit, int64_t step)
{
	return limit <= 0 ? 0 : step == 1 ? limit : ceil_div(limit, step);
}

static struct taps taps_within(const struct window *window, int axis, int64_t index, int64_t low,
			       int64_t high)
{
	int64_t origin = index * window->stride[axis] - window->padding[axis];
	int64_t dilation = window->dilation[axis], first = points_below(low - origin, dilation);

	return (struct taps){ first,
			      min64(window->kernel[axis], points_below(high - origin, dilation)),
			      origin + first * dilation };
}

/* Counts the windows along the axis whose tap number `tap` lies before `position`. */
static int64_t windows_before(const struct pooling_job *job, int axis, int64_t tap,
			      int64_t position)
{
	const struct window *window = job->window;
	int64_t limit = position + window->padding[axis] - tap * window->dilation[axis];

	return min64(job->y->shape.dims[2 + axis], points_below(limit, window->stride[axis]));
}

static char *pixel_at(const struct view *image, int64_t n, int64_t row, int64_t column)
{
	const int64_t *strides = image->strides;

	return view_data(image) + (n * strides[0] + row * strides[2] + column * strides[3]) *
					  dtypes[image->dtype].size;
}

static struct pooling_image image_at(const struct view *image, const struct window *window,
				     int64_t n, int64_t row, int64_t column)
{
	int64_t size = dtypes[image->dtype].size;
	int64_t down = image->shape.dims[2] > 1 ? image->strides[2] * size : 0;
	int64_t across = image->shape.dims[3] > 1 ? image->strides[3] * size : 0;

	return (struct pooling_image){ pixel_at(image, n, row, column),
				       window->stride[1] * across,
				       { window->dilation[0] * down, window->dilation[1] * across },
				       window->stride[0] * down };
}

/* Pools one row of windows. A gradient is written only to x's rows from `low` to `high` - 1. */
static void pool_row(const struct pooling_job *job, int64_t n, int64_t row, int64_t low,
		     int64_t high)
{
	const struct window *window = job->window;
	const int64_t *dims = job->x->shape.dims;
	struct taps down = taps_within(window, 0, row, 0, dims[2]);
	struct pooling_run run = { .channels = dims[1],
				   .y_stride = job->y->strides[3] * dtypes[job->y->dtype].size };

	run.overwrites = job->overwrites;
	run.window_step = window->stride[1];
	run.tap_steps[0] = window->dilation[0] * dims[3];
	run.tap_steps[1] = window->dilation[1];
	run.taps[0] = down.end - down.first;
	if (job->x_grad) {
		struct taps written = taps_within(window, 0, row, low, high);

		run.first_row = written.first - down.first;
		run.end_row = written.end - down.first;
	}
	for (int64_t column = 0; column < job->y->shape.dims[3]; column += run.windows) {
		struct taps across = taps_within(window, 1, column, 0, dims[3]);

		run.windows = column == job->inner_first ? max64(1, job->inner_end - column) : 1;
		run.taps[1] = across.end - across.first;
		run.x = image_at(job->x, window, n, down.position, across.position);
		run.position = down.position * dims[3] + across.position;
		run.y = pixel_at(job->y, n, row, column);
		if (job->x_grad)
			run.x_grad =
				image_at(job->x_grad, window, n, down.position, across.position);
		job->kernel(&run);
	}
}

/* A task owns some rows of x's gradient, and visits in order every window that may touch them. */
static void grad_rows(const struct pooling_job *job, int64_t n, int64_t low, int64_t high)
{
	const struct view *x_grad = job->x_grad;
	int64_t row_bytes =
		x_grad->shape.dims[1] * x_grad->shape.dims[3] * dtypes[x_grad->dtype].size;
	int64_t end = windows_before(job, 0, 0, high);

	if (!job->overwrites)
		memset(pixel_at(x_grad, n, low, 0), 0, (high - low) * row_bytes);
	for (int64_t row = windows_before(job, 0, job->window->kernel[0] - 1, low); row < end;
	     row++)
		pool_row(job, n, row, low, high);
}

static void pool_task(void *context, int64_t task, int worker)
{
	const struct pooling_job *job = context;
	int64_t height = job->out->shape.dims[2];
	int64_t end = min64((task + 1) * job->task_rows, job->out->shape.dims[0] * height);

	for (int64_t at = task * job->task_rows, count; at < end; at += count) {
		int64_t n = at / height, low = at % height;

		count = min64(end - at, height - low);
		if (job->x_grad)
			grad_rows(job, n, low, low + count);
		else
			for (int64_t row = low; row < low + count; row++)
				pool_row(job, n, row, 0, 0);
		if (job->epilogue)
			epilogue_run(job->epilogue, job->device, pixel_at(job->out, n, low, 0),
				     count * job->out->shape.dims[3], job->out->shape.dims[1]);
	}
}

static void run_job(struct pooling_job *job)
{
	const struct window *window = job->window;
	int64_t rows = job->out->shape.dims[0] * job->out->shape.dims[2];
	int64_t task_rows = ceil_div(TASK_ELEMENTS, ceil_div(view_numel(job->x), rows));

	/* A window that straddles two tasks is searched by both, so make such windows rare. */
	if (job->x_grad)
		task_rows = round_up(max64(task_rows, 4 * window->kernel[0]), window->stride[0]);
	job->task_rows = task_rows;
	job->inner_first = windows_before(job, 1, 0, 0);
	job->inner_end = windows_before(job, 1, window->kernel[1] - 1, job->x->shape.dims[3]);
	team_run(job->device->node, ceil_div(rows, task_rows), pool_task, job);
}

static bool covers_once(const struct pooling_job *job, int axis)
{
	const struct window *window = job->window;

	return window->stride[axis] == window->kernel[axis] && window->dilation[axis] == 1 &&
	       job->y->shape.dims[2 + axis] * window->kernel[axis] - window->padding[axis] >=
		       job->x->shape.dims[2 + axis];
}

/* Returns a dtype that has a pooling kernel and holds every value of `dtype`. */
static lt_dtype kernel_dtype(lt_dtype dtype)
{
	if (dtypes[dtype].size < 4)
		return is_float(dtype) ? LT_F32 : LT_I32;
	return dtype == LT_U32 ? LT_I64 : dtype;
}

lt_status cpu_pool(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0], *in[2] = { command->in[0], command->in[1] };
	struct pooling_job job = { .device = device, .window = &command->pool.window, .out = out };
	enum pool_pass pass = command->pool.pass;
	lt_dtype dtype = kernel_dtype(in[0]->dtype);
	struct temporary copies[2] = { 0 };
	struct epilogue prepared;
	lt_status status = LT_OK;

	if (pass != POOL_ARGMAX && out->dtype != dtype)
		return run_widened(device, command, dtype, cpu_pool) ?:
			       epilogue_finish(device, command, NULL);
	ASSUME(command->input_count <= 2);
	for (int i = 0; i < command->input_count && !status; i++) {
		if (in[i]->dtype != dtype || (in[i]->shape.dims[1] > 1 && in[i]->strides[1] != 1)) {
			status = temporary_copy(&copies[i], device, in[i], dtype, channels_last);
			in[i] = &copies[i].view;
		}
	}
	if (!status) {
		bool grad = pass == POOL_MAX_GRAD || pass == POOL_SUM_GRAD;

		job.kernel = pooling_kernels()->passes[pass][dtype];
		job.x = pass == POOL_SUM_GRAD ? out : in[grad];
		job.y = grad ? in[0] : out;
		job.x_grad = grad ? out : NULL;
		job.overwrites =
			pass == POOL_MAX_GRAD && covers_once(&job, 0) && covers_once(&job, 1);
		job.epilogue = epilogue_of(&prepared, command, 1);
		run_job(&job);
	}
	temporary_free(&copies[0], device);
	temporary_free(&copies[1], device);
	return status ?: epilogue_finish(device, command, job.epilogue);
}
