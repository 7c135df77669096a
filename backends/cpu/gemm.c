/* SPDX-License-Identifier: MIT */
/* Running a matrix product: tasks pack their own blocks, so they never wait for one another. */
#include "cpu/gemm.h"

#include "core/error.h"
#include "cpu/gemm_plan.h"
#include "cpu/team.h"

/* Elements that one task joins. */
enum { JOIN_ELEMENTS = 1 << 14 };

struct job {
	struct gemm_plan plan;
	int64_t panel_stride;
	int64_t b_bytes, worker_bytes; /* each worker's scratch holds b's panels, and then a's */
	char *scratch;
	char *partial_sums; /* [depth_parts - 1][batch][rows][columns]; the first part goes to c */
};

/* A task: rows and columns of one matrix, with every pointer at the first of those columns. */
struct piece {
	const struct job *job;
	int64_t row, row_end, columns;
	const char *a, *b;
	char *c, *addend;
	const struct axes *c_rows, *addend_rows;
	char *a_panels, *b_panels;
};

static void pack(const struct job *job, char *panels, struct gemm_source source)
{
	job->plan.kernel->pack(panels, job->panel_stride, &source);
}

/* Points the block at its rows of a, in place or in panels. */
static void locate_a(const struct piece *piece, struct gemm_block *block, int64_t row,
		     const int64_t *depth_offsets, int64_t *row_offsets)
{
	const struct job *job = piece->job;
	const struct gemm_plan *plan = &job->plan;
	struct axes in_panels;

	if (!plan->pack_a) {
		block->a = piece->a;
		axes_offsets(&plan->a.rows, row, block->rows, row_offsets);
		return;
	}
	pack(job, piece->a_panels,
	     (struct gemm_source){ piece->a + row * plan->a.rows.strides[0], depth_offsets,
				   plan->a.rows.strides[0], block->depth, block->rows });
	in_panels = (struct axes){ .rank = 2,
				   .extents = { plan->kernel->tile_columns, GEMM_ROW_BLOCK },
				   .strides = { plan->size, job->panel_stride } };
	block->a = piece->a_panels;
	axes_offsets(&in_panels, 0, block->rows, row_offsets);
}

/* Multiplies all the piece's rows by the block of b that `block` describes. */
static void sweep_rows(const struct piece *piece, struct gemm_block block, int64_t p,
		       int64_t column)
{
	const struct gemm_plan *plan = &piece->job->plan;
	const struct gemm_kernel *kernel = plan->kernel;
	int64_t a_rows[GEMM_ROW_BLOCK], c_rows[GEMM_ROW_BLOCK], addend_rows[GEMM_ROW_BLOCK];
	int64_t a_depth[GEMM_DEPTH_BLOCK], panel_depth[GEMM_DEPTH_BLOCK];
	bool dots = plan->method == GEMM_DOTS,
	     own_addend = piece->addend && piece->addend != piece->c;
	gemm_multiply *multiply = dots		   ? kernel->multiply_dots :
				  plan->columnwise ? kernel->multiply_columnwise :
						     kernel->multiply;

	axes_offsets(&plan->a.columns, p, dots ? 1 : block.depth, a_depth);
	for (int64_t i = 0; plan->pack_a && i < block.depth; i++)
		panel_depth[i] = i * kernel->tile_columns * plan->size;
	block.a_rows = a_rows;
	block.a_depth = plan->pack_a ? panel_depth : a_depth;
	block.c = (struct gemm_rows){ piece->c + column * plan->size, c_rows };
	if (piece->addend)
		block.addend = (struct gemm_rows){ piece->addend + column * plan->size,
						   own_addend ? addend_rows : c_rows };

	for (int64_t row = piece->row; row < piece->row_end; row += GEMM_ROW_BLOCK) {
		block.rows = min64(GEMM_ROW_BLOCK, piece->row_end - row);
		locate_a(piece, &block, row, a_depth, a_rows);
		if (plan->columnwise)
			block.a += column * plan->size;
		axes_offsets(piece->c_rows, row, block.rows, c_rows);
		if (own_addend)
			axes_offsets(piece->addend_rows, row, block.rows, addend_rows);
		multiply(&block);
	}
}

/* Steps p to p + depth - 1 of the sum. */
static void multiply_block(const struct piece *piece, int64_t p, int64_t depth)
{
	const struct gemm_plan *plan = &piece->job->plan;
	int64_t b_step = plan->b.rows.strides[0], b_column = plan->b.columns.strides[0];
	int64_t panel_row = plan->kernel->tile_columns * plan->size, in_place = 0;
	int64_t b_depth[GEMM_DEPTH_BLOCK];

	/* The kernel reads whole vectors of b, so a last partial one is always packed. */
	if (plan->method == GEMM_IN_PLACE)
		in_place = piece->columns - piece->columns % plan->kernel->lanes;
	else if (plan->method == GEMM_DOTS)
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
	pack(piece->job, piece->b_panels,
	     (struct gemm_source){ piece->b + in_place * b_column, b_depth, b_column, depth,
				   piece->columns - in_place });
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

/* `row` counts through the whole batch. */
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
	int64_t column = next_digit(&task, plan->column_pieces) * plan->piece_columns;
	int64_t row = next_digit(&task, plan->row_pieces) * plan->piece_rows;
	int64_t part = next_digit(&task, plan->depth_parts), matrix = task;
	int64_t p = part * plan->part_depth, end = min64(p + plan->part_depth, plan->depth);
	int64_t offset = column * plan->size;
	struct axes partial_rows;
	struct piece piece = {
		.job = job,
		.row = row,
		.row_end = min64(row + plan->piece_rows, plan->rows),
		.columns = min64(plan->piece_columns, plan->columns - column),
		.a = matrix_at(&plan->a, matrix, plan->columnwise ? offset : 0),
		.b = matrix_at(&plan->b, matrix, column * plan->b.columns.strides[0]),
		.c = matrix_at(&plan->c, matrix, offset),
		.c_rows = &plan->c.rows,
		.addend_rows = &plan->addend.rows,
		.b_panels = job->scratch + worker * job->worker_bytes,
		.a_panels = job->scratch + worker * job->worker_bytes + job->b_bytes,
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
	/* A sum of no depth still writes c. */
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

static void join_task(void *context, int64_t task, __attribute__((unused)) int worker)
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
}

/* Returns the bytes that one worker needs. */
static int64_t lay_out_scratch(struct job *job)
{
	const struct gemm_plan *plan = &job->plan;
	int64_t width = plan->kernel->tile_columns;
	int64_t b_panels = plan->method == GEMM_PACKED ? plan->piece_columns / width :
							 plan->method == GEMM_IN_PLACE;
	int64_t a_panels = plan->pack_a ? ceil_div(GEMM_ROW_BLOCK, width) : 0;

	/* The extra line spreads the panels, which are written side by side, over the cache's sets.
	 */
	job->panel_stride = plan->block_depth * width * plan->size + CACHE_LINE;
	job->b_bytes = b_panels * job->panel_stride;
	return (a_panels + b_panels) * job->panel_stride;
}

lt_status cpu_gemm(const struct device *device, const struct gemm *gemm)
{
	int threads = team_size(device->node);
	struct job job;
	const struct gemm_plan *plan = &job.plan;
	size_t bytes;

	gemm_plan(&job.plan, gemm, threads);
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
