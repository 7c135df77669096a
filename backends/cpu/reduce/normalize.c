/* SPDX-License-Identifier: MIT */
/* The normalize command. A tile holds whole lines, which are made dense and converted if needed. */
#include "cpu/ukernels/reduce/normalize.h"

#include "core/error.h"
#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/temporary.h"
#include "cpu/runtime/walk.h"

#define TILE_ELEMENTS 4096
/* A tile is smaller when its output is streamed, so that reads and writes overlap in time. */
#define STREAMED_TILE_ELEMENTS 1024
#define COST 6 /* loads and stores per element, for walk_run() */

enum { INPUT, OUTPUT };

struct normalizing {
	struct walk walk;
	struct normalized_lines lines; /* the settings that all tiles share */
	lt_dtype dtypes[2], computed;
	/* Each worker has two buffers: one in the compute dtype, and one in an operand's dtype. */
	char *buffers;
	size_t buffer_bytes;
};

static bool is_direct(const struct normalizing *job, int operand)
{
	return job->walk.dense >> operand & 1 && job->dtypes[operand] == job->computed &&
	       !job->walk.operands[operand].streamed;
}

static void load_lines(const struct normalizing *job, const struct tile *tile, char *buffer)
{
	char *stored = buffer + job->buffer_bytes;

	if (job->dtypes[INPUT] == job->computed) {
		tile_load(tile, INPUT, buffer);
		return;
	}
	tile_load(tile, INPUT, stored);
	cast_kernels()->convert(buffer, job->computed, stored, job->dtypes[INPUT], tile->count);
}

static void store_lines(const struct normalizing *job, const struct tile *tile, char *buffer)
{
	char *stored = buffer + job->buffer_bytes;

	if (job->dtypes[OUTPUT] == job->computed) {
		tile_store(tile, OUTPUT, buffer);
		return;
	}
	cast_kernels()->convert(stored, job->dtypes[OUTPUT], buffer, job->computed, tile->count);
	tile_store(tile, OUTPUT, stored);
}

static void normalize_tile(const void *context, const struct tile *tile, int worker)
{
	const struct normalizing *job = context;
	char *buffer = job->buffers ? job->buffers + worker * 2 * job->buffer_bytes : NULL;
	struct normalized_lines lines = job->lines;

	lines.count = tile->count / lines.length;
	lines.in = is_direct(job, INPUT) ? tile_data(tile, INPUT) : buffer;
	lines.out = is_direct(job, OUTPUT) ? tile_data(tile, OUTPUT) : buffer;
	if (!is_direct(job, INPUT))
		load_lines(job, tile, buffer);
	if (lines.length < MIN_NORMALIZED_LENGTH)
		normalize_kernels()->normalize_columns[job->computed](&lines);
	else
		normalize_kernels()->normalize[job->computed](&lines);
	if (!is_direct(job, OUTPUT))
		store_lines(job, tile, buffer);
}

static void plan_walk(struct walk *walk, const struct command *command)
{
	const struct view *in = command->in[0], *out = command->out[0];
	int axis = command->normalize.axis;
	int64_t length = out->shape.dims[axis], min_lines = 1;
	struct view firsts = *out;

	firsts.shape.dims[axis] = 1;
	walk_start(walk);
	walk_add_view(walk, in);
	walk_add_view(walk, out);
	walk->operands[OUTPUT].streamed = CAN_STREAM && outgrows_cache(out);
	if (length < MIN_NORMALIZED_LENGTH)
		walk_add_axis(walk, axis, length)->whole = true;
	walk_add_axes_of(walk, &firsts);
	if (length >= MIN_NORMALIZED_LENGTH)
		walk_add_axis(walk, axis, length)->whole = true;
	walk_merge_axes(walk);
	/* Strided lines share cache lines with their neighbours, so a tile takes several. */
	if (in->strides[axis] != 1 || out->strides[axis] != 1)
		min_lines = 2 * CACHE_LINE / dtypes[in->dtype].size;
	walk_cut(walk,
		 max64(walk->operands[OUTPUT].streamed ? STREAMED_TILE_ELEMENTS : TILE_ELEMENTS,
		       min_lines * length));
}

static lt_status normalize_tiles(struct normalizing *job, const struct device *device)
{
	size_t bytes = 0;

	job->buffers = NULL;
	if (!is_direct(job, INPUT) || !is_direct(job, OUTPUT)) {
		job->buffer_bytes = round_up(job->walk.tile_elements * sizeof(double), CACHE_LINE);
		bytes = 2 * job->buffer_bytes *
			(job->walk.tile_count > 1 ? team_size(device->node) : 1);
		job->buffers = pool_allocate(device->pool, bytes);
		if (!job->buffers)
			return failed();
	}
	walk_run(&job->walk, device, COST, normalize_tile, job);
	if (job->buffers)
		pool_free(device->pool, job->buffers, bytes);
	return LT_OK;
}

/* Finds the weight or the bias as one dense line of `dtype`, making it in `copy` if necessary. */
static lt_status find_line(const char **line, struct temporary *copy, const struct device *device,
			   const struct view *view, int axis, lt_dtype dtype)
{
	struct view first = { view->storage,
			      view->offset,
			      view->dtype,
			      LT_SHAPE(view->shape.dims[axis]),
			      { view->strides[axis] } };
	bool is_usable = first.dtype == dtype && first.strides[0] == 1;

	if (!is_usable)
		TRY(temporary_copy(copy, device, &first, dtype, (int[]){ 0 }));
	*line = view_data(is_usable ? &first : &copy->view);
	return LT_OK;
}

lt_status cpu_normalize(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0];
	int axis = command->normalize.axis;
	struct temporary weight = { 0 }, bias = { 0 };
	lt_status status = LT_OK;
	struct normalizing job;

	job.dtypes[INPUT] = command->in[0]->dtype;
	job.dtypes[OUTPUT] = out->dtype;
	job.computed = compute_dtype(out->dtype);
	job.lines = (struct normalized_lines){ command->normalize.norm, command->normalize.epsilon,
					       .length = out->shape.dims[axis] };
	plan_walk(&job.walk, command);
	if (command->input_count > 1)
		status = find_line(&job.lines.weight, &weight, device, command->in[1], axis,
				   job.computed);
	if (!status && command->input_count > 2)
		status = find_line(&job.lines.bias, &bias, device, command->in[2], axis,
				   job.computed);
	if (!status)
		status = normalize_tiles(&job, device);
	temporary_free(&bias, device);
	temporary_free(&weight, device);
	return status;
}
