/* SPDX-License-Identifier: MIT */
/* Gathering windows a block at a time, and multiplying each block with the linear command. */
#include "cpu/conv/conv_linear.h"

#include <string.h>

#include "core/error.h"
#include "cpu/conv/filter_strips.h"
#include "cpu/conv/window_rows.h"
#include "cpu/linear/alone.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"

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
	_Alignas(CACHE_LINE) int64_t windows[MAX_BLOCK_WINDOWS];
	int64_t pixels[MAX_BLOCK_WINDOWS];
	int32_t totals[MAX_BLOCK_WINDOWS];
};

struct job {
	const struct device *device;
	const struct correlation *correlation;
	const struct typed_operands *typed;
	struct window_rows rows;
	struct filter_strips strips;
	int64_t groups, outputs; /* `outputs` counts those of one group */
	lt_dtype sum_dtype;

	/* A block is some of the windows, or of the result's pixels, in one group. */
	int64_t block_windows, group_blocks;
	bool shares_blocks;

	/* The windows are gathered unless they are a matrix already. Its rows lie `pitch` apart. */
	bool gathers, stores_in_place;
	int64_t pitch;

	char *scratch; /* each worker's, and then the centring of integers */
	struct centring centring;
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
	lt_dtype image = job->correlation->image.dtype, filters = strips->dtype;
	int64_t strip = strips->strip_bytes / dtypes[filters].size, first = group * job->outputs;
	const struct view **in = product->command.in;

	product->count = 0;
	product->command = (struct command){ COMMAND_LINEAR, .output_count = 1,
					     .linear = { typed->encoding, true, job->bias } };
	*in++ = add_view(product, left, image, LT_SHAPE(rows, strips->depth),
			 job->pitch / dtypes[image].size);
	*in++ = add_view(product, strip_at(strips, group, 0), filters,
			 LT_SHAPE(strips->group_strips, strip), strip);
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

static void store_block(const struct job *job, struct worker *own, struct pixel_sums block,
			int64_t group, const struct window_runs *windows)
{
	int64_t bytes = job->outputs * dtypes[job->sum_dtype].size;

	if (is_float(job->sum_dtype)) {
		for (int64_t i = 0; i < block.pixels; i++)
			memcpy(block.result + block.offsets[i],
			       (const char *)block.sums + i * bytes, bytes);
		return;
	}
	aim_at_channel(&block, &job->centring, group * job->outputs);
	if (block.filter_zeros)
		conv_byte_kernels()->totals(own->totals, windows, job->correlation->image.dtype);
	conv_byte_kernels()->store(&block);
}

/* This can fail only if the threads share the block. */
static lt_status run_block(const struct job *job, int64_t number, int worker)
{
	const struct view *out = &job->correlation->out;
	struct worker *own = (struct worker *)(job->scratch + worker * job->worker_bytes);
	int64_t group = number % job->groups, first = number / job->groups * job->block_windows;
	int64_t count = min64(job->block_windows, job->rows.windows.count - first);
	struct window_runs windows =
		find_window_runs(&job->rows, group, first, count, own->windows);
	char *sums = (char *)(own + 1) + job->gathered_bytes;
	char *result = view_data(out) + group * job->outputs * dtypes[out->dtype].size;
	struct product product;

	if (job->gathers)
		gather_windows(&windows, (char *)(own + 1), job->pitch, own->windows);
	axes_offsets(&job->rows.pixels, first, count, own->pixels);
	describe_product(&product, job, group, windows.data + own->windows[0], count,
			 job->stores_in_place ? result + own->pixels[0] : sums);
	if (job->shares_blocks)
		TRY(cpu_linear(job->device, &product.command));
	else
		linear_alone(job->device, &product.command, sums + job->sum_bytes);
	if (!job->stores_in_place)
		store_block(job, own,
			    (struct pixel_sums){ (const int32_t *)sums, count, job->outputs, result,
						 own->pixels, own->totals },
			    group, &windows);
	if (job->correlation->epilogue)
		epilogue_run(job->correlation->epilogue, job->device, result + own->pixels[0],
			     count, job->outputs);
	return LT_OK;
}

static void block_task(void *context, int64_t number, int worker)
{
	run_block(context, number, worker);
}

static void cut_blocks(struct job *job, int threads)
{
	const struct window_rows *rows = &job->rows;
	int64_t window_bytes = job->strips.depth * dtypes[job->correlation->image.dtype].size;
	int64_t sum_row = job->outputs * dtypes[job->sum_dtype].size;
	int64_t windows = rows->windows.count, most = BLOCK_BYTES / (window_bytes + sum_row);

	job->gathers = rows->runs != 1 || rows->windows.rank > 1;
	job->pitch = job->gathers ? round_up(window_bytes, CACHE_LINE) : rows->windows.strides[0];
	job->stores_in_place = axes_are_dense(&rows->pixels, sum_row) &&
			       job->correlation->out.dtype == job->sum_dtype &&
			       !job->typed->filter_zeros;
	most = min64(max64(most / MIN_BLOCK_WINDOWS, 1) * MIN_BLOCK_WINDOWS, MAX_BLOCK_WINDOWS);
	job->block_windows = min64(most, windows);
	job->group_blocks = ceil_div(windows, job->block_windows);
	job->shares_blocks = job->groups * job->group_blocks < (int64_t)BLOCKS_PER_THREAD * threads;
	job->gathered_bytes =
		job->gathers ? saturating_multiply(job->block_windows, job->pitch) : 0;
	job->sum_bytes =
		job->stores_in_place ? 0 : round_up(job->block_windows * sum_row, CACHE_LINE);
}

static lt_status run_blocks(struct job *job)
{
	int64_t blocks = job->groups * job->group_blocks;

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
			       centring_bytes(job->correlation));
	job->scratch = pool_allocate(device->pool, bytes);
	if (!job->scratch)
		return failed();
	if (!is_float(job->sum_dtype)) {
		job->centring = make_centring(job->scratch + workers * job->worker_bytes,
					      job->correlation, &job->strips);
		job->bias = (const char *)job->centring.bias;
	}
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
	lt_status status = window_rows_open(&job.rows, device, correlation);

	if (!status)
		status = make_filter_strips(&job.strips, device, correlation, filters->dtype);
	if (!status)
		status = run_job(&job);
	packed_filters_free(&job.strips.packed, device);
	window_rows_close(&job.rows, device);
	return status;
}
