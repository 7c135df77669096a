/* SPDX-License-Identifier: MIT */
/*
 * Which rows a rank gets, and in what order. All of it is computed from the seed and the epoch, so
 * a reader can start anywhere, and keeps nothing for each row. Checkpoints depend on this order: a
 * later release must not change it.
 *
 * An epoch is a sequence of blocks of adjacent rows. Each rank takes one stretch of that sequence,
 * its share, and a position counts rows from the start of the share. The share is read a window at
 * a time, and a shuffled reader mixes the rows within each window.
 */
#ifndef LT_DISK_SCHEDULE_H
#define LT_DISK_SCHEDULE_H

#include "disk/base.h"

struct schedule {
	int64_t batch_size, rank, ranks;
	bool shuffle, drop_last;
	uint64_t seed;
	int64_t block_rows, window_rows; /* 0 asks schedule_finish() for the default */

	/* schedule_finish() sets the remaining fields. */
	int64_t rows, batches;
	int64_t share_start, share_rows;
};

/* A run is a range of adjacent rows of the data. */
struct run {
	int64_t first, rows;
};

/* `row_cost` is the memory that a window needs for one row, in bytes. */
lt_status schedule_finish(const char *op, struct schedule *schedule, int64_t rows, int64_t row_cost,
			  int64_t ring_bytes);

/* Returns the position of a batch's first row. For `batches`, that is the end of the share. */
int64_t schedule_batch_start(const struct schedule *schedule, int64_t batch);

/* Returns the longest run that starts at `position` and ends by position `end`. */
struct run schedule_run_at(const struct schedule *schedule, int64_t epoch, int64_t position,
			   int64_t end);

/* Puts the addresses of a window's rows into their shuffled order. */
void schedule_mix(const struct schedule *schedule, int64_t epoch, int64_t window, const char **rows,
		  int64_t count);

#endif
