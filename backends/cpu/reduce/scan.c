/* SPDX-License-Identifier: MIT */
/*
 * The scan command. Threads share out whole lines, or parts of one line of integers, so they cannot
 * change a result.
 */
#include "cpu/ukernels/reduce/scan.h"

#include "core/error.h"
#include "core/util.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"
#include "cpu/runtime/walk.h"
#include "cpu/sort/chunks.h"
#include "cpu/ukernels/reduce/fold.h"

/* A thread takes this many neighbouring lines together, so that it uses whole cache lines. */
#define MIN_TILE_LINES 64

/*
 * A line's cost is capped to fit an int. The cap is far above the cost at which threads are used.
 */
#define MAX_LINE_COST (1 << 20)

/* Sharing a line reads it twice, which pays from this length on. */
#define MIN_SHARED_LINE (1 << 17)

enum { INPUT, OUTPUT };

struct scan {
	scan_kernel *kernel;
	struct scan_lines lines;
	struct walk firsts; /* each line's first element */
};

static bool scan_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct scan *scan = context;
	struct scan_lines lines = scan->lines;

	lines.count = count;
	lines.in.data = operand_data(&scan->firsts.operands[INPUT], offsets[INPUT]);
	lines.out.data = operand_data(&scan->firsts.operands[OUTPUT], offsets[OUTPUT]);
	scan->kernel(&lines);
	return true;
}

static void scan_tile(const void *scan, const struct tile *tile, int worker)
{
	tile_for_each_row(tile, scan_row, scan);
}

struct shared_line {
	scan_kernel *scan;
	fold_kernel *fold;
	const char *in;
	char *out;
	int size;
	struct chunks chunks;
	_Alignas(int64_t) char totals[MAX_CHUNKS * sizeof(int64_t)];
};

static void fold_chunk(void *context, int64_t chunk, int worker)
{
	struct shared_line *job = context;
	const char *in = job->in + chunk_start(&job->chunks, chunk) * job->size;
	int64_t length = chunk_length(&job->chunks, chunk);

	job->fold(job->totals + chunk * job->size,
		  &(struct fold_block){ in, in + length * job->size, 1, length, 1 });
}

static void scan_chunk(void *context, int64_t chunk, int worker)
{
	const struct shared_line *job = context;
	int64_t offset = chunk_start(&job->chunks, chunk) * job->size;

	job->scan(&(struct scan_lines){ 1,
					chunk_length(&job->chunks, chunk),
					{ (char *)job->in + offset, 0, 1 },
					{ job->out + offset, 0, 1 },
					chunk ? job->totals + (chunk - 1) * job->size : NULL });
}

/* The running total of the chunks' totals gives each chunk its start. */
static void share_line(const struct device *device, enum fold fold, const struct view *in,
		       const struct view *out)
{
	struct shared_line job = { scan_kernels()->scan[fold][out->dtype],
				   fold_kernels()->fold[fold][out->dtype],
				   view_data(in),
				   view_data(out),
				   dtypes[out->dtype].size,
				   cut_chunks(view_numel(out)) };
	const struct scan_side totals = { job.totals, 0, 1 };

	team_run(device->node, job.chunks.count, fold_chunk, &job);
	job.scan(&(struct scan_lines){ 1, job.chunks.count, totals, totals });
	team_run(device->node, job.chunks.count, scan_chunk, &job);
}

static void scan_view(const struct device *device, const struct command *command,
		      const struct view *in)
{
	const struct view *out = command->out[0];
	int axis = command->scan.axis;
	int64_t length = out->shape.dims[axis], share;
	struct scan scan = { scan_kernels()->scan[command->scan.fold][out->dtype] };
	struct view firsts = *out;
	const int64_t *across;

	if (length == view_numel(out) && length >= MIN_SHARED_LINE && is_integer(out->dtype) &&
	    in->strides[axis] == 1 && out->strides[axis] == 1 && team_size(device->node) > 1) {
		share_line(device, command->scan.fold, in, out);
		return;
	}
	firsts.shape.dims[axis] = 1;
	walk_add_view(&scan.firsts, in);
	walk_add_view(&scan.firsts, out);
	walk_add_axes_of(&scan.firsts, &firsts);
	walk_merge_axes(&scan.firsts);
	across = scan.firsts.axes[scan.firsts.rank - 1].strides;
	scan.lines = (struct scan_lines){ 0,
					  length,
					  { NULL, across[INPUT], in->strides[axis] },
					  { NULL, across[OUTPUT], out->strides[axis] } };
	share = ceil_div(view_numel(&firsts), team_size(device->node));
	if (across[OUTPUT] == 1)
		share = round_up(share, MIN_TILE_LINES);
	walk_cut(&scan.firsts, min64(share, MAX_SCAN_LINES));
	walk_run(&scan.firsts, device, min64(4 * length, MAX_LINE_COST), scan_tile, &scan);
}

lt_status cpu_scan(const struct device *device, const struct command *command)
{
	const struct program *program = command->program;
	struct command map = *command;

	if (program->length == 1 && program->code[0].op == OP_LOAD) {
		scan_view(device, command, command->in[program->code[0].args[0]]);
		return LT_OK;
	}
	map.kind = COMMAND_MAP;
	TRY(cpu_map(device, &map));
	scan_view(device, command, command->out[0]);
	return LT_OK;
}
