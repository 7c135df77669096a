/* SPDX-License-Identifier: MIT */
/* Running Winograd's method. A block of tiles goes from input to output while it is in a cache. */
#include "cpu/conv/winograd.h"

#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/winograd_tiles.h"
#include "cpu/runtime/team.h"

enum {
	/* The cost, in multiply-adds, of transforming one channel of a tile. */
	TRANSFORM_COST = 64,

	/*
	 * An image with fewer tiles may not repay transforming the filters, or reading their larger
	 * transformed form.
	 */
	MIN_TILES = 16,

	TASKS_PER_THREAD = 8,
};

struct job {
	struct tiling tiling;
	const float *bias;
	_Atomic bool *non_finite;
	/* A task multiplies one block by `task_panels` panels, and a block has `pieces` tasks. */
	int64_t task_panels, pieces;

	/*
	 * The transformed filters. This is NULL if each panel is used only once: its task then
	 * makes it in the worker's part of `scratch`.
	 */
	const float *panels;
	float *scratch;
};

bool winograd_suits(const struct correlation *correlation)
{
	const struct winograd_kernels *kernels = winograd_kernels();
	const struct sliding *slices = &correlation->sliding[0];
	const int64_t *dims = correlation->filters.shape.dims;
	double depth = (double)round_up(dims[FILTER_INPUTS], kernels->lanes) * slices->taps;
	double columns = round_up(dims[FILTER_OUTPUTS], kernels->lanes);
	double ours = WINOGRAD_POINTS * depth * columns + TRANSFORM_COST * (depth + columns);
	double tiles = slices->windows;
	double direct = 9 * tiles * slices->taps * dims[FILTER_INPUTS] * columns;

	for (int i = 1; i < WINDOW_AXES; i++) {
		const struct sliding *sliding = &correlation->sliding[i];

		if (sliding->taps != 3 || sliding->stride != 1 || sliding->dilation != 1)
			return false;
		tiles *= ceil_div(sliding->windows, 2);
		direct *= sliding->windows;
	}
	return correlation->out.dtype == LT_F32 && dims[FILTER_GROUPS] == 1 && tiles >= MIN_TILES &&
	       ours * tiles < direct;
}

/* Runs the epilogue on a block's output, which is dense. */
static void run_epilogue(const struct job *job, const struct winograd_block *block, int64_t channel,
			 int64_t channels)
{
	const struct winograd_image *out = &job->tiling.out;
	struct pixel_run run = { job->tiling.job, job->tiling.device, channels };

	for (int64_t i = 0, count; i < block->count; i += count) {
		struct winograd_tile at = block->tiles[i];
		const float *first = winograd_pixel(out, at) + channel;

		count = min64(block->count - i, job->tiling.across - at.column / 2);
		for (int64_t row = 0; row < min64(2, out->height - at.row); row++)
			pixel_run_add(&run, first + row * out->row_stride,
				      min64(2 * count, out->width - at.column));
	}
	pixel_run_finish(&run);
}

static void block_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct tiling *tiling = &job->tiling;
	struct winograd_block block = tiling_block(tiling, task / job->pieces, worker);
	int64_t first = task % job->pieces * job->task_panels, width = tiling->kernels->columns;
	int64_t end = min64(first + job->task_panels, tiling->panels);

	for (int64_t panel = first; panel < end; panel++) {
		if (job->panels) {
			tiling->kernels->multiply(
				&block, job->panels + panel * tiling->panel_length, panel * width);
		} else {
			float *own = job->scratch + worker * tiling->panel_length;

			winograd_make_panel(own, tiling->job, panel);
			tiling->kernels->multiply(&block, own, panel * width);
		}
		tiling->kernels->transform_output(&block, panel * width, job->bias,
						  job->non_finite);
	}
	if (tiling->job->epilogue)
		run_epilogue(job, &block, first * width,
			     min64(end * width, tiling->out.channels) - first * width);
}

static lt_status run_job(struct job *job)
{
	const struct tiling *tiling = &job->tiling;
	const struct device *device = tiling->device;
	int threads = team_size(device->node);
	int64_t tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;
	size_t bytes = (tiling->blocks > 1 ? tiling->panels : threads) * tiling->panel_length *
		       sizeof(float);

	TRY(winograd_frozen_panels(device, tiling->job, tiling->tiles, &job->panels));
	if (!job->panels) {
		job->scratch = pool_allocate(device->pool, bytes);
		if (!job->scratch)
			return failed();
		if (tiling->blocks > 1) {
			winograd_make_panels(device, job->scratch, tiling->job);
			job->panels = job->scratch;
		}
	}
	job->task_panels = ceil_div(tiling->panels, ceil_div(tasks, tiling->blocks));
	job->pieces = ceil_div(tiling->panels, job->task_panels);
	team_run(device->node, tiling->blocks * job->pieces, block_task, job);
	if (job->scratch)
		pool_free(device->pool, job->scratch, bytes);
	return LT_OK;
}

lt_status winograd_correlate(const struct device *device, const struct correlation *correlation,
			     _Atomic bool *non_finite)
{
	struct job job = { .bias = bias_data(correlation), .non_finite = non_finite };
	lt_status status = tiling_open(&job.tiling, device, correlation) ?: run_job(&job);

	tiling_close(&job.tiling);
	return status;
}
