/* SPDX-License-Identifier: MIT */
/* Pooling and its gradients, on images with their channels last. */
#include <string.h>

#include "core/util.h"
#include "cpu/conv/correlation.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"
#include "cpu/ukernels/conv/pooling.h"

/* One task covers about this many elements of x. */
enum { TASK_ELEMENTS = 1 << 14 };

struct pooling_job {
	const struct device *device;
	const struct epilogue *epilogue; /* optional */
	struct window window;
	pooling_kernel *kernel;
	/* In the passes that write x's gradient, `out` is that, and `x` has its shape. */
	struct view x, y, out;
	bool is_grad, overwrites;
	/* Tasks share out the planes of `out`, which are numbered through the whole batch. */
	int64_t task_planes;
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

static inline struct taps taps_within(const struct window *window, int axis, int64_t index,
				      int64_t low, int64_t high)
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
	const struct window *window = &job->window;
	int64_t limit = position + window->padding[axis] - tap * window->dilation[axis];

	return min64(job->y.shape.dims[2 + axis], points_below(limit, window->stride[axis]));
}

static char *pixel_at(const struct view *image, int64_t n, int64_t plane, int64_t row,
		      int64_t column)
{
	const int64_t *strides = image->strides;

	return view_data(image) +
	       (n * strides[0] + plane * strides[2] + row * strides[3] + column * strides[4]) *
		       dtypes[image->dtype].size;
}

/* Returns the image's strides as the kernels take them, with no data yet. */
static struct pooling_image strides_of(const struct view *image, const struct window *window)
{
	struct pooling_image result = { 0 };

	for (int axis = 0; axis < WINDOW_AXES; axis++) {
		int64_t stride = image->shape.dims[2 + axis] > 1 ?
					 image->strides[2 + axis] * dtypes[image->dtype].size :
					 0;

		result.tap_strides[axis] = window->dilation[axis] * stride;
		if (axis == 2)
			result.window_stride = window->stride[axis] * stride;
		else if (stride)
			result.below = window->stride[axis] * stride;
	}
	return result;
}

/* Pools one row of windows. `run` already describes their planes, which start at `plane` of x. */
static void pool_row(const struct pooling_job *job, struct pooling_run *run, int64_t n,
		     int64_t y_plane, int64_t plane, int64_t row)
{
	const int64_t *dims = job->x.shape.dims;
	struct taps down = taps_within(&job->window, 1, row, 0, dims[3]);

	run->taps[1] = down.end - down.first;
	for (int64_t column = 0; column < job->y.shape.dims[4]; column += run->windows) {
		struct taps across = taps_within(&job->window, 2, column, 0, dims[4]);

		run->windows = column == job->inner_first ? max64(1, job->inner_end - column) : 1;
		run->taps[2] = across.end - across.first;
		run->x.data = pixel_at(&job->x, n, plane, down.position, across.position);
		run->position = (plane * dims[3] + down.position) * dims[4] + across.position;
		run->y = pixel_at(&job->y, n, y_plane, row, column);
		if (job->is_grad)
			run->x_grad.data =
				pixel_at(&job->out, n, plane, down.position, across.position);
		job->kernel(run);
	}
}

/* Pools one plane of windows. A gradient is written only to x's planes from `low` to `high` - 1. */
static void pool_plane(const struct pooling_job *job, struct pooling_run *run, int64_t n,
		       int64_t plane, int64_t low, int64_t high)
{
	struct taps inside = taps_within(&job->window, 0, plane, 0, job->x.shape.dims[2]);

	run->taps[0] = inside.end - inside.first;
	if (job->is_grad) {
		struct taps written = taps_within(&job->window, 0, plane, low, high);

		run->first_plane = written.first - inside.first;
		run->end_plane = written.end - inside.first;
	}
	for (int64_t row = 0; row < job->y.shape.dims[3]; row++)
		pool_row(job, run, n, plane, inside.position, row);
}

/* Returns a run with the fields that all of the job's runs share. */
static struct pooling_run start_run(const struct pooling_job *job)
{
	const struct window *window = &job->window;
	const int64_t *dims = job->x.shape.dims;

	return (struct pooling_run){
		.channels = dims[1],
		.x = strides_of(&job->x, window),
		.y_stride = job->y.strides[4] * dtypes[job->y.dtype].size,
		.x_grad = strides_of(&job->out, window),
		.overwrites = job->overwrites,
		.window_step = window->stride[2],
		.tap_steps = { window->dilation[0] * dims[3] * dims[4],
			       window->dilation[1] * dims[4], window->dilation[2] },
	};
}

/*
 * A task that owns some planes of x's gradient visits, in order, every window that may touch them.
 */
static void pool_task(void *context, int64_t task, int worker)
{
	const struct pooling_job *job = context;
	const int64_t *dims = job->out.shape.dims;
	int64_t end = min64((task + 1) * job->task_planes, dims[0] * dims[2]);
	struct pooling_run run = start_run(job);

	for (int64_t at = task * job->task_planes, count; at < end; at += count) {
		int64_t n = at / dims[2], low = at % dims[2], high = min64(low + end - at, dims[2]);
		int64_t first = low, last = high, pixels = (high - low) * dims[3] * dims[4];
		char *out = pixel_at(&job->out, n, low, 0, 0);

		count = high - low;
		if (job->is_grad) {
			first = windows_before(job, 0, job->window.kernel[0] - 1, low);
			last = windows_before(job, 0, 0, high);
			if (!job->overwrites)
				memset(out, 0, pixels * dims[1] * dtypes[job->out.dtype].size);
		}
		for (int64_t plane = first; plane < last; plane++)
			pool_plane(job, &run, n, plane, low, high);
		if (job->epilogue)
			epilogue_run(job->epilogue, job->device, out, pixels, dims[1]);
	}
}

static void swap_first_two(int64_t *list)
{
	int64_t first = list[0];

	list[0] = list[1];
	list[1] = first;
}

/* An image of one plane is taken as planes of one row each, so that tasks can share it. */
static void turn_rows_into_planes(struct pooling_job *job)
{
	struct window *window = &job->window;

	if (job->x.shape.dims[2] > 1 || job->y.shape.dims[2] > 1)
		return;
	view_swap_axes(&job->x, 2, 3);
	view_swap_axes(&job->y, 2, 3);
	view_swap_axes(&job->out, 2, 3);
	swap_first_two(window->kernel);
	swap_first_two(window->stride);
	swap_first_two(window->padding);
	swap_first_two(window->dilation);
}

static void run_job(struct pooling_job *job)
{
	const struct window *window = &job->window;
	int64_t planes, task_planes;

	turn_rows_into_planes(job);
	planes = job->out.shape.dims[0] * job->out.shape.dims[2];
	task_planes = ceil_div(TASK_ELEMENTS, ceil_div(view_numel(&job->x), planes));
	/* A window that straddles two tasks is searched by both, so make such windows rare. */
	if (job->is_grad)
		task_planes =
			round_up(max64(task_planes, 4 * window->kernel[0]), window->stride[0]);
	job->task_planes = task_planes;
	job->inner_first = windows_before(job, 2, 0, 0);
	job->inner_end = windows_before(job, 2, window->kernel[2] - 1, job->x.shape.dims[4]);
	team_run(job->device->node, ceil_div(planes, task_planes), pool_task, job);
}

/* Returns true if each pixel of x lies in exactly one window. */
static bool covers_once(const struct pooling_job *job)
{
	const struct window *window = &job->window;

	for (int axis = 0; axis < WINDOW_AXES; axis++)
		if (window->stride[axis] != window->kernel[axis] || window->dilation[axis] != 1 ||
		    job->y.shape.dims[2 + axis] * window->kernel[axis] - window->padding[axis] <
			    job->x.shape.dims[2 + axis])
			return false;
	return true;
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
	struct pooling_job job = { .device = device, .window = command->pool.window, .out = *out };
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
		if (in[i]->dtype != dtype || !has_channels_last(in[i])) {
			status = temporary_copy(&copies[i], device, in[i], dtype, channels_last);
			in[i] = &copies[i].view;
		}
	}
	if (!status) {
		job.is_grad = pass == POOL_MAX_GRAD || pass == POOL_SUM_GRAD;
		job.kernel = pooling_kernels()->passes[pass][dtype];
		job.x = *(pass == POOL_SUM_GRAD ? out : in[job.is_grad]);
		job.y = *(job.is_grad ? in[0] : out);
		job.overwrites = pass == POOL_MAX_GRAD && job.x.shape.dims[1] > FEW_CHANNELS &&
				 covers_once(&job);
		job.epilogue = epilogue_of(&prepared, command, 1);
		run_job(&job);
	}
	temporary_free(&copies[0], device);
	temporary_free(&copies[1], device);
	return status ?: epilogue_finish(device, command, job.epilogue);
}
