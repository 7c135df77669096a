/* SPDX-License-Identifier: MIT */
/* Which rows a rank gets, and in what order. */
#include "disk/reader/schedule.h"

#define SHUFFLED_WINDOW_BYTES (64 * MiB)
#define MAX_DEFAULT_WINDOW_ROWS (1 << 20) /* each takes a pointer for each column */
#define BLOCKS_IN_WINDOW 256
#define WINDOWS_IN_RING 8
#define PADDING_BYTES (64 * KiB) /* left in a window's buffer for partial pages */
#define FEISTEL_ROUNDS 6

#define GOLDEN_GAMMA UINT64_C(0x9e3779b97f4a7c15)

enum purpose { BLOCK_ORDER, ROTATION, ROW_ORDER };

/* This is the finalizer of the SplitMix64 generator. */
static uint64_t scramble(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

static uint64_t derive(uint64_t key, uint64_t number)
{
	return scramble(key + (number + 1) * GOLDEN_GAMMA);
}

static uint64_t key_for(const struct schedule *schedule, int64_t epoch, enum purpose purpose)
{
	return derive(derive(scramble(schedule->seed), epoch), purpose);
}

static int64_t draw_below(uint64_t bits, int64_t limit)
{
	return (int64_t)((unsigned __int128)bits * (uint64_t)limit >> 64);
}

/*
 * Returns the image of `index` under a permutation of [0, count). A Feistel network permutes the
 * next power of four, and is applied again until its result is in range.
 */
static int64_t permute(uint64_t key, int64_t index, int64_t count)
{
	int half = (65 - __builtin_clzll(count)) / 2;
	uint64_t mask = (UINT64_C(1) << half) - 1, left = (uint64_t)index >> half,
		 right = index & mask;

	do {
		for (int round = 0; round < FEISTEL_ROUNDS; round++) {
			uint64_t mixed = left ^ (derive(derive(key, round), right) & mask);

			left = right;
			right = mixed;
		}
		index = (int64_t)(left << half | right);
	} while (index >= count);
	return index;
}

static lt_status share_out(const char *op, struct schedule *schedule)
{
	int64_t least = schedule->rows / schedule->ranks, extra = schedule->rows % schedule->ranks;

	schedule->share_start = schedule->rank * least + MIN(schedule->rank, extra);
	if (schedule->drop_last) {
		schedule->batches = least / schedule->batch_size;
		schedule->share_rows = schedule->batches * schedule->batch_size;
		return LT_OK;
	}
	schedule->batches = howmany(least + !!extra, schedule->batch_size);
	schedule->share_rows = least + (schedule->rank < extra);
	if (schedule->batches > least)
		return fail(LT_ERR_ARGUMENT, op,
			    "%" PRId64 " rows are too few to give each of %" PRId64
			    " `ranks` %" PRId64 " batches (set `drop_last`)",
			    schedule->rows, schedule->ranks, schedule->batches);
	return LT_OK;
}

lt_status schedule_finish(const char *op, struct schedule *schedule, int64_t rows, int64_t row_cost,
			  int64_t ring_bytes)
{
	int64_t window = schedule->window_rows;

	schedule->rows = rows;
	TRY(share_out(op, schedule));
	if (!schedule->shuffle) {
		/* A window of whole batches lets each batch be lent as it lies. */
		window = (ring_bytes / WINDOWS_IN_RING - PADDING_BYTES) / row_cost;
		window = MAX(window - window % schedule->batch_size, schedule->batch_size);
	} else if (!window) {
		window = MIN(SHUFFLED_WINDOW_BYTES / row_cost, MAX_DEFAULT_WINDOW_ROWS);
		window = MAX(window, MAX(schedule->batch_size, schedule->block_rows));
	}
	schedule->window_rows = MAX(MIN(window, rows), 1);
	if (!schedule->block_rows)
		schedule->block_rows = schedule->shuffle ?
					       howmany(schedule->window_rows, BLOCKS_IN_WINDOW) :
					       schedule->window_rows;
	return LT_OK;
}

/*
 * A rank whose share is one row shorter may have no row left for its last batch. It then takes one
 * from the batch before, so that every rank has the same number of batches.
 */
int64_t schedule_batch_start(const struct schedule *schedule, int64_t batch)
{
	return MIN(batch * schedule->batch_size,
		   schedule->share_rows - (schedule->batches - batch));
}

/*
 * The whole blocks are permuted, and the partial one stays last. The data is also rotated, so that
 * each epoch has other blocks, and no row is always among the last.
 */
struct run schedule_run_at(const struct schedule *schedule, int64_t epoch, int64_t position,
			   int64_t end)
{
	int64_t size = schedule->block_rows, rows = schedule->rows, whole_blocks = rows / size;
	int64_t at = schedule->share_start + position, block = at / size, first;

	if (!schedule->shuffle)
		return (struct run){ at, end - position };
	if (block < whole_blocks)
		block = permute(key_for(schedule, epoch, BLOCK_ORDER), block, whole_blocks);
	first = (block * size + at % size + draw_below(key_for(schedule, epoch, ROTATION), rows)) %
		rows;
	return (struct run){ first, MIN(MIN(size - at % size, rows - first), end - position) };
}

/* This is the shuffle of Fisher and Yates. */
void schedule_mix(const struct schedule *schedule, int64_t epoch, int64_t window, const char **rows,
		  int64_t count)
{
	uint64_t key = derive(derive(key_for(schedule, epoch, ROW_ORDER), schedule->rank), window);

	for (int64_t i = 1; i < count; i++) {
		int64_t other = draw_below(derive(key, i), i + 1);
		const char *row = rows[i];

		rows[i] = rows[other];
		rows[other] = row;
	}
}
