/* SPDX-License-Identifier: MIT */
/*
 * Attention's forward pass. A tile of queries goes through the blocks of keys that it sees. Each
 * block gives a partial result that depends on that block alone, and those are merged in order. So
 * a query's bits depend neither on its tile nor on which thread took which block.
 */
#include <string.h>

#include "core/error.h"
#include "cpu/attention/attention.h"
#include "cpu/map/tile.h"

/* A tile goes through a block in strips of this many rows, whose scores stay in the L1 cache. */
#define STRIP_ROWS 24
#define MAX_TILE_ROWS (32 * STRIP_ROWS)

/*
 * A tile of at most this many rows reads keys and values where they lie, since packing would not
 * pay.
 */
#define MAX_UNPACKED_ROWS 8

/* With this many tasks for each thread, the threads finish at about the same time. */
#define TASKS_PER_THREAD 4

/* Consecutive rows that share their keys and values. */
struct query_tile {
	int64_t key_head, first_row, rows;
};

struct forward {
	const struct attention_job *job;
	struct query_tile *tiles;
	int64_t tile_count, tile_rows, blocks;
	int64_t key_lists; /* how many separate lists of keys the tiles read */
	char *workspaces;
	size_t workspace_bytes;

	/*
	 * Where there are few tiles, each is split along its keys into `parts` tasks. Those store
	 * every block's partial results in `stored`, and a second round of tasks merges them.
	 */
	int64_t parts;
	struct partial_results stored;
};

/* One thread's scratch space, and the tile that it is working on. */
struct workspace {
	const struct attention_job *job;
	struct query_tile tile;
	struct query_row *rows;
	key_set *visible;
	int64_t end;	    /* No row sees a key from here on. */
	int64_t common_end; /* Every row sees all the keys before this one. */
	const char **addresses;
	struct matrix queries, keys, values, spare, scores;
	struct partial_results total;
};

static struct partial_results scratch_results(struct scratch *scratch, int64_t rows, int64_t width)
{
	struct matrix matrix = scratch_matrix(scratch, rows, width);

	return (struct partial_results){
		matrix, scratch_take(scratch, rows * sizeof(struct softmax_state))
	};
}

static struct partial_results results_from(struct partial_results results, int64_t row)
{
	return (struct partial_results){ submatrix(results.rows, row, 0), results.states + row };
}

static void lay_out(struct workspace *space, const struct forward *pass, struct scratch *scratch)
{
	const struct attention_job *job = space->job = pass->job;
	int64_t rows = pass->tile_rows, strip_rows = min64(rows, STRIP_ROWS);

	space->rows = scratch_take(scratch, rows * sizeof(*space->rows));
	space->visible = scratch_take(scratch, rows * sizeof(*space->visible));
	space->addresses = scratch_take(scratch, (rows + PREFETCH_ROWS) * sizeof(char *));
	space->queries = scratch_matrix(scratch, rows, job->width);
	space->keys = scratch_matrix(scratch, round_up(job->width, LINE_FLOATS), KEY_BLOCK);
	space->values = scratch_matrix(scratch, KEY_BLOCK, job->value_width);
	space->spare = scratch_matrix(scratch, LINE_FLOATS, job->width);
	space->scores = scratch_matrix(scratch, strip_rows, KEY_BLOCK);
	space->total = scratch_results(scratch, rows, job->value_width);
}

static void start_tile(struct workspace *space, const struct forward *pass, int64_t tile,
		       int worker)
{
	ASSUME(pass->workspaces);
	lay_out(space, pass,
		&(struct scratch){ pass->workspaces + worker * pass->workspace_bytes });
	space->tile = pass->tiles[tile];
	find_query_rows(pass->job, space->tile.key_head, space->tile.first_row, space->tile.rows,
			space->rows);
	space->end = 0;
	space->common_end = pass->job->views[ATTENTION_MASK] ? 0 : INT64_MAX;
	for (int64_t i = 0; i < space->tile.rows; i++) {
		space->end = max64(space->end, space->rows[i].end);
		space->common_end = min64(space->common_end, space->rows[i].end);
	}
	memset(space->total.states, 0, space->tile.rows * sizeof(*space->total.states));
}

static void pack_queries(const struct workspace *space)
{
	const struct view *query = space->job->views[ATTENTION_QUERY];
	struct row_list list = list_rows(query, space->addresses, space->tile.rows);

	for (int64_t i = 0; i < list.count; i++)
		space->addresses[i] = row_address(query, space->rows[i].position);
	memset(space->addresses + list.count, 0, PREFETCH_ROWS * sizeof(char *));
	list.upcoming = list.rows + PREFETCH_ROWS;
	space->job->kernels->pack(space->queries, &list, space->job->scale);
}

static int64_t count_blocks(const struct workspace *space)
{
	return ceil_div(space->end, KEY_BLOCK);
}

/* The keys of a block that some row of the tile sees. The others are never read. */
struct block {
	int64_t first_key;
	key_set seen;
	bool is_whole; /* Every row sees every key, and the workspace's `visible` is not set. */
	struct key_range range;
	struct row_list keys, values; /* those in the range */
	enum { VALUES_IN_PLACE, VALUES_PACKED, VALUES_BY_ROW } reading;
	/* The keys, the values and the start of the next block follow in the order of their use. */
	const char *addresses[2 * KEY_BLOCK + PREFETCH_ROWS];
};

static struct row_list list_keys(const struct workspace *space, enum attention_operand operand,
				 int64_t first_key, key_set wanted, const char **addresses)
{
	const struct view *view = space->job->views[operand];
	struct row_position first = { space->rows[0].position.batch, space->tile.key_head,
				      first_key };

	return list_rows(view, addresses,
			 find_key_rows(space->job, view, first, wanted, addresses));
}

static void list_block(const struct workspace *space, struct block *block)
{
	int64_t next_key = block->first_key + KEY_BLOCK,
		count = block->range.end - block->range.first;
	const char **next = block->addresses + 2 * count;

	block->keys =
		list_keys(space, ATTENTION_KEY, block->first_key, block->seen, block->addresses);
	block->values = list_keys(space, ATTENTION_VALUE, block->first_key, block->seen,
				  block->addresses + count);
	block->keys.upcoming = block->keys.rows + PREFETCH_ROWS;
	block->values.upcoming = block->values.rows + PREFETCH_ROWS;
	if (next_key + PREFETCH_ROWS <= space->end)
		list_keys(space, ATTENTION_KEY, next_key, first_keys(PREFETCH_ROWS), next);
	else
		memset(next, 0, PREFETCH_ROWS * sizeof(*next));
}

/*
 * A hidden key's weight is zero, but zero times NaN or an infinity is NaN. So where the rows see
 * different keys, and a value is not finite, each row gets a copy of just the values that it sees.
 */
static void prepare_values(const struct workspace *space, struct block *block)
{
	const struct row_list *values = &block->values;
	bool rows_differ = false;

	for (int64_t i = 0; !block->is_whole && i < space->tile.rows; i++)
		rows_differ |= space->visible[i] && space->visible[i] != block->seen;
	if (!rows_differ && space->tile.rows <= MAX_UNPACKED_ROWS && has_dense_rows(values)) {
		block->reading = VALUES_IN_PLACE;
		return;
	}
	space->job->kernels->pack(space->values, values, 1);
	if (rows_differ &&
	    !space->job->kernels->is_finite(space->values, values->count, values->width))
		block->reading = VALUES_BY_ROW;
	else
		block->reading = VALUES_PACKED;
}

static void weigh_values_by_row(const struct workspace *space, const struct block *block,
				const struct score_rows *weights, struct matrix results,
				const struct merge_factors *merges)
{
	for (int64_t i = 0; i < weights->count; i++) {
		const char *addresses[KEY_BLOCK];
		struct row_list own;

		if (!weights->visible[i])
			continue;
		own = list_keys(space, ATTENTION_VALUE, block->first_key, weights->visible[i],
				addresses);
		space->job->kernels->pack(space->values, &own, 1);
		space->job->kernels->multiply(&(struct matrix_product){
			submatrix(results, i, 0),
			submatrix(weights->scores, i, range_of_keys(weights->visible[i]).first),
			space->values, 1, own.width, own.count,
			.merges = merges ? merges + i : NULL });
	}
}

static void weigh_values(const struct workspace *space, const struct block *block,
			 const struct score_rows *weights, struct matrix results,
			 const struct merge_factors *merges)
{
	const struct key_range range = weights->range;

	if (block->reading == VALUES_BY_ROW) {
		weigh_values_by_row(space, block, weights, results, merges);
		return;
	}
	space->job->kernels->multiply(&(struct matrix_product){
		results, submatrix(weights->scores, 0, range.first),
		submatrix(space->values, range.first - block->range.first, 0), weights->count,
		block->values.width, range.end - range.first, .merges = merges,
		.listed_b = block->reading == VALUES_IN_PLACE ? &block->values : NULL });
}

/* Merges the block's partial results into the tile's total, or stores them if `stored` is given. */
static void attend_to_block(const struct workspace *space, int64_t number,
			    const struct partial_results *stored)
{
	const struct attention_job *job = space->job;
	int64_t rows = space->tile.rows;
	struct block block;
	bool packs_keys;

	block.first_key = number * KEY_BLOCK;
	block.is_whole = block.first_key + KEY_BLOCK <= space->common_end;
	block.seen = block.is_whole ? first_keys(KEY_BLOCK) :
				      find_visible_keys(job, space->rows, rows, block.first_key,
							space->visible);
	if (!block.seen)
		return;
	block.range = range_of_keys(block.seen);
	list_block(space, &block);
	packs_keys = rows > MAX_UNPACKED_ROWS || !has_dense_rows(&block.keys);
	if (packs_keys)
		job->kernels->pack_transposed(submatrix(space->keys, 0, block.range.first),
					      &block.keys, space->spare);
	prepare_values(space, &block);
	for (int64_t first = 0; first < rows; first += STRIP_ROWS) {
		struct partial_results results =
			results_from(stored ? *stored : space->total, first);
		struct softmax_state states[STRIP_ROWS];
		struct merge_factors merges[STRIP_ROWS];
		struct score_rows strip = { space->scores,
					    block.is_whole ? NULL : space->visible + first,
					    min64(STRIP_ROWS, rows - first) };
		key_set seen = block.is_whole ? block.seen : 0;

		for (int64_t i = 0; strip.visible && i < strip.count; i++)
			seen |= strip.visible[i];
		if (!seen)
			continue;
		strip.range = range_of_keys(seen);
		compute_scores(job, &strip, space->rows + first, block.first_key,
			       submatrix(space->queries, first, 0), space->keys,
			       packs_keys ? NULL : &block.keys);
		job->kernels->exponentiate(&strip, stored ? results.states : states);
		if (!stored)
			job->kernels->merge_states(results.states, states, strip.count, merges);
		weigh_values(space, &block, &strip, results.rows, stored ? NULL : merges);
	}
}

static void store_results(const struct workspace *space)
{
	const struct attention_job *job = space->job;
	const struct view *result = job->views[ATTENTION_RESULT];
	const struct view *saved = job->views[ATTENTION_SAVED];
	int64_t width = job->value_width;

	for (int64_t i = 0; i < space->tile.rows; i++) {
		struct softmax_state state = space->total.states[i];
		float *sums = matrix_row(space->total.rows, i);
		float factor = state.sum != 0 ? 1 / state.sum : 0;
		char *to = row_address(result, space->rows[i].position);
		float *row = result->dtype == LT_F32 ? (float *)to : sums;

		if (state.sum != 0)
			job->kernels->scale_row(row, sums, factor, NULL, width);
		else
			memset(row, 0, width * sizeof(float));
		if (result->dtype != LT_F32)
			cast_kernels()->convert(to, result->dtype, row, LT_F32, width);
		if (saved) {
			float *statistics = mempcpy(row_address(saved, space->rows[i].position),
						    row, width * sizeof(float));

			statistics[SAVED_MAXIMUM] = state.maximum;
			statistics[SAVED_INVERSE_SUM] = factor;
		}
	}
}

static void attend_whole_tile(void *context, int64_t tile, int worker)
{
	struct workspace space;

	start_tile(&space, context, tile, worker);
	pack_queries(&space);
	for (int64_t block = 0, blocks = count_blocks(&space); block < blocks; block++)
		attend_to_block(&space, block, NULL);
	store_results(&space);
}

static struct partial_results stored_results(const struct forward *pass, int64_t tile,
					     int64_t block)
{
	return results_from(pass->stored, (tile * pass->blocks + block) * pass->tile_rows);
}

static void attend_part_of_tile(void *context, int64_t task, int worker)
{
	const struct forward *pass = context;
	int64_t tile = task / pass->parts, part = task % pass->parts, blocks;
	struct workspace space;

	start_tile(&space, pass, tile, worker);
	pack_queries(&space);
	blocks = count_blocks(&space);
	for (int64_t block = blocks * part / pass->parts; block < blocks * (part + 1) / pass->parts;
	     block++) {
		struct partial_results stored = stored_results(pass, tile, block);

		memset(stored.states, 0, space.tile.rows * sizeof(*stored.states));
		attend_to_block(&space, block, &stored);
	}
}

static void merge_parts_of_tile(void *context, int64_t tile, int worker)
{
	const struct forward *pass = context;
	struct workspace space;

	start_tile(&space, pass, tile, worker);
	for (int64_t block = 0, blocks = count_blocks(&space); block < blocks; block++)
		pass->job->kernels->merge(space.total, stored_results(pass, tile, block),
					  space.tile.rows, pass->job->value_width);
	store_results(&space);
}

/*
 * A tile packs each block of keys anew, so it should have many rows. Its queries and results must
 * stay in the L2 cache, though, and every thread needs tasks.
 */
static int64_t most_tile_rows(const struct attention_job *job)
{
	int64_t row_bytes =
		(job->width + job->value_width + 2 * LINE_FLOATS) * (int64_t)sizeof(float);
	int64_t rows =
		min64(MAX_TILE_ROWS, (int64_t)team_l2_share(job->device->node) / 2 / row_bytes);

	if (job->threads > 1)
		rows = min64(rows, job->batches * job->key_heads * job->batch_rows /
					   (TASKS_PER_THREAD * job->threads));
	return max64(2, rows / STRIP_ROWS) * STRIP_ROWS;
}

/*
 * Cuts the rows into tiles. Neighbouring batches share tiles if they share keys, as the tokens of a
 * prompt do when each is given as a sequence of one query.
 */
static void cut_into_tiles(struct forward *pass, int64_t most_rows)
{
	const struct attention_job *job = pass->job;

	for (int64_t batch = 0, end; batch < job->batches; batch = end) {
		int64_t rows, count, step;

		for (end = batch + 1; end < job->batches && batches_share_keys(job, batch, end);)
			end++;
		rows = (end - batch) * job->batch_rows;
		step = round_up(ceil_div(rows, ceil_div(rows, most_rows)), STRIP_ROWS);
		count = ceil_div(rows, step);
		pass->tile_rows = max64(pass->tile_rows, min64(step, rows));
		pass->key_lists += job->key_heads;
		/* Causality gives the last rows the most work, so those go first. */
		for (int64_t head = 0; head < job->key_heads; head++)
			for (int64_t first = (count - 1) * step; first >= 0; first -= step)
				pass->tiles[pass->tile_count++] =
					(struct query_tile){ head, batch * job->batch_rows + first,
							     min64(step, rows - first) };
	}
}

static void lay_out_pass(struct forward *pass, struct scratch *scratch)
{
	pass->workspaces = scratch_take(scratch, pass->job->threads * pass->workspace_bytes);
	if (pass->parts > 1)
		pass->stored =
			scratch_results(scratch, pass->tile_count * pass->blocks * pass->tile_rows,
					pass->job->value_width);
}

/*
 * Splitting stores a row for each query and block. With no more queries than a block has keys, that
 * takes at most the room of the values in f32.
 */
static bool should_split_keys(const struct forward *pass)
{
	int64_t threads = pass->job->threads;

	return threads > 1 && pass->tile_count < TASKS_PER_THREAD * threads &&
	       pass->tile_rows <= 2 * STRIP_ROWS &&
	       pass->tile_count * pass->tile_rows <= pass->key_lists * KEY_BLOCK;
}

static lt_status run_tiles(struct forward *pass)
{
	const struct attention_job *job = pass->job;
	struct scratch one = { 0 }, all = { 0 };
	struct workspace space;

	lay_out(&space, pass, &one);
	pass->workspace_bytes = one.bytes;
	if (should_split_keys(pass))
		pass->parts = min64(pass->blocks, job->threads);
	lay_out_pass(pass, &all);
	all.base = pool_allocate(job->device->pool, all.bytes);
	if (!all.base)
		return failed();
	lay_out_pass(pass, &(struct scratch){ all.base });
	if (pass->parts > 1) {
		run_attention_tasks(job, pass->tile_count * pass->parts, attend_part_of_tile, pass);
		run_attention_tasks(job, pass->tile_count, merge_parts_of_tile, pass);
	} else {
		run_attention_tasks(job, pass->tile_count, attend_whole_tile, pass);
	}
	pool_free(job->device->pool, all.base, all.bytes);
	return LT_OK;
}

lt_status attention_forward(const struct attention_job *job)
{
	struct forward pass = { job, .blocks = ceil_div(job->used_keys, KEY_BLOCK) };
	int64_t most_rows = most_tile_rows(job);
	size_t bytes = job->batches * job->key_heads * ceil_div(job->batch_rows, most_rows) *
		       sizeof(*pass.tiles);
	lt_status status;

	pass.tiles = pool_allocate(job->device->pool, bytes);
	if (!pass.tiles)
		return failed();
	cut_into_tiles(&pass, most_rows);
	status = run_tiles(&pass);
	pool_free(job->device->pool, pass.tiles, bytes);
	return status;
}
