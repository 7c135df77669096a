/* SPDX-License-Identifier: MIT */
/*
 * The ring of buffers that a reader reads ahead into. It has no thread: each call starts what reads
 * it can, and the kernel or the disk carries them out while the caller computes.
 */
#ifndef LT_DISK_RING_H
#define LT_DISK_RING_H

#include "disk/reader/dataset.h"
#include "disk/reader/schedule.h"

/* A piece is a run of rows of one shard, which is read with the partial pages at its ends. */
struct piece {
	struct shard *shard;
	int64_t position, rows; /* within the window */
	int64_t offset, bytes;	/* within the file */
	char *data;		/* where the first row is read to */
};

/* A slot is one buffer, which holds one window of all the columns. */
struct slot {
	lt_buffer *buffer;
	bool is_in_use; /* a slot that is not may still be held by batches */
	int64_t window, rows;
	struct piece *pieces;
	size_t *column_ends; /* for each column, the index after its last piece */
	bool is_mixed;	     /* the reader has put its rows in order */

	/* The remaining fields are private to ring.c. */
	size_t piece_count, next_piece;
	int64_t requested_bytes; /* of the next piece */
	int in_flight;
	bool is_ready;
	struct request failure;
	const struct shard *failed_shard;
	STAILQ_ENTRY(slot) link;
};

struct read {
	struct request request;
	struct slot *slot;
	struct shard *shard;
};

struct ring {
	struct dataset *dataset;
	const struct schedule *schedule;
	struct engine *engine;
	struct slot slots[MAX_ATTACHED];
	int slot_count;
	int64_t slot_bytes;

	int64_t epoch, next_window;
	bool has_place; /* false until the ring is first positioned, and after a failure */
	STAILQ_HEAD(, slot) in_use; /* in the order of their windows */
	int64_t bytes_in_flight;
	struct read reads[MAX_DEPTH];
	struct requests idle_reads;
};

/* The ring must be zeroed. ring_free() follows, even after a failure. */
lt_status ring_init(const char *op, struct ring *ring, struct dataset *dataset,
		    const struct schedule *schedule, const char *device, int64_t ring_bytes);
void ring_free(struct ring *ring);

/* Gives up the windows before this one, and waits until it has been read. It is NULL on failure. */
struct slot *ring_await(const char *op, struct ring *ring, int64_t epoch, int64_t window);

/* Gives up the windows before `window`, and starts what reads it can without waiting. */
lt_status ring_read_ahead(const char *op, struct ring *ring, int64_t window);

/* Returns whether batches may lie in the slot, and still leave enough slots to read into. */
bool ring_can_lend(const struct ring *ring, const struct slot *slot);

/* Fills the fields of `info` that are about the ring and its engine. */
void ring_describe(const struct ring *ring, lt_reader_info *info);

#endif
