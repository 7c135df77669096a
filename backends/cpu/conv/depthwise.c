/* SPDX-License-Identifier: MIT */
/* Running a depthwise convolution and its filters' gradient. */
#include "cpu/conv/depthwise.h"

#include <string.h>

#include "core/error.h"
#include "cpu/conv/depthwise_tiles.h"
#include "cpu/conv/packed_filters.h"
#include "cpu/gemm/gemm_axes.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/gemm/gemm.h"

enum {
	/* A task has about this many multiply-adds, or packs about this many taps. */
	TASK_WORK = 1 << 17,
	TASK_TAPS = 1 << 12,

	/* The offsets of this many taps are found at once. */
	LISTED_TAPS = 64,

	/*
	 * The filters' gradient is summed in parts, which are then added in order. The parts do not
	 * depend on the number of threads, so neither does the result.
	 */
	MAX_PARTS = 64,
	MAX_PARTIAL_SUMS = 1 << 19,
};

struct job {
	struct strips strips;
	/* These are axes of the filters. Each input of a group has its own taps. */
	struct axes output_axes, tap_axes;
	int64_t size, taps, vectors, task_vectors;
	/* The packed filters, or for their gradient, the sums of each part in the same layout. */
	char *packed;
	int64_t packed_bytes, parts;
};

bool depthwise_suits(const struct view *filters)
{
	const struct depthwise_kernel *kernel = depthwise_kernels()->of_groups;
	const int64_t *dims = filters->shape.dims, channels = dims[FILTER_INPUTS];

	return is_depthwise(filters) ||
	       (kernel && filters->dtype == LT_F32 && dims[FILTER_GROUPS] > 1 && channels &&
		channels == dims[FILTER_OUTPUTS] && channels < kernel->lanes &&
		kernel->lanes % channels == 0);
}

/* The caller must call strips_close(), even on failure. */
static lt_status job_open(struct job *job, const struct device *device,
			  const struct correlation *correlation)
{
	const struct strips *strips = &job->strips;
	struct view filters = correlation->filters;

	TRY(strips_open(&job->strips, device, correlation));
	PERMUTE(&filters, 0, 5, 1, 2, 3, 4);
	axes_of(&job->output_axes, &filters, 0, 2);
	axes_of(&job->tap_axes, &filters, 2, filters.shape.ndim);
	job->size = is_float(filters.dtype) ? dtypes[filters.dtype].size : (int64_t)sizeof(int32_t);
	job->taps = job->tap_axes.count;
	job->vectors = ceil_div(correlation->out.shape.dims[1], strips->kernel->lanes);
	job->task_vectors = ceil_div(TASK_TAPS, (job->taps + 1) * strips->kernel->lanes);
	job->packed_bytes =
		saturating_multiply(job->vectors * job->taps, strips->kernel->lanes * job->size);
	job->parts = ceil_div(strips->count, round_up(ceil_div(TASK_WORK, strip_work(strips)),
						      strips_per_unit(strips)));
	return LT_OK;
}

/* Copies one tap of `count` channels between the filters and their packed form. */
static inline void copy_tap(char *packed, char *tap, const int64_t *offsets, int64_t count,
			    bool packs, int64_t size)
{
	for (int64_t lane = 0; lane < count; lane++, packed += size)
		memcpy(packs ? packed : tap + offsets[lane], packs ? tap + offsets[lane] : packed,
		       size);
}

static void widen_tap(int32_t *packed, const char *tap, const int64_t *offsets, int64_t count,
		      lt_dtype dtype)
{
	for (int64_t lane = 0; lane < count; lane++)
		packed[lane] =
			dtype == LT_I8 ? (int8_t)tap[offsets[lane]] : (uint8_t)tap[offsets[lane]];
}

/* Copies all the taps of one vector of channels. */
static inline void copy_vector(const struct job *job, int64_t vector, bool packs, int64_t size)
{
	const struct view *filters = &job->strips.job.filters;
	int64_t lanes = job->strips.kernel->lanes;
	int64_t offsets[MAX_DEPTHWISE_LANES] = { 0 }, taps[LISTED_TAPS] = { 0 };
	int64_t count = min64(lanes, job->strips.tile.channels - vector * lanes);
	char *packed = job->packed + vector * job->taps * lanes * size;

	if (packs && count < lanes)
		memset(packed, 0, job->taps * lanes * size);
	axes_offsets(&job->output_axes, vector * lanes, count, offsets);
	for (int64_t first = 0; first < job->taps; first += LISTED_TAPS) {
		int64_t listed = min64(LISTED_TAPS, job->taps - first);

		axes_offsets(&job->tap_axes, first, listed, taps);
		for (int64_t i = 0; i < listed; i++, packed += lanes * size) {
			char *tap = view_data(filters) + taps[i];

			if (is_float(filters->dtype))
				copy_tap(packed, tap, offsets, count, packs, size);
			else
				widen_tap((int32_t *)packed, tap, offsets, count, filters->dtype);
		}
	}
}

static inline void copy_vectors(const struct job *job, int64_t task, bool packs)
{
	int64_t end = min64((task + 1) * job->task_vectors, job->vectors);

	for (int64_t vector = task * job->task_vectors; vector < end; vector++) {
		if (job->size == sizeof(float))
			copy_vector(job, vector, packs, sizeof(float));
		else
			copy_vector(job, vector, packs, sizeof(double));
	}
}

static void pack_task(void *context, int64_t task, int worker)
{
	copy_vectors(context, task, true);
}

/* `context` is the job. The types are those of a frozen_maker. */
static void pack_vectors(const struct device *device, void *packed, const void *context)
{
	struct job *job = (struct job *)context;

	job->packed = packed;
	team_run(device->node, ceil_div(job->vectors, job->task_vectors), pack_task, job);
}

/* Returns the first strip of a part. */
static int64_t part_start(const struct job *job, int64_t part)
{
	int64_t unit = strips_per_unit(&job->strips), count = job->strips.count / unit;

	return unit * (part * (count / job->parts) + min64(part, count % job->parts));
}

struct phases {
	int count;
	struct job jobs[MAX_INTERLEAVED_PHASES]; /* all with the same number of parts */
	struct packed_filters filters[MAX_INTERLEAVED_PHASES];
};

static void correlate_task(void *context, int64_t part, int worker)
{
	const struct phases *phases = context;

	for (const struct job *job = phases->jobs; job < phases->jobs + phases->count; job++)
		sweep_strips(&job->strips, part_start(job, part), part_start(job, part + 1),
			     job->strips.kernel->correlate, job->packed, worker);
}

/* The caller must close the job and free its filters, even on failure. */
static lt_status add_phase(struct phases *phases, const struct device *device,
			   const struct correlation *correlation)
{
	struct packed_filters *filters = &phases->filters[phases->count];
	struct job *job = &phases->jobs[phases->count++];

	*filters = (struct packed_filters){ 0 };
	TRY(job_open(job, device, correlation));
	TRY(pack_filters(filters, device,
			 &(struct filter_form){ &correlation->filters, pack_vectors, job,
						job->packed_bytes }));
	job->packed = filters->data;
	return LT_OK;
}

lt_status depthwise_correlate_phases(const struct device *device,
				     const struct correlation *correlations, int count)
{
	lt_status status = LT_OK;
	struct phases phases;
	int64_t parts = 0;

	for (phases.count = 0; phases.count < count && !status;)
		status = add_phase(&phases, device, &correlations[phases.count]);
	if (!status) {
		for (int i = 0; i < count; i++)
			parts += phases.jobs[i].parts;
		for (int i = 0; i < count; i++)
			phases.jobs[i].parts = parts;
		team_run(device->node, parts, correlate_task, &phases);
	}
	for (int i = 0; i < phases.count; i++) {
		packed_filters_free(&phases.filters[i], device);
		strips_close(&phases.jobs[i].strips);
	}
	return status;
}

lt_status depthwise_correlate(const struct device *device, const struct correlation *correlation)
{
	return depthwise_correlate_phases(device, correlation, 1);
}

static void sum_task(void *context, int64_t part, int worker)
{
	const struct job *job = context;
	char *sums = memset(job->packed + part * job->packed_bytes, 0, job->packed_bytes);

	sweep_strips(&job->strips, part_start(job, part), part_start(job, part + 1),
		     job->strips.kernel->add_filter_grad, sums, worker);
}

/* Adds some channels of the later parts to those of the first, and unpacks them. */
static void join_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct gemm_kernel *kernel = gemm_kernels()->of[job->strips.job.out.dtype];
	int64_t task_bytes = job->packed_bytes / job->vectors * job->task_vectors;
	int64_t bytes = min64(task_bytes, job->packed_bytes - task * task_bytes);
	char *sums = job->packed + task * task_bytes;

	for (int64_t part = 1; part < job->parts; part++)
		kernel->add(sums, sums + part * job->packed_bytes, bytes / job->size);
	copy_vectors(job, task, false);
}

static lt_status run_filter_grad(struct job *job)
{
	const struct device *device = job->strips.device;
	int64_t most = min64(MAX_PARTS, MAX_PARTIAL_SUMS * job->size / job->packed_bytes);

	job->parts = max64(min64(job->parts, most), 1);
	job->packed = pool_allocate(device->pool, job->parts * job->packed_bytes);
	if (!job->packed)
		return failed();
	team_run(device->node, job->parts, sum_task, job);
	team_run(device->node, ceil_div(job->vectors, job->task_vectors), join_task, job);
	pool_free(device->pool, job->packed, job->parts * job->packed_bytes);
	return LT_OK;
}

lt_status depthwise_filter_grad(const struct device *device, const struct correlation *correlation)
{
	struct job job;
	lt_status status = job_open(&job, device, correlation) ?: run_filter_grad(&job);

	strips_close(&job.strips);
	return status;
}
