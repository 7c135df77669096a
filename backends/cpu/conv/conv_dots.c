/* SPDX-License-Identifier: MIT */
/* Cutting an integer convolution into blocks of windows, for the kernel that finishes each sum. */
#include "cpu/conv/conv_dots.h"

#include "core/error.h"
#include "cpu/conv/filter_strips.h"
#include "cpu/conv/window_rows.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/conv/integer_tiles.h"

enum {
	/* A block has whole tiles. Gathered windows should stay in L1. */
	BLOCK_UNIT = 6,
	MAX_BLOCK_WINDOWS = 64 * BLOCK_UNIT,
	GATHERED_BYTES = 16 * KiB,

	/* The outputs are cut into pieces of whole panels if the threads need more tasks. */
	PANEL_OUTPUTS = 2 * PACKED_ROWS,
	TASKS_PER_THREAD = 4,
	MIN_TASK_WORK = 1 << 20,
};

struct job {
	const struct device *device;
	const struct correlation *correlation;
	struct window_rows rows;
	struct filter_strips strips;
	int64_t groups, outputs; /* `outputs` counts those of one group */
	int64_t block_windows, piece_outputs, pieces;

	/* Windows whose runs are not whole words are gathered, in rows that lie `pitch` apart. */
	int64_t pitch;
	char *scratch; /* the centring, and then each worker's gathered windows */
	struct centring centring;
	int64_t centring_bytes;
};

bool dots_suit(const struct correlation *correlation)
{
	const struct integer_tile_kernels *kernels = integer_tile_kernels();

	return kernels->multiply[correlation->image.dtype] && !(kernels->features & ~cpu_features);
}

static void block_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct view *out = &job->correlation->out;
	lt_dtype dtype = job->correlation->image.dtype;
	int64_t output = task % job->pieces * job->piece_outputs;
	int64_t group = task / job->pieces % job->groups, channel = group * job->outputs + output;
	int64_t first = task / job->pieces / job->groups * job->block_windows;
	int64_t count = min64(job->block_windows, job->rows.windows.count - first);
	int64_t windows[MAX_BLOCK_WINDOWS], pixels[MAX_BLOCK_WINDOWS];
	int32_t totals[MAX_BLOCK_WINDOWS];
	struct integer_block block = {
		find_window_runs(&job->rows, group, first, count, windows),
		strip_at(&job->strips, group, output),
		job->strips.strip_bytes,
		job->centring.bias + channel,
		{ NULL, count, min64(job->piece_outputs, job->outputs - output),
		  view_data(out) + channel * dtypes[out->dtype].size, pixels, totals },
	};

	axes_offsets(&job->rows.pixels, first, count, pixels);
	aim_at_channel(&block.result, &job->centring, channel);
	if (job->pitch)
		gather_windows(&block.windows,
			       job->scratch + job->centring_bytes +
				       worker * job->block_windows * job->pitch,
			       job->pitch, windows);
	if (block.result.filter_zeros)
		conv_byte_kernels()->totals(totals, &block.windows, dtype);
	/* The filters have zeros for whatever follows a gathered window. */
	block.windows.run_bytes = round_up(block.windows.run_bytes, DOT_WORD);
	integer_tile_kernels()->multiply[dtype](&block);
	if (job->correlation->epilogue)
		epilogue_run(job->correlation->epilogue, job->device,
			     block.result.result + pixels[0], count, block.result.channels);
}

/* Returns the number of tasks. */
static int64_t cut_tasks(struct job *job, int threads)
{
	int64_t windows = job->rows.windows.count, panels = ceil_div(job->outputs, PANEL_OUTPUTS);
	double work = (double)windows * job->groups * job->outputs * job->strips.depth;
	int64_t most = MAX_BLOCK_WINDOWS, wanted = threads > 1 ? TASKS_PER_THREAD * threads : 1;
	int64_t blocks;

	if (work < (double)wanted * MIN_TASK_WORK)
		wanted = (int64_t)(work / MIN_TASK_WORK) + 1;
	if (job->pitch)
		most = min64(most, ceil_div(GATHERED_BYTES, job->pitch * BLOCK_UNIT) * BLOCK_UNIT);
	blocks = max64(ceil_div(windows, most), ceil_div(wanted, job->groups * panels));
	job->block_windows = round_up(ceil_div(windows, blocks), BLOCK_UNIT);
	blocks = job->groups * ceil_div(windows, job->block_windows);
	job->piece_outputs = ceil_div(panels, ceil_div(wanted, blocks)) * PANEL_OUTPUTS;
	job->pieces = ceil_div(job->outputs, job->piece_outputs);
	return blocks * job->pieces;
}

static lt_status run_job(struct job *job)
{
	const struct device *device = job->device;
	int threads = team_size(device->node);
	int64_t tasks, bytes;

	if (job->rows.run_bytes % DOT_WORD)
		job->pitch = round_up(job->strips.depth, CACHE_LINE);
	tasks = cut_tasks(job, threads);
	job->centring_bytes = centring_bytes(job->correlation);
	bytes = saturating_add(job->centring_bytes,
			       saturating_multiply(threads * job->block_windows, job->pitch));
	job->scratch = pool_allocate(device->pool, bytes);
	if (!job->scratch)
		return failed();
	job->centring = make_centring(job->scratch, job->correlation, &job->strips);
	team_run(device->node, tasks, block_task, job);
	pool_free(device->pool, job->scratch, bytes);
	return LT_OK;
}

lt_status correlate_by_dots(const struct device *device, const struct correlation *correlation)
{
	const struct view *filters = &correlation->filters;
	struct job job = { device, correlation, .groups = filters->shape.dims[FILTER_GROUPS],
			   .outputs = filters->shape.dims[FILTER_OUTPUTS] };
	lt_status status = window_rows_open(&job.rows, device, correlation);

	if (!status)
		status = make_filter_strips(&job.strips, device, correlation,
					    correlation->image.dtype == LT_U8 ? LT_I8 : LT_U8);
	if (!status)
		status = run_job(&job);
	packed_filters_free(&job.strips.packed, device);
	window_rows_close(&job.rows, device);
	return status;
}
