/* SPDX-License-Identifier: MIT */
/*
 * Attention's backward pass, which computes the weights again from each query's saved statistics.
 * A query's gradient is summed over the blocks of keys in order, and a key's over the strips of
 * queries in order. So the bits are the same however the pairs are shared among tasks.
 *
 * A hidden key's weight and score have zero gradients, but zero times NaN or an infinity is NaN. So
 * only the scores come from the operands as they are, and the other products from their finite
 * elements. What is not finite and is seen still spoils the gradients, through the query's scores
 * or its saved result.
 */
#include <string.h>

#include "core/error.h"
#include "cpu/attention/attention.h"

#define STRIP_ROWS 48

/* A task that finds only the queries' gradients takes this many rows. */
#define TASK_ROWS (8 * STRIP_ROWS)

struct backward {
	const struct attention_job *job;
	char *workspaces;
	size_t workspace_bytes;
	/* A group that is split has a task for each block of keys, and for each TASK_ROWS rows. */
	int64_t key_tasks, query_tasks;
};

/* One thread's scratch space, and the task that it is working on. */
struct workspace {
	const struct attention_job *job;
	int64_t batch, key_head;
	/* Each is NULL unless the task finds that gradient. */
	const struct view *query_grad, *key_grad, *value_grad;

	/* These hold a block. */
	struct matrix keys, transposed_keys, transposed_values, key_grads, value_grads, spare;
	/* These hold a strip. */
	struct matrix queries, result_grads, weights, score_grads, query_grads;
	struct query_row rows[STRIP_ROWS];
	key_set visible[STRIP_ROWS];
	struct query_statistics statistics[STRIP_ROWS];
};

static void lay_out(struct workspace *space, const struct attention_job *job,
		    struct scratch *scratch)
{
	int64_t width = job->width, value_width = job->value_width;

	space->job = job;
	space->keys = scratch_matrix(scratch, KEY_BLOCK, width);
	space->transposed_keys = scratch_matrix(scratch, round_up(width, LINE_FLOATS), KEY_BLOCK);
	space->transposed_values =
		scratch_matrix(scratch, round_up(value_width, LINE_FLOATS), KEY_BLOCK);
	space->key_grads = scratch_matrix(scratch, KEY_BLOCK, width);
	space->value_grads = scratch_matrix(scratch, KEY_BLOCK, value_width);
	space->spare = scratch_matrix(scratch, LINE_FLOATS, max64(width, value_width));
	space->queries = scratch_matrix(scratch, STRIP_ROWS, width);
	space->result_grads = scratch_matrix(scratch, STRIP_ROWS, value_width);
	space->weights = scratch_matrix(scratch, STRIP_ROWS, KEY_BLOCK);
	space->score_grads = scratch_matrix(scratch, STRIP_ROWS, KEY_BLOCK);
	space->query_grads = scratch_matrix(scratch, STRIP_ROWS, width);
}

static void pack_block(const struct workspace *space, int64_t first_key, int count)
{
	const struct attention_job *job = space->job;
	const struct view *key = job->views[ATTENTION_KEY], *value = job->views[ATTENTION_VALUE];
	const struct row_position first = { space->batch, space->key_head, first_key };
	const char *addresses[2 * KEY_BLOCK + PREFETCH_ROWS] = { 0 };
	struct row_list list = list_rows(key, addresses, count);

	find_key_rows(job, key, first, first_keys(count), addresses);
	find_key_rows(job, value, first, first_keys(count), addresses + count);
	list.upcoming = list.rows + PREFETCH_ROWS;
	job->kernels->pack_transposed(space->transposed_keys, &list, space->spare);
	if (space->query_grad) {
		job->kernels->pack(space->keys, &list, 1);
		job->kernels->zero_non_finite(space->keys, count, job->width);
	}
	list = list_rows(value, addresses + count, count);
	list.upcoming = list.rows + PREFETCH_ROWS;
	job->kernels->pack_transposed(space->transposed_values, &list, space->spare);
	job->kernels->zero_non_finite(space->transposed_values, job->value_width, count);
	memset(space->key_grads.data, 0, count * space->key_grads.stride * sizeof(float));
	memset(space->value_grads.data, 0, count * space->value_grads.stride * sizeof(float));
}

/* Packs the strip's rows of an operand. A row that sees no key of the block becomes zeros. */
static void pack_strip(const struct workspace *space, struct matrix to,
		       enum attention_operand operand, int64_t count, float scale)
{
	const struct view *view = space->job->views[operand];
	const char *addresses[STRIP_ROWS];
	struct row_list list;

	for (int64_t i = 0; i < count; i++)
		addresses[i] =
			space->visible[i] ? row_address(view, space->rows[i].position) : NULL;
	list = list_rows(view, addresses, count);
	space->job->kernels->pack(to, &list, scale);
}

static void find_statistics(struct workspace *space, int64_t count)
{
	const struct attention_job *job = space->job;
	int64_t width = job->value_width;

	for (int64_t i = 0; i < count; i++) {
		const float *saved = (const float *)row_address(job->views[ATTENTION_SAVED],
								space->rows[i].position);

		space->statistics[i] = (struct query_statistics){
			saved[width + SAVED_MAXIMUM], saved[width + SAVED_INVERSE_SUM],
			job->kernels->dot(matrix_row(space->result_grads, i), saved, width)
		};
	}
}

/* Leaves the strip's weights and its scores' gradients in the workspace. */
static void differentiate_strip(struct workspace *space, const struct score_rows *strip,
				int64_t first_key)
{
	const struct attention_job *job = space->job;
	const struct key_range range = strip->range;

	pack_strip(space, space->queries, ATTENTION_QUERY, strip->count, job->scale);
	pack_strip(space, space->result_grads, ATTENTION_RESULT_GRAD, strip->count, 1);
	find_statistics(space, strip->count);
	compute_scores(job, strip, space->rows, first_key, space->queries, space->transposed_keys,
		       NULL);
	job->kernels->multiply(&(struct matrix_product){
		submatrix(space->score_grads, 0, range.first), space->result_grads,
		submatrix(space->transposed_values, 0, range.first), strip->count,
		range.end - range.first, job->value_width });
	job->kernels->differentiate(strip, space->score_grads, space->statistics);
}

/* Adds the transpose of `factors`, which has a column for each key, times `rows` to `sums`. */
static void add_for_each_key(const struct workspace *space, const struct score_rows *strip,
			     struct matrix sums, struct matrix factors, struct matrix rows,
			     int64_t width)
{
	const struct key_range range = strip->range;

	space->job->kernels->multiply(&(struct matrix_product){
		submatrix(sums, range.first, 0), submatrix(factors, 0, range.first), rows,
		range.end - range.first, width, strip->count, .transposes_a = true,
		.accumulates = true });
}

static void add_query_grads(const struct workspace *space, const struct score_rows *strip)
{
	const struct attention_job *job = space->job;
	const struct key_range range = strip->range;

	job->kernels->multiply(&(struct matrix_product){
		space->query_grads, submatrix(space->score_grads, 0, range.first),
		submatrix(space->keys, range.first, 0), strip->count, job->width,
		range.end - range.first });
	for (int64_t i = 0; i < strip->count; i++) {
		float *sum = (float *)row_address(space->query_grad, space->rows[i].position);

		job->kernels->scale_row(sum, matrix_row(space->query_grads, i), job->scale, sum,
					job->width);
	}
}

static void add_gradients(const struct workspace *space, const struct score_rows *strip)
{
	const struct attention_job *job = space->job;

	if (space->value_grad)
		add_for_each_key(space, strip, space->value_grads, space->weights,
				 space->result_grads, job->value_width);
	if (space->key_grad) {
		job->kernels->zero_non_finite(space->queries, strip->count, job->width);
		add_for_each_key(space, strip, space->key_grads, space->score_grads, space->queries,
				 job->width);
	}
	if (space->query_grad)
		add_query_grads(space, strip);
}

/* Stores a block's gradients if the task finds them. With NULL `sums`, they are zeros. */
static void store_block(const struct workspace *space, const struct view *grad,
			const struct matrix *sums, int64_t first_key, int count)
{
	int64_t width;
	float *to;

	if (!grad)
		return;
	width = grad->shape.dims[grad->shape.ndim - 1];
	to = (float *)row_address(
		grad, (struct row_position){ space->batch, space->key_head, first_key });
	if (!sums)
		memset(to, 0, count * width * sizeof(float));
	for (int i = 0; sums && i < count; i++)
		memcpy(to + i * width, matrix_row(*sums, i), width * sizeof(float));
}

static int64_t find_strip(struct workspace *space, int64_t first, int64_t end)
{
	int64_t count = min64(STRIP_ROWS, end - first);

	find_query_rows(space->job, space->key_head, space->batch * space->job->batch_rows + first,
			count, space->rows);
	return count;
}

static void differentiate_block(struct workspace *space, int64_t first_key, int64_t first_row,
				int64_t end_row)
{
	const struct attention_job *job = space->job;
	int keys = (int)min64(KEY_BLOCK, job->keys - first_key);
	bool is_packed = false;

	for (int64_t row = first_row; row < end_row && first_key < job->used_keys;
	     row += STRIP_ROWS) {
		struct score_rows strip = { space->weights, space->visible,
					    find_strip(space, row, end_row) };
		key_set seen =
			find_visible_keys(job, space->rows, strip.count, first_key, space->visible);

		if (!seen)
			continue;
		if (!is_packed)
			pack_block(space, first_key, keys);
		is_packed = true;
		strip.range = range_of_keys(seen);
		differentiate_strip(space, &strip, first_key);
		add_gradients(space, &strip);
	}
	store_block(space, space->key_grad, is_packed ? &space->key_grads : NULL, first_key, keys);
	store_block(space, space->value_grad, is_packed ? &space->value_grads : NULL, first_key,
		    keys);
}

static void differentiate_rows(struct workspace *space, int64_t first_row, int64_t end_row)
{
	for (int64_t row = first_row; space->query_grad && row < end_row; row += STRIP_ROWS)
		for (int64_t i = 0, count = find_strip(space, row, end_row); i < count; i++)
			memset(row_address(space->query_grad, space->rows[i].position), 0,
			       space->job->width * sizeof(float));
	for (int64_t first_key = 0; first_key < space->job->keys; first_key += KEY_BLOCK)
		differentiate_block(space, first_key, first_row, end_row);
}

/* A group is a head of the keys in one batch, with the queries that it serves. */
static void start_group(struct workspace *space, const struct backward *pass, int64_t group,
			int worker)
{
	const struct attention_job *job = pass->job;

	lay_out(space, job, &(struct scratch){ pass->workspaces + worker * pass->workspace_bytes });
	space->batch = group / job->key_heads;
	space->key_head = group % job->key_heads;
	space->query_grad = job->views[ATTENTION_QUERY_GRAD];
	space->key_grad = job->views[ATTENTION_KEY_GRAD];
	space->value_grad = job->views[ATTENTION_VALUE_GRAD];
}

static void differentiate_group(void *context, int64_t group, int worker)
{
	struct workspace space;

	start_group(&space, context, group, worker);
	differentiate_rows(&space, 0, space.job->batch_rows);
}

static void differentiate_part_of_group(void *context, int64_t task, int worker)
{
	const struct backward *pass = context;
	int64_t parts = pass->key_tasks + pass->query_tasks, part = task % parts;
	int64_t first_row = (part - pass->key_tasks) * TASK_ROWS, rows = pass->job->batch_rows;
	struct workspace space;

	start_group(&space, pass, task / parts, worker);
	if (part < pass->key_tasks) {
		space.query_grad = NULL;
		differentiate_block(&space, part * KEY_BLOCK, 0, rows);
	} else {
		space.key_grad = space.value_grad = NULL;
		differentiate_rows(&space, first_row, min64(first_row + TASK_ROWS, rows));
	}
}

/*
 * A whole group takes five products. Split, it takes seven, since the tasks for the keys and those
 * for the queries each compute the scores and their gradients.
 */
static bool is_worth_splitting(const struct attention_job *job, int64_t groups)
{
	return 7 * groups < 5 * round_up(groups, job->threads);
}

lt_status attention_backward(const struct attention_job *job)
{
	int64_t groups = job->batches * job->key_heads;
	struct backward pass = { job };
	struct scratch scratch = { 0 };
	struct workspace space;

	lay_out(&space, job, &scratch);
	pass.workspace_bytes = scratch.bytes;
	pass.workspaces = pool_allocate(job->device->pool, job->threads * scratch.bytes);
	if (!pass.workspaces)
		return failed();
	if (job->views[ATTENTION_KEY_GRAD] || job->views[ATTENTION_VALUE_GRAD])
		pass.key_tasks = ceil_div(job->keys, KEY_BLOCK);
	if (job->views[ATTENTION_QUERY_GRAD])
		pass.query_tasks = ceil_div(job->batch_rows, TASK_ROWS);
	if (is_worth_splitting(job, groups))
		run_attention_tasks(job, groups * (pass.key_tasks + pass.query_tasks),
				    differentiate_part_of_group, &pass);
	else
		run_attention_tasks(job, groups, differentiate_group, &pass);
	pool_free(job->device->pool, pass.workspaces, job->threads * scratch.bytes);
	return LT_OK;
}
