/* SPDX-License-Identifier: MIT */
/* The filters' gradient by Winograd's method: summed in transformed form, and transformed back. */
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/conv/winograd.h"
#include "cpu/conv/winograd_tiles.h"
#include "cpu/runtime/team.h"

/*
 * The tiles are summed in parts, which are then added in order. The parts do not depend on the
 * number of threads, so neither does the result.
 */
enum { MIN_PART_TILES = 192, MAX_PARTS = 64, MAX_PARTIAL_SUMS = 1 << 19 };

struct job {
	struct tiling tiling;
	_Atomic bool *non_finite;
	int64_t parts, pieces; /* a task sums one part of the tiles for one piece of the panels */
	float *sums;	       /* [parts][panels] */
};

static float *sums_at(const struct job *job, int64_t part, int64_t panel)
{
	return job->sums + (part * job->tiling.panels + panel) * job->tiling.panel_length;
}

static void sum_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct tiling *tiling = &job->tiling;
	int64_t part = task / job->pieces, piece = task % job->pieces;
	int64_t first = piece * tiling->panels / job->pieces;
	int64_t end = (piece + 1) * tiling->panels / job->pieces;

	memset(sums_at(job, part, first), 0, (end - first) * tiling->panel_length * sizeof(float));
	for (int64_t number = part * tiling->blocks / job->parts;
	     number < (part + 1) * tiling->blocks / job->parts; number++) {
		struct winograd_block block = tiling_block(tiling, number, worker);

		for (int64_t panel = first; panel < end; panel++) {
			int64_t channel = panel * tiling->kernels->columns;

			tiling->kernels->transform_output_grad(&block, channel);
			tiling->kernels->multiply_grad(&block, sums_at(job, part, panel), channel);
		}
	}
}

static void restore_task(void *context, int64_t panel, int worker)
{
	const struct job *job = context;
	const struct tiling *tiling = &job->tiling;
	struct winograd_filters filters = winograd_columns(tiling->job, panel);

	if (!tiling->kernels->restore_filters(&filters, sums_at(job, 0, panel), job->parts,
					      tiling->panels * tiling->panel_length))
		*job->non_finite = true;
}

static lt_status run_job(struct job *job)
{
	const struct tiling *tiling = &job->tiling;
	const struct device *device = tiling->device;
	int64_t length = tiling->panels * tiling->panel_length;
	int64_t most = min64(tiling->tiles / MIN_PART_TILES, MAX_PARTIAL_SUMS / length);
	size_t bytes;

	for (job->parts = 1; 2 * job->parts <= min64(most, MAX_PARTS);)
		job->parts *= 2;
	/* Each piece transforms the input again, so there are only enough to occupy the threads. */
	job->pieces = min64(tiling->panels, ceil_div(team_size(device->node), job->parts));
	bytes = job->parts * length * sizeof(float);
	job->sums = pool_allocate(device->pool, bytes);
	if (!job->sums)
		return failed();
	team_run(device->node, job->parts * job->pieces, sum_task, job);
	team_run(device->node, tiling->panels, restore_task, job);
	pool_free(device->pool, job->sums, bytes);
	return LT_OK;
}

lt_status winograd_filter_grad(const struct device *device, const struct correlation *correlation,
			       _Atomic bool *non_finite)
{
	struct job job = { .non_finite = non_finite };
	lt_status status = tiling_open(&job.tiling, device, correlation) ?: run_job(&job);

	tiling_close(&job.tiling);
	return status;
}
