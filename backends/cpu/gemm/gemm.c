/* SPDX-License-Identifier: MIT */
/* Running a matrix product. Each task packs its own blocks, so tasks never wait for one another. */
#include "cpu/gemm/gemm.h"

#include "core/error.h"
#include "cpu/gemm/gemm_frozen.h"
#include "cpu/runtime/team.h"

/* One task adds up about this many partial sums. */
enum { JOIN_ELEMENTS = 1 << 14 };

struct job {
	struct gemm_plan plan;
	const struct device *device;
	const struct epilogue *epilogue;
	struct frozen_panels frozen;
	int64_t panel_stride, strip_stride;
	int64_t b_bytes, worker_bytes; /* each worker's scratch holds b's panels, then a's strips */
	char *scratch;
	/*
	 * This is [depth_parts - 1][batch][rows][columns]. The first part is written straight to c.
	 */
	char *partial_sums;
};

/* One task's rows and columns of one matrix. Every pointer is at the first of those columns. */
struct piece {
	const struct job *job;
	int64_t row, row_end, column, columns;
	char *a, *b, *c, *addend;
	const struct axes *c_rows;
	char *a_strips, *b_panels;
};

/* The offsets of the rows in a block. */
struct row_table {
	int64_t count; /* how many of the offsets are filled in */
	int64_t offsets[GEMM_ROW_BLOCK];
};

/*
 * Finds `count` rows from `row` on. Evenly spaced rows have the same offsets from the block's first
 * row in every block, so their table is filled in only once.
 */
static struct gemm_rows locate_rows(struct row_table *table, const struct axes *axes, char *data,
				    int64_t row, int64_t count)
{
	if (axes->rank > 1) {
		axes_offsets(axes, row, count, table->offsets);
		return (struct gemm_rows){ data, table->offsets };
	}
	if (table->count < count) {
		axes_offsets(axes, 0, count, table->offsets);
		table->count = count;
	}
	return (struct gemm_rows){ data + row * axes->strides[0], table->offsets };
}

/* Packs the block's rows of a into strips. Each evenly spaced run of rows starts a new strip. */
static struct gemm_rows pack_a(const struct piece *piece, const struct gemm_block *block,
			       int64_t row, const int64_t *depth_offsets, int64_t *row_offsets)
{
	const struct job *job = piece->job;
	const struct gemm_plan *plan = &job->plan;
	const struct axes *rows = &plan->a.rows;
	int64_t height = plan->kernel->tile_rows, strip = 0;

	for (int64_t i = 0, run; i < block->rows; i += run) {
		run = min64(block->rows - i, rows->extents[0] - (row + i) % rows->extents[0]);
		plan->kernel->pack_strips(
			piece->a_strips + strip, job->strip_stride,
			&(struct gemm_source){ .data = piece->a + axes_offset(rows, row + i),
					       .depth_offsets = depth_offsets,
					       .column_stride = rows->strides[0],
					       .depth = block->depth,
					       .columns = run });
		for (int64_t first = 0; first < run; first += height, strip += job->strip_stride)
			for (int64_t j = 0; j < min64(height, run - first); j++)
				row_offsets[i + first + j] = strip + j * plan->size;
	}
	return (struct gemm_rows){ piece->a_strips, row_offsets };
}

/* Multiplies all the piece's rows by the block of b that `block` describes. */
static void sweep_rows(const struct piece *piece, struct gemm_block block, int64_t p,
		       int64_t column)
{
	const struct job *job = piece->job;
	const struct gemm_plan *plan = &job->plan;
	int64_t a_depth[GEMM_DEPTH_BLOCK], strip_depth[GEMM_DEPTH_BLOCK];
	int64_t offset = column * plan->size;
	bool ends = job->epilogue && plan->depth_parts == 1 && p + block.depth == plan->depth;
	struct row_table a_rows, c_rows, addend_rows;

	if (ends && plan->method != GEMM_DOTS)
		block.finish = finish_of(job->epilogue);
	a_rows.count = c_rows.count = addend_rows.count = 0;
	axes_offsets(&plan->a.columns, p, plan->method == GEMM_DOTS ? 1 : block.depth, a_depth);
	for (int64_t i = 0; plan->pack_a && i < block.depth; i++)
		strip_depth[i] = i * plan->kernel->tile_rows * plan->size;
	block.a_depth = plan->pack_a ? strip_depth : a_depth;
	block.a_is_dense = axes_are_dense(&plan->a.columns, plan->size);

	for (int64_t row = piece->row; row < piece->row_end; row += GEMM_ROW_BLOCK) {
		block.rows = min64(GEMM_ROW_BLOCK, piece->row_end - row);
		block.a = plan->pack_a ?
				  pack_a(piece, &block, row, a_depth, a_rows.offsets) :
				  locate_rows(&a_rows, &plan->a.rows, piece->a, row, block.rows);
		block.c = locate_rows(&c_rows, piece->c_rows, piece->c + offset, row, block.rows);
		if (piece->addend == piece->c)
			block.addend = block.c;
		else if (piece->addend)
			block.addend = locate_rows(&addend_rows, &plan->addend.rows,
						   piece->addend + offset, row, block.rows);
		plan->multiply(&block);
		if (ends && !block.finish)
			epilogue_run(job->epilogue, job->device, block.c.data + block.c.offsets[0],
				     block.rows, block.columns);
	}
}

/* Adds steps p to p + depth - 1 of the sum to the piece. */
static void multiply_block(const struct piece *piece, int64_t p, int64_t depth)
{
	const struct gemm_plan *plan = &piece->job->plan;
	const struct frozen_panels *frozen = &piece->job->frozen;
	int64_t b_step = plan->b.rows.strides[0], b_column = plan->b.columns.strides[0];
	int64_t panel_row = plan->kernel->tile_columns * plan->size, in_place = 0;
	int64_t b_depth[GEMM_DEPTH_BLOCK];

	if (frozen->data) {
		int64_t panel = piece->column / plan->kernel->tile_columns;
		const char *b = frozen->data + panel * frozen->stride + p * panel_row;
		int64_t next = piece->column + piece->columns;
		const char *b_next = NULL;

		/*
		 * Guess the block to prefetch. After the last block of the depth, a thread usually
		 * goes on to the next piece of the columns.
		 */
		if (p + depth < plan->depth)
			b_next = b + depth * panel_row;
		else if (next < plan->columns)
			b_next = frozen->data + next / plan->kernel->tile_columns * frozen->stride;
		sweep_rows(piece,
			   (struct gemm_block){ .columns = piece->columns,
						.depth = depth,
						.b = b,
						.b_step = panel_row,
						.b_panel = frozen->stride,
						.b_next = b_next },
			   p, 0);
		return;
	}
	/*
	 * The micro-kernel reads b in whole vectors, so a last panel that ends within a vector must
	 * be packed.
	 */
	if (plan->method == GEMM_IN_PLACE && piece->columns % plan->kernel->lanes)
		in_place = piece->columns - piece->columns % plan->kernel->tile_columns;
	else if (plan->method != GEMM_PACKED)
		in_place = piece->columns;
	if (in_place)
		sweep_rows(piece,
			   (struct gemm_block){ .columns = in_place,
						.depth = depth,
						.b = piece->b + p * b_step,
						.b_step = b_step,
						.b_panel = plan->method == GEMM_DOTS ? b_column :
										       panel_row },
			   p, 0);
	if (in_place == piece->columns)
		return;
	axes_offsets(&plan->b.rows, p, depth, b_depth);
	plan->kernel->pack(piece->b_panels, piece->job->panel_stride,
			   &(struct gemm_source){ piece->b + in_place * b_column, b_depth, b_column,
						  depth, piece->columns - in_place });
	sweep_rows(piece,
		   (struct gemm_block){ .columns = piece->columns - in_place,
					.depth = depth,
					.b = piece->b_panels,
					.b_step = panel_row,
					.b_panel = piece->job->panel_stride },
		   p, in_place);
}

static char *matrix_at(const struct gemm_matrices *matrices, int64_t matrix, int64_t offset)
{
	return matrices->data + axes_offset(&matrices->batch, matrix) + offset;
}

/* Finds a row of partial sums. Rows are numbered through the whole batch. */
static char *partial_row(const struct job *job, int64_t part, int64_t row)
{
	const struct gemm_plan *plan = &job->plan;

	return job->partial_sums +
	       ((part - 1) * plan->batch * plan->rows + row) * plan->columns * plan->size;
}

static int64_t next_digit(int64_t *number, int64_t base)
{
	int64_t digit = *number % base;

	*number /= base;
	return digit;
}

static void multiply_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct gemm_plan *plan = &job->plan;
	int64_t column_piece = next_digit(&task, plan->column_pieces);
	int64_t column = piece_start(plan, column_piece);
	int64_t row = next_digit(&task, plan->row_pieces) * plan->piece_rows;
	int64_t part = next_digit(&task, plan->depth_parts), matrix = task;
	int64_t p = part * plan->part_depth, end = min64(p + plan->part_depth, plan->depth);
	int64_t offset = column * plan->size;
	struct axes partial_rows;
	struct piece piece = {
		.job = job,
		.row = row,
		.row_end = min64(row + plan->piece_rows, plan->rows),
		.column = column,
		.columns = piece_start(plan, column_piece + 1) - column,
		.a = matrix_at(&plan->a, matrix, 0),
		.b = matrix_at(&plan->b, matrix, column * plan->b.columns.strides[0]),
		.c = matrix_at(&plan->c, matrix, offset),
		.c_rows = &plan->c.rows,
		.b_panels = job->scratch + worker * job->worker_bytes,
		.a_strips = job->scratch + worker * job->worker_bytes + job->b_bytes,
	};

	if (part) {
		partial_rows = (struct axes){ .rank = 1,
					      .extents = { plan->rows },
					      .strides = { plan->columns * plan->size } };
		piece.c = partial_row(job, part, matrix * plan->rows) + offset;
		piece.c_rows = &partial_rows;
	} else if (plan->addend.data) {
		piece.addend = matrix_at(&plan->addend, matrix, offset);
	}
	/* The loop runs at least once, because a product of depth 0 must still write c. */
	do {
		multiply_block(&piece, p, min64(plan->block_depth, end - p));
		piece.addend = piece.c;
		p += plan->block_depth;
	} while (p < end);
}

static int64_t rows_per_join(const struct gemm_plan *plan)
{
	return ceil_div(JOIN_ELEMENTS, plan->columns * plan->depth_parts);
}

static void join_task(void *context, int64_t task, int worker)
{
	const struct job *job = context;
	const struct gemm_plan *plan = &job->plan;
	int64_t first = task * rows_per_join(plan);
	int64_t count = min64(rows_per_join(plan), plan->batch * plan->rows - first);

	for (int64_t part = 2; part < plan->depth_parts; part++)
		plan->kernel->add(partial_row(job, 1, first), partial_row(job, part, first),
				  count * plan->columns);
	for (int64_t row = first; row < first + count; row++)
		plan->kernel->add(matrix_at(&plan->c, row / plan->rows,
					    axes_offset(&plan->c.rows, row % plan->rows)),
				  partial_row(job, 1, row), plan->columns);
	if (job->epilogue)
		epilogue_run(job->epilogue, job->device,
			     plan->c.data + first * plan->columns * plan->size, count,
			     plan->columns);
}

/* Sets the strides within a worker's scratch space, and returns its size in bytes. */
static int64_t lay_out_scratch(struct job *job)
{
	const struct gemm_plan *plan = &job->plan;
	int64_t width = plan->kernel->tile_columns, height = plan->kernel->tile_rows;
	int64_t b_panels = plan->method == GEMM_PACKED ? plan->piece_columns / width :
							 plan->method == GEMM_IN_PLACE;
	int64_t a_runs = GEMM_ROW_BLOCK / plan->a.rows.extents[0] + 2;
	int64_t a_strips = plan->pack_a ? GEMM_ROW_BLOCK / height + a_runs : 0;

	/*
	 * Panels and strips are written side by side. An extra cache line in their strides spreads
	 * them over the cache's sets.
	 */
	job->panel_stride = plan->block_depth * width * plan->size + CACHE_LINE;
	job->b_bytes = b_panels * job->panel_stride;
	job->strip_stride =
		round_up(plan->block_depth * height * plan->size, 2 * CACHE_LINE) + CACHE_LINE;
	return job->b_bytes + a_strips * job->strip_stride;
}

lt_status cpu_gemm(const struct device *device, const struct gemm *gemm)
{
	int threads = team_size(device->node);
	struct job job;
	const struct gemm_plan *plan = &job.plan;
	size_t bytes;

	gemm_plan(&job.plan, gemm, threads, team_l2_share(device->node));
	if (gemm->b_is_packed)
		job.frozen = (struct frozen_panels){
			plan->b.data, plan->depth * plan->kernel->tile_columns * plan->size
		};
	else
		TRY(find_frozen_panels(device, plan, gemm->b->storage, &job.frozen));
	job.device = device;
	job.epilogue = gemm->epilogue;
	job.worker_bytes = lay_out_scratch(&job);
	bytes = threads * job.worker_bytes +
		(plan->depth_parts - 1) * view_numel(gemm->c) * plan->size;
	job.scratch = pool_allocate(device->pool, bytes);
	if (!job.scratch)
		return failed();
	job.partial_sums = job.scratch + threads * job.worker_bytes;

	team_run(device->node, plan->tasks, multiply_task, &job);
	if (plan->depth_parts > 1)
		team_run(device->node, ceil_div(plan->batch * plan->rows, rows_per_join(plan)),
			 join_task, &job);
	pool_free(device->pool, job.scratch, bytes);
	return LT_OK;
}
