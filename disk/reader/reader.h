/* SPDX-License-Identifier: MIT */
/* A reader's parts. */
#ifndef LT_DISK_READER_H
#define LT_DISK_READER_H

#include "disk/reader/ring.h"

struct lt_reader {
	const char *device, *host; /* where batches end up, and where they are put together */
	int64_t ring_bytes;
	struct dataset dataset;
	struct schedule schedule;
	bool has_schedule; /* from then on, no source may be added */
	int64_t row_bytes; /* of all the columns together */
	struct ring *ring; /* NULL until it is needed */
	int64_t epoch, batch;

	/* For each column, the addresses of the current window's rows in their shuffled order. */
	const char **mixed_rows;

	/* These are for twins.c. */
	bool has_default_window, is_listed;
	LIST_ENTRY(lt_reader) link;
};

/* Checks the reader and its columns, and settles its schedule if that has not been done. */
lt_status reader_prepare(const char *op, lt_reader *reader);

/* Checks a place, and goes there. */
lt_status reader_move(const char *op, lt_reader *reader, int64_t epoch, int64_t batch);

/* Fails if a reader that seems to belong with this one is being read in another order. */
lt_status reader_check_twins(const char *op, lt_reader *reader);
void reader_leave_twins(lt_reader *reader);

/* Makes the tensors for the share's rows from `start` to `end`, in the caller's scope. */
lt_status reader_assemble(const char *op, lt_reader *reader, int64_t start, int64_t end,
			  lt_tensor **batch);

#endif
