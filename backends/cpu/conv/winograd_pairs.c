/* SPDX-License-Identifier: MIT */
/*
 * Running Winograd's F(2, 3). Each point is a product, whose left operand is transformed a block at
 * a time.
 */
#include <string.h>

#include "core/error.h"
#include "cpu/conv/conv_windows.h"
#include "cpu/conv/winograd.h"
#include "cpu/conv/winograd_terms.h"
#include "cpu/runtime/team.h"

enum {
	/* The limits on a block of a product. With them, all that a task writes stays in L2. */
	BLOCK_PAIRS = 96,
	BLOCK_DEPTH = 256,
	PIECE_COLUMNS = 128,
	WIDE_PIECE_COLUMNS = 288, /* for an L2 of a mebibyte or more */

	/*
	 * With more pairs than this, the filters are read so often that they are in a cache, and
	 * the kernel need not prefetch them.
	 */
	MAX_PREFETCHING_PAIRS = 4 * BLOCK_PAIRS,

	/*
	 * Narrower pieces are made only to occupy the threads, since each transforms the input
	 * again.
	 */
	MIN_PIECE_COLUMNS = 32,
	TASKS_PER_THREAD = 4,

	/*
	 * The costs, in multiply-adds, of finding a term's pixels, of transforming one channel of a
	 * term or of a pair's outputs, and of blending one element of the filters.
	 */
	TERM_COST = 64,
	INPUT_COST = 4,
	OUTPUT_COST = 32,
	BLEND_COST = 24,
	/* Frozen filters are blended only once, but their blends take longer to read. */
	FROZEN_BLEND_COST = 4,
	/* Packed filters keep no blends, but need no transposing. */
	PACKED_BLEND_COST = 16,

	/*
	 * The distance between rows of the scratch space. A spare line spreads them over the
	 * cache's sets.
	 */
	LINE_FLOATS = CACHE_LINE / sizeof(float),
	INPUT_PITCH = BLOCK_DEPTH + LINE_FLOATS,
};

struct worker {
	struct pair pairs[BLOCK_PAIRS];
	_Alignas(2 * CACHE_LINE) float inputs[BLOCK_PAIRS][INPUT_PITCH];
	float sums[]; /* [point][pair][sum_pitch] */
};

struct job {
	const struct device *device;
	struct correlation correlation; /* its image has the channels last */
	struct pair_terms terms;
	_Atomic bool *non_finite;

	/*
	 * Pairs are numbered through the whole batch. A task has a block of them, in a piece of the
	 * columns.
	 */
	int64_t row_pairs, pairs, block_pairs;
	int64_t piece_columns, pieces, sum_pitch;

	int64_t input_rows[BLOCK_PAIRS], sum_rows[BLOCK_PAIRS], steps[BLOCK_DEPTH]; /* in bytes */
	char *scratch; /* each worker's, and then a pixel of zeros */
	const float *zeros;
	int64_t worker_bytes;
};

/* Each piece of the columns transforms the input again. */
static int64_t fewest_pieces(int64_t columns)
{
	return ceil_div(columns, topology_caches()->l2 >= MiB ? WIDE_PIECE_COLUMNS : PIECE_COLUMNS);
}

/*
 * A row's windows come in strips of 2 * spacing, whose first half is paired with the second. The
 * last strip may lack some windows.
 */
static int64_t pairs_in_row(int64_t windows, int64_t spacing)
{
	return windows / (2 * spacing) * spacing + min64(windows % (2 * spacing), spacing);
}

/* Returns one image's share. With frozen or packed filters, that does not depend on the batch. */
static double blend_cost(const struct correlation *correlation)
{
	if (correlation->panel_width)
		return PACKED_BLEND_COST;
	if (storage_is_frozen(correlation->filters.storage))
		return FROZEN_BLEND_COST;
	return (double)BLEND_COST / correlation->out.shape.dims[0];
}

bool winograd_pairs_suit(const struct correlation *correlation)
{
	const struct sliding *sliding = correlation->sliding;
	const int64_t *dims = correlation->filters.shape.dims;
	double channels = dims[FILTER_INPUTS],
	       rows = (double)sliding[0].windows * sliding[1].windows;
	double pieces = fewest_pieces(dims[FILTER_OUTPUTS]), columns, terms, pairs, ours, direct;
	struct pair_terms counted;

	if (correlation->out.dtype != LT_F32 || dims[FILTER_GROUPS] != 1 || sliding[2].taps < 2)
		return false;
	/*
	 * Windows that are mostly padding are left to the product. This also keeps every offset
	 * small.
	 */
	for (int side = 0; side < WINDOW_AXES; side++)
		if (covered_extent(&sliding[side]) / 3 > correlation->image.shape.dims[2 + side])
			return false;
	counted = count_pair_terms(correlation);
	terms = counted.starts[PAIR_POINTS];
	columns = round_up(dims[FILTER_OUTPUTS], counted.kernel->lanes);
	pairs = rows * pairs_in_row(sliding[2].windows, counted.spacing);
	ours = pairs * (terms * (TERM_COST + channels * (INPUT_COST * pieces + columns)) +
			OUTPUT_COST * columns);
	ours += terms * channels * columns * blend_cost(correlation);
	direct = rows * sliding[2].windows * sliding[0].taps * sliding[1].taps * sliding[2].taps *
		 channels * columns;
	return ours < 0.9 * direct;
}

/*
 * Describes the first pair of a row of windows, as if it had both its windows and all its columns.
 */
static struct pair start_of_row(const struct job *job, int64_t row)
{
	const struct view *image = &job->correlation.image, *out = &job->correlation.out;
	const struct sliding *sliding = job->correlation.sliding;
	struct pair pair = { .is_inside = true, .outputs = { (float *)view_data(out) } };

	for (int side = 1; side >= 0; side--) {
		int64_t window = row % sliding[side].windows;
		int64_t first = sliding[side].origin + window * sliding[side].stride;
		int64_t last = first + (sliding[side].taps - 1) * sliding[side].dilation;

		pair.position[side] = first;
		pair.offset += first * image->strides[2 + side];
		pair.is_inside &= first >= 0 && last < image->shape.dims[2 + side];
		pair.outputs[0] += window * out->strides[2 + side];
		row /= sliding[side].windows;
	}
	pair.image = row;
	pair.offset += row * image->strides[0];
	pair.outputs[0] += row * out->strides[0];
	return pair;
}

/* Describes `count` pairs of one row, from its pair number `first` on. */
static void locate_in_row(const struct job *job, struct pair *pair, int64_t row, int64_t first,
			  int64_t count)
{
	const struct view *image = &job->correlation.image, *out = &job->correlation.out;
	const struct sliding across = job->correlation.sliding[2];
	int64_t spacing = job->terms.spacing, place = first % spacing, window = 2 * first - place;
	int64_t reach = spacing * across.stride + (across.taps - 1) * across.dilation;
	const struct pair start = start_of_row(job, row);

	for (; count--; pair++) {
		int64_t column = across.origin + window * across.stride;

		*pair = start;
		pair->position[2] = column;
		pair->offset += column * image->strides[4];
		pair->is_inside &= column >= 0 && column + reach < image->shape.dims[4];
		pair->outputs[0] += window * out->strides[4];
		if (window + spacing < across.windows)
			pair->outputs[1] = pair->outputs[0] + spacing * out->strides[4];
		window++;
		if (++place == spacing) {
			window += spacing;
			place = 0;
		}
	}
}

static struct pair_block locate_block(const struct job *job, struct pair *pairs, int64_t number)
{
	const struct view *image = &job->correlation.image;
	int64_t first = number * job->block_pairs,
		count = min64(job->block_pairs, job->pairs - first);

	for (int64_t i = 0, run; i < count; i += run) {
		int64_t row = (first + i) / job->row_pairs, place = (first + i) % job->row_pairs;

		run = min64(count - i, job->row_pairs - place);
		locate_in_row(job, pairs + i, row, place, run);
	}
	return (struct pair_block){ pairs, count, (const float *)view_data(image), job->zeros,
				    &image->shape.dims[2] };
}

static int64_t even_block(int64_t total, int64_t limit)
{
	return total ? ceil_div(total, ceil_div(total, limit)) : 1;
}

/*
 * Sums one point for a block of pairs. A block of the depth is either some whole terms or some
 * channels of one. `product` has its b at the piece's first panel.
 */
static void sum_point(const struct job *job, const struct pair_block *block, struct worker *own,
		      struct gemm_block product, int point)
{
	const struct pair_terms *terms = &job->terms;
	int64_t channels = job->correlation.image.shape.dims[1], end = terms->starts[point + 1];
	int64_t width = even_block(channels, BLOCK_DEPTH);
	int64_t most = even_block(end - terms->starts[point], BLOCK_DEPTH / width);
	gemm_multiply *multiply = job->pairs > MAX_PREFETCHING_PAIRS ?
					  terms->kernel->multiply :
					  terms->kernel->multiply_by_panels;
	const char *panel = product.b;

	product.c = (struct gemm_rows){ (char *)(own->sums + point * block->count * job->sum_pitch),
					job->sum_rows };
	/*
	 * Filters with no segment of three taps leave a point without terms, and its sums are zero.
	 */
	if (terms->starts[point] == end)
		memset(product.c.data, 0, block->count * job->sum_pitch * sizeof(float));
	for (int64_t term = terms->starts[point]; term < end; term += most) {
		for (int64_t c = 0; c < channels; c += width) {
			int64_t count = min64(most, end - term),
				length = min64(width, channels - c);

			winograd_pairs_kernels()->transform_input(own->inputs[0], INPUT_PITCH,
								  block, &terms->terms[term], count,
								  c, length);
			product.depth = count * length;
			product.b = panel + (term * channels + c) * product.b_step;
			product.b_next = product.b + product.depth * product.b_step;
			multiply(&product);
			product.addend = product.c;
		}
	}
}

/* The pairs of a strip have their first outputs side by side, and so their second. */
static void run_epilogue(const struct job *job, const struct pair_block *block, int64_t column,
			 int64_t columns)
{
	struct pixel_run run = { &job->correlation, job->device, columns };
	int64_t pixel = job->correlation.out.shape.dims[1];

	for (int64_t i = 0, count; i < block->count; i += count) {
		const struct pair *first = &block->pairs[i];
		int64_t seconds = first->outputs[1] != NULL;

		for (count = 1; i + count < block->count; count++) {
			const struct pair *next = first + count;

			if (next->outputs[0] != first->outputs[0] + count * pixel ||
			    (next->outputs[1] && seconds < count))
				break;
			seconds += next->outputs[1] != NULL;
		}
		pixel_run_add(&run, first->outputs[0] + column, count);
		if (seconds)
			pixel_run_add(&run, first->outputs[1] + column, seconds);
	}
	pixel_run_finish(&run);
}

static void block_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct pair_terms *terms = &job->terms;
	struct worker *own = (struct worker *)(job->scratch + worker * job->worker_bytes);
	struct pair_block block = locate_block(job, own->pairs, task / job->pieces);
	int64_t column = task % job->pieces * job->piece_columns,
		width = terms->kernel->tile_columns;
	struct gemm_block product = {
		.rows = block.count,
		.columns = min64(job->piece_columns, job->correlation.out.shape.dims[1] - column),
		.a = { (char *)own->inputs, job->input_rows },
		.a_depth = job->steps,
		.b = (const char *)((const float *)terms->filters.data +
				    column / width * terms->panel_length),
		.b_step = width * (int64_t)sizeof(float),
		.b_panel = terms->panel_length * (int64_t)sizeof(float),
		.a_is_dense = true,
	};

	for (int point = 0; point < PAIR_POINTS; point++)
		sum_point(job, &block, own, product, point);
	winograd_pairs_kernels()->transform_output(&block, own->sums, job->sum_pitch, column,
						   product.columns, bias_data(&job->correlation),
						   job->non_finite);
	if (job->correlation.epilogue)
		run_epilogue(job, &block, column, product.columns);
}

/* Returns the number of tasks. Where they are cut does not change the order of any sum. */
static int64_t cut_tasks(struct job *job, int threads)
{
	const struct correlation *correlation = &job->correlation;
	const struct gemm_kernel *kernel = job->terms.kernel;
	const int64_t *dims = correlation->out.shape.dims;
	int64_t blocks, pieces = fewest_pieces(dims[1]);

	job->row_pairs = pairs_in_row(dims[4], job->terms.spacing);
	job->pairs = dims[0] * dims[2] * dims[3] * job->row_pairs;
	job->block_pairs = min64(round_up(even_block(job->pairs, BLOCK_PAIRS), kernel->tile_rows),
				 BLOCK_PAIRS);
	blocks = ceil_div(job->pairs, job->block_pairs);
	while (threads > 1 && blocks * pieces < (int64_t)TASKS_PER_THREAD * threads &&
	       dims[1] / pieces >= 2 * MIN_PIECE_COLUMNS)
		pieces *= 2;
	job->piece_columns = round_up(ceil_div(dims[1], pieces), kernel->tile_columns);
	job->pieces = ceil_div(dims[1], job->piece_columns);
	return blocks * job->pieces;
}

static void lay_out_scratch(struct job *job)
{
	int64_t size = sizeof(float);

	job->sum_pitch = round_up(job->piece_columns, 2 * LINE_FLOATS) + LINE_FLOATS;
	job->worker_bytes = round_up(sizeof(struct worker) +
					     PAIR_POINTS * job->block_pairs * job->sum_pitch * size,
				     2 * CACHE_LINE);
	for (int64_t i = 0; i < job->block_pairs; i++) {
		job->input_rows[i] = i * INPUT_PITCH * size;
		job->sum_rows[i] = i * job->sum_pitch * size;
	}
	for (int64_t i = 0; i < BLOCK_DEPTH; i++)
		job->steps[i] = i * size;
}

static lt_status run_job(struct job *job)
{
	const struct device *device = job->device;
	int threads = team_size(device->node);
	int64_t tasks = cut_tasks(job, threads);
	size_t bytes, zero_bytes = BLOCK_DEPTH * sizeof(float);

	lay_out_scratch(job);
	bytes = threads * job->worker_bytes + zero_bytes;
	job->scratch = pool_allocate(device->pool, bytes);
	if (!job->scratch)
		return failed();
	job->zeros = memset(job->scratch + threads * job->worker_bytes, 0, zero_bytes);
	team_run(device->node, tasks, block_task, job);
	pool_free(device->pool, job->scratch, bytes);
	return LT_OK;
}

lt_status winograd_pairs_correlate(const struct device *device,
				   const struct correlation *correlation, _Atomic bool *non_finite)
{
	struct job job = { device, *correlation, .non_finite = non_finite };
	struct temporary copy = { 0 };
	lt_status status = put_channels_last(&job.correlation.image, &copy, device);

	job.terms = count_pair_terms(&job.correlation);
	if (!status)
		status = make_pair_terms(&job.terms, device) ?: run_job(&job);
	pair_terms_free(&job.terms, device);
	temporary_free(&copy, device);
	return status;
}
