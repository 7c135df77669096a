/* SPDX-License-Identifier: MIT */
/* Gathering windows a block at a time, and multiplying each block with the linear command. */
#include "cpu/conv/conv_linear.h"

#include <string.h>

#include "core/error.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/conv/filter_strips.h"
#include "cpu/gemm/gemm_axes.h"
#include "cpu/linear/alone.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/conv/bytes.h"

enum {
	/* A block's windows and sums should take about this much, to stay in L2. */
	BLOCK_BYTES = 128 * KiB,
	/* A block needs enough windows to share the cost of reading the filters. */
	MIN_BLOCK_WINDOWS = 128,
	MAX_BLOCK_WINDOWS = 512,

	/* With fewer blocks for each thread, the threads share each block's product instead. */
	BLOCKS_PER_THREAD = 3,
};

/* A worker's gathered windows, its sums and the linear command's scratch space follow this. */
struct worker {
	_Alignas(CACHE_LINE) int64_t offsets[MAX_BLOCK_WINDOWS];
	int32_t totals[MAX_BLOCK_WINDOWS];
};

struct job {
	const struct device *device;
	const struct correlation *correlation;
	const struct typed_operands *typed;
	struct temporary windows; /* [g, n, d, h, w, kd, kh, kw, c] */
	struct filter_strips strips;
	int64_t groups, outputs; /* `outputs` counts those of one group */
	lt_dtype sum_dtype;

	/* A block is some of the windows, or of the result's pixels, in one group. */
	struct axes window_axes, pixel_axes;
	int64_t block_windows, group_blocks;
	bool shares_blocks;

	/* A window is `runs` dense runs. It is gathered unless the windows are a matrix already. */
	struct axes runs;
	int64_t run_bytes, pitch;
	bool gathers, stores_in_place;

	char *scratch; /* each worker's, and then these two */
	int64_t *run_offsets;
	const char *bias;
	int64_t gathered_bytes, sum_bytes, worker_bytes;
};

/* A linear command and its operands, whose storage only lends them an address. */
struct product {
	struct command command;
	struct view views[MAX_INPUTS];
	struct storage storages[MAX_INPUTS];
	int count;
};

static const struct view *add_view(struct product *product, const void *data, lt_dtype dtype,
				   lt_shape shape, int64_t stride)
{
	struct storage *storage = &product->storages[product->count];
	struct view *view = &product->views[product->count++];

	*storage = (struct storage){ .base = (char *)data };
	*view = (struct view){ storage, 0, dtype, shape, { stride, 1 } };
	return view;
}

static const struct view *add_parameter(struct product *product, const struct view *vector,
					int64_t first, int64_t count)
{
	return add_view(product,
			view_data(vector) + first * vector->strides[0] * dtypes[vector->dtype].size,
			vector->dtype, LT_SHAPE(count, 1), vector->strides[0]);
}

static void describe_product(struct product *product, const struct job *job, int64_t group,
			     const char *left, int64_t rows, char *sums)
{
	const struct filter_strips *strips = &job->strips;
	const struct typed_operands *typed = job->typed;
	lt_dtype image = job->windows.view.dtype, filters = job->correlation->filters.dtype;
	int64_t strip = strips->strip_bytes / dtypes[filters].size, first = group * job->outputs;
	const struct view **in = product->command.in;

	product->count = 0;
	product->command = (struct command){ COMMAND_LINEAR, .output_count = 1,
					     .linear = { typed->encoding, true, job->bias } };
	*in++ = add_view(product, left, image, LT_SHAPE(rows, strips->depth),
			 job->pitch / dtypes[image].size);
	*in++ = add_view(product,
			 (char *)strips->packed.data +
				 group * strips->group_strips * strips->strip_bytes,
			 filters, LT_SHAPE(strips->group_strips, strip), strip);
	if (typed->scale) {
		*in++ = add_parameter(product, typed->scale, first, job->outputs);
		*in++ = add_parameter(product, typed->zero_point, first, job->outputs);
	}
	if (job->bias)
		*in++ = add_view(product, job->bias + first * dtypes[job->sum_dtype].size,
				 job->sum_dtype, LT_SHAPE(job->outputs), 1);
	product->command.input_count = product->count;
	product->command.out[0] =
		add_view(product, sums, job->sum_dtype, LT_SHAPE(rows, job->outputs), job->outputs);
}

/* Returns the first of `count` windows as a matrix whose rows lie `pitch` apart. */
static const char *find_windows(const struct job *job, struct worker *own, int64_t group,
				int64_t first, int64_t count)
{
	const struct view *windows = &job->windows.view;
	const char *data =
		view_data(windows) + group * windows->strides[0] * dtypes[windows->dtype].size;
	char *gathered = (char *)(own + 1);

	if (!job->gathers)
		return data + first * job->pitch;
	if (!job->runs.count)
		return memset(gathered, 0, count * job->pitch);
	axes_offsets(&job->window_axes, first, count, own->offsets);
	conv_byte_kernels()->gather(gathered, job->pitch,
				    &(struct window_runs){ data, own->offsets, job->run_offsets,
							   count, job->runs.count,
							   job->run_bytes });
	return gathered;
}

/* `block` has the sums of some windows, and their places in the result. */
static void store_block(const struct job *job, struct worker *own, struct pixel_sums block,
			int64_t group, const char *windows)
{
	const struct typed_operands *typed = job->typed;
	int64_t bytes = job->outputs * dtypes[job->sum_dtype].size;

	if (is_float(job->sum_dtype)) {
		for (int64_t i = 0; i < block.pixels; i++)
			memcpy(block.result + block.offsets[i],
			       (const char *)block.sums + i * bytes, bytes);
		return;
	}
	if (typed->filter_zeros) {
		for (int64_t i = 0; i < block.pixels; i++)
			own->totals[i] = conv_byte_kernels()->total(windows + i * job->pitch,
								    job->strips.depth,
								    job->windows.view.dtype);
		block.window_totals = own->totals;
		block.filter_zeros = typed->filter_zeros + group * job->outputs;
	}
	block.requantization = typed->requantization;
	if (block.requantization.scales)
		block.requantization.scales += group * job->outputs;
	conv_byte_kernels()->store(&block);
}

/* This can fail only if the threads share the block. */
static lt_status run_block(const struct job *job, int64_t number, int worker)
{
	const struct view *out = &job->correlation->out;
	struct worker *own = (struct worker *)(job->scratch + worker * job->worker_bytes);
	int64_t group = number % job->groups, first = number / job->groups * job->block_windows;
	int64_t count = min64(job->block_windows, job->window_axes.count - first);
	const char *windows = find_windows(job, own, group, first, count);
	char *sums = (char *)(own + 1) + job->gathered_bytes;
	char *result = view_data(out) + group * job->outputs * dtypes[out->dtype].size;
	char *start = result + axes_offset(&job->pixel_axes, first);
	struct product product;

	describe_product(&product, job, group, windows, count, job->stores_in_place ? start : sums);
	if (job->shares_blocks)
		TRY(cpu_linear(job->device, &product.command));
	else
		linear_alone(job->device, &product.command, sums + job->sum_bytes);
	if (!job->stores_in_place) {
		axes_offsets(&job->pixel_axes, first, count, own->offsets);
		store_block(job, own,
			    (struct pixel_sums){ (const int32_t *)sums, count, job->outputs, result,
						 own->offsets },
			    group, windows);
	}
	if (job->correlation->epilogue)
		epilogue_run(job->correlation->epilogue, job->device, start, count, job->outputs);
	return LT_OK;
}

static void block_task(void *context, int64_t number, int worker)
{
	run_block(context, number, worker);
}

static void find_runs(struct job *job)
{
	const struct view *windows = &job->windows.view;
	int64_t size = dtypes[windows->dtype].size;
	struct axes *runs = &job->runs;

	axes_of(&job->window_axes, windows, 1, IMAGE_AXES);
	axes_of(runs, windows, IMAGE_AXES, windows->shape.ndim);
	job->gathers = !runs->count || !axes_are_dense(runs, size) || job->window_axes.rank > 1;
	job->pitch = job->gathers ? round_up(job->strips.depth * size, CACHE_LINE) :
				    job->window_axes.strides[0];
	job->run_bytes = size;
	if (runs->count && runs->strides[0] == size) {
		job->run_bytes *= runs->extents[0];
		runs->count /= runs->extents[0];
		runs->extents[0] = 1;
	}
}

static void cut_blocks(struct job *job, int threads)
{
	struct view pixels = job->correlation->out;
	int64_t sum_row = job->outputs * dtypes[job->sum_dtype].size;
	int64_t windows = job->window_axes.count;
	int64_t most =
		BLOCK_BYTES / (job->strips.depth * dtypes[job->windows.view.dtype].size + sum_row);

	view_permute(&pixels, channels_last);
	axes_of(&job->pixel_axes, &pixels, 0, IMAGE_AXES - 1);
	job->stores_in_place = axes_are_dense(&job->pixel_axes, sum_row) &&
			       pixels.dtype == job->sum_dtype && !job->typed->filter_zeros;
	most = min64(max64(most / MIN_BLOCK_WINDOWS, 1) * MIN_BLOCK_WINDOWS, MAX_BLOCK_WINDOWS);
	job->block_windows = min64(most, windows);
	job->group_blocks = ceil_div(windows, job->block_windows);
	job->shares_blocks = job->groups * job->group_blocks < (int64_t)BLOCKS_PER_THREAD * threads;
	job->gathered_bytes =
		job->gathers ? saturating_multiply(job->block_windows, job->pitch) : 0;
	job->sum_bytes =
		job->stores_in_place ? 0 : round_up(job->block_windows * sum_row, CACHE_LINE);
}

/*
 * The linear command multiplies the codes x and w themselves. Over k terms, the sum of (x - a) *
 * (w - b) is that of x * w, less a times that of w - b, less b times that of x. The bias takes the
 * second part, and store_block() the third.
 */
static void adjust_bias(struct job *job, uint32_t *bias)
{
	const struct typed_operands *typed = job->typed;
	const uint32_t *given = bias_data(job->correlation);

	for (int64_t group = 0, i = 0; group < job->groups; group++) {
		const int32_t *totals =
			job->strips.totals + group * job->strips.group_strips * PACKED_ROWS;

		for (int64_t output = 0; output < job->outputs; output++, i++) {
			uint32_t zero = typed->filter_zeros ? typed->filter_zeros[i] : 0;

			bias[i] = given[i] -
				  (uint32_t)typed->image_zero *
					  (totals[output] - zero * (uint32_t)job->strips.depth);
		}
	}
	job->bias = (const char *)bias;
}

static lt_status run_blocks(struct job *job)
{
	int64_t blocks = job->groups * job->group_blocks;

	axes_offsets(&job->runs, 0, job->runs.count, job->run_offsets);
	if (!is_float(job->sum_dtype))
		adjust_bias(job, (uint32_t *)(job->run_offsets + job->runs.count));
	if (!job->shares_blocks)
		team_run(job->device->node, blocks, block_task, job);
	for (int64_t number = 0; job->shares_blocks && number < blocks; number++)
		TRY(run_block(job, number, 0));
	return LT_OK;
}

static lt_status run_job(struct job *job)
{
	const struct device *device = job->device;
	int workers = team_size(device->node);
	int64_t bytes, linear_bytes = 0;
	struct product product;
	lt_status status;

	find_runs(job);
	cut_blocks(job, workers);
	if (job->shares_blocks) {
		workers = 1;
	} else {
		describe_product(&product, job, 0, NULL, job->block_windows, NULL);
		linear_bytes = round_up(linear_alone_bytes(device, &product.command), CACHE_LINE);
	}
	job->worker_bytes =
		saturating_add(job->gathered_bytes,
			       (int64_t)sizeof(struct worker) + job->sum_bytes + linear_bytes);
	bytes = saturating_add(saturating_multiply(workers, job->worker_bytes),
			       (job->runs.count + job->groups * job->outputs) * sizeof(int64_t));
	job->scratch = pool_allocate(device->pool, bytes);
	if (!job->scratch)
		return failed();
	job->run_offsets = (int64_t *)(job->scratch + workers * job->worker_bytes);
	status = run_blocks(job);
	pool_free(device->pool, job->scratch, bytes);
	return status;
}

lt_status correlate_by_linear(const struct device *device, const struct correlation *correlation)
{
	const struct view *filters = &correlation->filters;
	lt_dtype dtype = correlation->image.dtype;
	struct job job = { device,
			   correlation,
			   correlation->typed,
			   .groups = filters->shape.dims[FILTER_GROUPS],
			   .outputs = filters->shape.dims[FILTER_OUTPUTS],
			   .sum_dtype = is_float(dtype) ? dtype : LT_I32,
			   .bias = bias_data(correlation) };
	lt_status status = grouped_windows(&job.windows, device, correlation, false) ?:
				   make_filter_strips(&job.strips, device, filters);

	if (!status) {
		PERMUTE(&job.windows.view, 0, 1, 2, 3, 4, 6, 7, 8, 5);
		status = run_job(&job);
	}
	packed_filters_free(&job.strips.packed, device);
	temporary_free(&job.windows, device);
	return status;
}
