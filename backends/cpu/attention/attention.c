/* SPDX-License-Identifier: MIT */
/* The attention command: checking its values, and what its two passes share. */
#include "cpu/attention/attention.h"

#include <inttypes.h>

#include "core/error.h"
#include "cpu/runtime/commands.h"

/* A block of wider keys or values would not stay in a cache. */
#define MAX_WIDTH 2048

/* A job is worth waking other threads for if it has this many multiply-adds. */
#define MIN_TEAM_WORK (1 << 19)

/* Packing a key and its value takes about as long as multiplying this many queries by them. */
#define PACKING_ROWS 6

/* While one query's part of the mask is read, that of the query this much later is prefetched. */
#define MASK_ROWS_AHEAD 6

static int64_t extent(const struct view *view, int axis_from_end)
{
	int axis = view->shape.ndim + axis_from_end;

	return axis < 0 ? 1 : view->shape.dims[axis];
}

bool cpu_supports_attention(const struct command *command)
{
	for (int i = ATTENTION_QUERY; i <= ATTENTION_VALUE; i++)
		if (command->in[i]->dtype == LT_F64 || extent(command->in[i], -1) > MAX_WIDTH)
			return false;
	return true;
}

static int64_t integer_at(const struct view *view, struct row_position position, int64_t column)
{
	const char *row = row_address(view, position);

	column *= view->strides[view->shape.ndim - 1];
	return view->dtype == LT_I32 ? ((const int32_t *)row)[column] :
				       ((const int64_t *)row)[column];
}

static int64_t page_of(const struct attention_job *job, int64_t batch, int64_t entry)
{
	return integer_at(job->views[ATTENTION_PAGE_TABLE], (struct row_position){ .row = batch },
			  entry);
}

static int64_t offset_of(const struct attention_job *job, struct row_position query)
{
	const struct view *offsets = job->views[ATTENTION_OFFSETS];

	return offsets ? integer_at(offsets, query, 0) : 0;
}

static int64_t length_of(const struct attention_job *job, struct row_position query)
{
	const struct view *lengths = job->views[ATTENTION_LENGTHS];

	return lengths ? integer_at(lengths, query, 0) : job->keys;
}

static inline int64_t end_of_keys(const struct attention_job *job, struct row_position query)
{
	int64_t length = length_of(job, query);

	return job->causal ? min64(length, max64(0, offset_of(job, query) + query.row + 1)) :
			     length;
}

static lt_status check_value(const char *op, const char *name, int64_t value, int64_t low,
			     int64_t high)
{
	if (value < low || value > high)
		return fail(LT_ERR_INDEX, op,
			    "`%s` holds %" PRId64
			    ", which is out of range: it must be from %" PRId64 " to %" PRId64,
			    name, value, low, high);
	return LT_OK;
}

static bool varies_by_head(const struct view *view)
{
	return view && extent(view, -3) > 1 && view->strides[view->shape.ndim - 3];
}

/* Checks every offset, length and page that a pass will use, and sets `used_keys`. */
static lt_status check_sequences(struct attention_job *job, const char *op)
{
	const struct view *key = job->views[ATTENTION_KEY];
	bool by_head = varies_by_head(job->views[ATTENTION_OFFSETS]) ||
		       varies_by_head(job->views[ATTENTION_LENGTHS]);
	int64_t heads = by_head ? job->key_heads * job->group_heads : 1;

	for (int64_t i = 0; i < job->batches * heads; i++) {
		struct row_position last = { i / heads, i % heads, job->queries - 1 };
		int64_t end, entries;

		TRY(check_value(op, "offsets", offset_of(job, last), -job->queries, job->keys));
		TRY(check_value(op, "lengths", length_of(job, last), 0, job->keys));
		end = end_of_keys(job, last);
		entries = job->views[ATTENTION_PAGE_TABLE] ? ceil_div(end, extent(key, -2)) : 0;
		for (int64_t entry = 0; entry < entries; entry++)
			TRY(check_value(op, "page_table", page_of(job, last.batch, entry), 0,
					key->shape.dims[0] - 1));
		job->used_keys = max64(job->used_keys, end);
	}
	return LT_OK;
}

bool batches_share_keys(const struct attention_job *job, int64_t a, int64_t b)
{
	const struct view *key = job->views[ATTENTION_KEY], *value = job->views[ATTENTION_VALUE];
	const struct row_position first = { a }, second = { b };

	if (!job->views[ATTENTION_PAGE_TABLE])
		return row_address(key, first) == row_address(key, second) &&
		       row_address(value, first) == row_address(value, second);
	for (int64_t entry = 0; entry * extent(key, -2) < job->used_keys; entry++)
		if (page_of(job, a, entry) != page_of(job, b, entry))
			return false;
	return true;
}

void find_query_rows(const struct attention_job *job, int64_t key_head, int64_t first,
		     int64_t count, struct query_row *rows)
{
	const struct view *mask = job->views[ATTENTION_MASK];
	int64_t first_head = key_head * job->group_heads;
	struct row_position at = { first / job->batch_rows, first_head + first % job->group_heads,
				   first % job->batch_rows / job->group_heads };

	for (int64_t i = 0; i < count; i++) {
		rows[i] = (struct query_row){ at, end_of_keys(job, at),
					      mask ? row_address(mask, at) : NULL };
		if (++at.head < first_head + job->group_heads)
			continue;
		at.head = first_head;
		if (++at.row == job->queries)
			at = (struct row_position){ at.batch + 1, first_head, 0 };
	}
}

/* Some columns of one row of the mask, as a list for the kernels. */
struct mask_part {
	struct row_list list;
	const char *start, *upcoming;
};

/* Describes `keys` columns for the first of `count` rows. */
static inline const struct row_list *find_mask_part(struct mask_part *part,
						    const struct attention_job *job,
						    const struct query_row *rows, int64_t count,
						    int64_t first_key, int64_t keys)
{
	int64_t offset;

	part->list = list_rows(job->views[ATTENTION_MASK], &part->start, 1);
	part->list.width = keys;
	part->list.upcoming = &part->upcoming;
	offset = first_key * part->list.step;
	part->start = rows->mask + offset;
	part->upcoming = count > MASK_ROWS_AHEAD ? rows[MASK_ROWS_AHEAD].mask + offset : NULL;
	return &part->list;
}

key_set find_visible_keys(const struct attention_job *job, const struct query_row *rows,
			  int64_t count, int64_t first_key, key_set *visible)
{
	int64_t block_keys = min64(KEY_BLOCK, job->keys - first_key);
	key_set any = 0, unmasked = ~(key_set)0;
	const char *last_mask = NULL;
	struct mask_part part;

	for (int64_t i = 0; i < count; i++) {
		int keys = (int)min64(max64(rows[i].end - first_key, 0), KEY_BLOCK);

		/* Neighbouring rows often share a row of the mask, which is then read once. */
		if (keys && rows[i].mask != last_mask) {
			last_mask = rows[i].mask;
			unmasked = job->kernels->unmasked_keys(find_mask_part(
				&part, job, rows + i, count - i, first_key, block_keys));
		}
		visible[i] = first_keys(keys) & unmasked;
		any |= visible[i];
	}
	return any;
}

int find_key_rows(const struct attention_job *job, const struct view *view,
		  struct row_position first, key_set wanted, const char **addresses)
{
	const struct key_range range = range_of_keys(wanted);
	int64_t page_size = extent(view, -2);
	key_set unwanted;
	int64_t step = view->strides[view->shape.ndim - 2] * dtypes[view->dtype].size;

	for (int n = range.first, end; n < range.end; n = end) {
		struct row_position at = { first.batch, first.head, first.row + n };
		const char *row;

		if (job->views[ATTENTION_PAGE_TABLE]) {
			at.batch = page_of(job, first.batch, at.row / page_size);
			at.row %= page_size;
		}
		row = row_address(view, at);
		end = (int)min64(range.end, n + page_size - at.row);
		for (int i = n; i < end; i++, row += step)
			addresses[i - range.first] = row;
	}
	unwanted = ~wanted >> range.first & first_keys(range.end - range.first);
	for (int n = 0; unwanted; n += 64, unwanted >>= 64)
		for (uint64_t rest = (uint64_t)unwanted; rest; rest &= rest - 1)
			addresses[n + __builtin_ctzll(rest)] = NULL;
	return range.end - range.first;
}

void compute_scores(const struct attention_job *job, const struct score_rows *scores,
		    const struct query_row *rows, int64_t first_key, struct matrix queries,
		    struct matrix transposed_keys, const struct row_list *listed_keys)
{
	const struct view *mask = job->views[ATTENTION_MASK];
	const struct key_range range = scores->range;
	const struct matrix_product product = {
		submatrix(scores->scores, 0, range.first),
		queries,
		submatrix(transposed_keys, 0, range.first),
		scores->count,
		range.end - range.first,
		job->width,
		.accumulates = mask && mask->dtype != LT_BOOL,
		.listed_b = listed_keys,
	};
	struct mask_part biases;

	for (int64_t i = 0; product.accumulates && i < scores->count; i++)
		job->kernels->pack(submatrix(product.c, i, 0),
				   find_mask_part(&biases, job, rows + i, scores->count - i,
						  first_key + range.first, product.columns),
				   1);
	(listed_keys ? job->kernels->multiply_transposed : job->kernels->multiply)(&product);
}

void run_attention_tasks(const struct attention_job *job, int64_t count, team_task *task,
			 void *context)
{
	if (job->threads > 1)
		team_run(job->device->node, count, task, context);
	else
		for (int64_t i = 0; i < count; i++)
			task(context, i, 0);
}

static int choose_threads(const struct attention_job *job)
{
	double rows = (double)job->batches * job->key_heads * (job->batch_rows + PACKING_ROWS);
	double work = rows * (job->used_keys + LINE_FLOATS) * (job->width + job->value_width);

	return work < MIN_TEAM_WORK ? 1 : team_size(job->device->node);
}

lt_status cpu_attention(const struct device *device, const struct command *command)
{
	const struct view *query = command->in[ATTENTION_QUERY], *key = command->in[ATTENTION_KEY];
	struct attention_job job = {
		.device = device,
		.kernels = attention_kernels(),
		.batches = 1,
		.key_heads = extent(key, -3),
		.group_heads = extent(query, -3) / extent(key, -3),
		.queries = extent(query, -2),
		.keys = extent(key, -2),
		.width = extent(key, -1),
		.value_width = extent(command->in[ATTENTION_VALUE], -1),
		.causal = command->attention.causal,
		.scale = (float)command->attention.scale,
	};

	for (int i = 0; i < ATTENTION_OPERANDS; i++)
		job.views[i] = attention_operand(command, i);
	for (int axis = 0; axis < query->shape.ndim - 3; axis++)
		job.batches *= query->shape.dims[axis];
	if (job.views[ATTENTION_PAGE_TABLE])
		job.keys *= extent(job.views[ATTENTION_PAGE_TABLE], -1);
	job.batch_rows = job.queries * job.group_heads;
	TRY(check_sequences(&job, command->op));
	job.threads = choose_threads(&job);
	return job.views[ATTENTION_RESULT] ? attention_forward(&job) : attention_backward(&job);
}
