/* SPDX-License-Identifier: MIT */
/* The ring of buffers that a reader reads ahead into. */
#include "disk/reader/ring.h"

#include <errno.h>

/*
 * A loop holds one batch while it asks for the next, so two slots may be lent, and two more keep
 * the disk busy. Shuffled rows are always copied out.
 */
#define MIN_SLOTS_IN_ORDER 4
#define MIN_SLOTS_SHUFFLED 2

#define HUGE_PAGE (2 * MiB)

static int64_t window_count(const struct schedule *schedule)
{
	return howmany(schedule->share_rows, schedule->window_rows);
}

/* A window may start and end within a block, and one block may wrap round the end of the data. */
static int64_t most_pieces(const struct schedule *schedule, const struct column *column,
			   int64_t rows)
{
	int64_t runs = schedule->shuffle ? rows / schedule->block_rows + 3 : 1;
	int64_t splits = (int64_t)column->shard_count;
	int64_t each = column_most_shards(column, MIN(schedule->block_rows, rows)) - 1;

	return MIN(runs + (each > splits / runs ? splits : runs * each), rows);
}

static lt_status measure_slot(const char *op, struct ring *ring, size_t *pieces)
{
	int64_t rows = MAX(MIN(ring->schedule->window_rows, ring->schedule->share_rows), 1);

	for (size_t i = 0; i < ring->dataset->column_count; i++) {
		const struct column *column = &ring->dataset->columns[i];
		int64_t count = most_pieces(ring->schedule, column, rows);

		if (column->row_bytes + 2 * ALIGNMENT > (MAX_BYTES - ring->slot_bytes) / rows)
			return fail(LT_ERR_MEMORY, op, "%" PRId64 " rows do not fit in memory",
				    rows);
		ring->slot_bytes += align_up(rows * column->row_bytes) + count * 2 * ALIGNMENT;
		*pieces += count;
	}
	return LT_OK;
}

static int count_slots(const struct ring *ring, int64_t ring_bytes)
{
	int64_t windows = MAX(window_count(ring->schedule), 1);
	int64_t fitting = MIN((ring_bytes + ring->slot_bytes / 2) / ring->slot_bytes, MAX_ATTACHED);

	if (ring->schedule->shuffle)
		return (int)MIN(MAX(fitting, MIN_SLOTS_SHUFFLED), windows);
	return (int)MAX(MIN(fitting, windows), MIN_SLOTS_IN_ORDER);
}

/*
 * io_uring handles a buffer a huge page at a time only if all of its pages are huge. That saves a
 * third of the processor's time for a read.
 */
static int64_t buffer_bytes(const struct ring *ring)
{
	return ring->slot_bytes < HUGE_PAGE ? ring->slot_bytes :
					      roundup(ring->slot_bytes, HUGE_PAGE);
}

static lt_status start_engine(const char *op, struct ring *ring)
{
	struct engine *engine = ring->dataset->nvme ?: engine_for_files(op);
	lt_buffer *buffers[MAX_ATTACHED];

	if (!engine)
		return failed();
	engine_free(ring->engine); /* only a forked child has one already */
	ring->engine = engine;
	for (int i = 0; i < ring->slot_count; i++)
		buffers[i] = ring->slots[i].buffer;
	ring->bytes_in_flight = 0;
	STAILQ_INIT(&ring->idle_reads);
	for (int i = 0; i < ring->engine->depth; i++)
		STAILQ_INSERT_TAIL(&ring->idle_reads, &ring->reads[i].request, link);
	return engine_attach(ring->engine, buffers, ring->slot_count) ? disk_rename_error(op) :
									LT_OK;
}

lt_status ring_init(const char *op, struct ring *ring, struct dataset *dataset,
		    const struct schedule *schedule, const char *device, int64_t ring_bytes)
{
	size_t pieces = 0;

	ring->dataset = dataset;
	ring->schedule = schedule;
	STAILQ_INIT(&ring->in_use);
	TRY(measure_slot(op, ring, &pieces));
	ring->slot_count = count_slots(ring, ring_bytes);
	for (struct slot *slot = ring->slots; slot < ring->slots + ring->slot_count; slot++) {
		slot->buffer =
			lt_buffer_new_best_effort(buffer_bytes(ring), LT_BUFFER(.device = device));
		if (!slot->buffer)
			return disk_rename_error(op);
		slot->pieces = disk_allocate(op, pieces, sizeof(*slot->pieces));
		slot->column_ends = disk_allocate(op, dataset->column_count, sizeof(size_t));
		if (!slot->pieces || !slot->column_ends)
			return failed();
	}
	return start_engine(op, ring);
}

void ring_free(struct ring *ring)
{
	bool is_own = ring->engine && ring->engine != ring->dataset->nvme;
	bool is_idle = is_own ? engine_free(ring->engine) : engine_drain(ring->engine);

	for (struct slot *slot = ring->slots; slot < ring->slots + ring->slot_count; slot++) {
		if (is_idle)
			lt_buffer_release(slot->buffer);
		free(slot->pieces);
		free(slot->column_ends);
	}
}

static int64_t aligned_bytes(const struct piece *piece)
{
	return align_up(piece->offset + piece->bytes) - align_down(piece->offset);
}

/* Lays the column's pieces out from `room` on, and returns the address after them. */
static char *lay_out(const struct ring *ring, struct slot *slot, const struct column *column,
		     char *room)
{
	int64_t start = slot->window * ring->schedule->window_rows;
	struct run run = { 0 };

	for (int64_t position = 0; position < slot->rows;) {
		struct piece *piece = &slot->pieces[slot->piece_count++];
		struct shard *shard;
		int64_t skipped, rows, offset;

		if (!run.rows)
			run = schedule_run_at(ring->schedule, ring->epoch, start + position,
					      start + slot->rows);
		shard = column_shard_at(column, run.first);
		skipped = run.first - shard->first_row;
		rows = MIN(run.rows, shard->rows - skipped);
		offset = shard->offset + skipped * column->row_bytes;
		*piece = (struct piece){ shard, position, rows, offset, rows * column->row_bytes };
		piece->data = room + offset % ALIGNMENT;
		room += aligned_bytes(piece);
		position += rows;
		run = (struct run){ run.first + rows, run.rows - rows };
	}
	return room;
}

static void assign_window(struct ring *ring, struct slot *slot)
{
	int64_t size = ring->schedule->window_rows, window = ring->next_window++;
	char *room = lt_buffer_data(slot->buffer);

	*slot = (struct slot){ slot->buffer,
			       .is_in_use = true,
			       .window = window,
			       .rows = MIN(size, ring->schedule->share_rows - window * size),
			       .pieces = slot->pieces,
			       .column_ends = slot->column_ends };
	for (size_t i = 0; i < ring->dataset->column_count; i++) {
		room = lay_out(ring, slot, &ring->dataset->columns[i], room);
		slot->column_ends[i] = slot->piece_count;
	}
	STAILQ_INSERT_TAIL(&ring->in_use, slot, link);
}

/*
 * Gives the next window to the first free slot, and returns that; or NULL. A caller that keeps up
 * with the disk therefore uses only the first few, which stay in the processor's cache.
 */
static struct slot *assign_free_slot(struct ring *ring)
{
	if (ring->next_window == window_count(ring->schedule))
		return NULL;
	for (struct slot *slot = ring->slots; slot < ring->slots + ring->slot_count; slot++) {
		if (!slot->is_in_use && !lt_buffer_has_tensors(slot->buffer)) {
			assign_window(ring, slot);
			return slot;
		}
	}
	return NULL;
}

/* The failure is reported only when the caller reaches this window. */
static void note_failure(struct slot *slot, const struct shard *shard,
			 const struct request *request)
{
	if (!slot->failed_shard ||
	    (slot->failed_shard == shard && request->offset < slot->failure.offset)) {
		slot->failed_shard = shard;
		slot->failure = *request;
	}
	slot->next_piece = slot->piece_count;
}

/* A long piece is cut into requests of about equal size. */
static struct request next_request(const struct ring *ring, const struct slot *slot)
{
	const struct piece *piece = &slot->pieces[slot->next_piece];
	int64_t offset = align_down(piece->offset) + slot->requested_bytes;
	int64_t left = aligned_bytes(piece) - slot->requested_bytes;
	int64_t bytes = align_up(howmany(left, howmany(left, ring->engine->max_bytes)));

	return (struct request){ .buffer = (int)(slot - ring->slots),
				 .data = piece->data + (offset - piece->offset),
				 .offset = offset,
				 .bytes = bytes,
				 .needed = MIN(bytes, piece->offset + piece->bytes - offset) };
}

/*
 * Reads often end in bursts. If the whole ring were in flight, the disk would then stand idle until
 * the caller had finished with a batch. With most of it held back, the next reads can start at
 * once.
 */
static int64_t most_bytes_in_flight(const struct ring *ring)
{
	return ring->slot_bytes * MAX(ring->slot_count / 4, ring->schedule->shuffle ? 1 : 2);
}

/* Returns false if no more reads can start until some have ended. */
static bool start_read(struct ring *ring, struct slot *slot)
{
	struct read *read = (struct read *)STAILQ_FIRST(&ring->idle_reads);
	const struct piece *piece = &slot->pieces[slot->next_piece];
	struct request request;

	if (!read)
		return false;
	request = next_request(ring, slot);
	if (ring->bytes_in_flight + request.bytes > most_bytes_in_flight(ring))
		return false;
	request.error = dataset_open_shard(ring->dataset, piece->shard);
	if (request.error == EBUSY && ring->engine->in_flight)
		return false;
	if (request.error) {
		note_failure(slot, piece->shard, &request);
		return true;
	}
	STAILQ_REMOVE_HEAD(&ring->idle_reads, link);
	request.handle = piece->shard->handle;
	*read = (struct read){ request, slot, piece->shard };
	ring->bytes_in_flight += request.bytes;
	slot->in_flight++;
	piece->shard->in_flight++;
	slot->requested_bytes += request.bytes;
	if (slot->requested_bytes == aligned_bytes(piece)) {
		slot->next_piece++;
		slot->requested_bytes = 0;
	}
	engine_submit(ring->engine, &read->request);
	return true;
}

static void start_reads(struct ring *ring)
{
	struct slot *slot = STAILQ_FIRST(&ring->in_use);
	int64_t first_read = MIN(ring->slot_bytes, ring->engine->max_bytes);

	for (;; slot = STAILQ_NEXT(slot, link)) {
		if (!slot && ring->bytes_in_flight + first_read <= most_bytes_in_flight(ring))
			slot = assign_free_slot(ring);
		if (!slot)
			return;
		while (slot->next_piece < slot->piece_count)
			if (!start_read(ring, slot))
				return;
	}
}

/* A file that was written meanwhile may have given some old bytes and some new ones. */
static void finish_read(struct ring *ring, struct read *read)
{
	struct request *request = &read->request;
	int change = shard_check_unchanged(read->shard);

	if (change && !request->error)
		request->done = 0;
	request->error = change ?: request->error;
	if (request->error)
		note_failure(read->slot, read->shard, request);
	ring->bytes_in_flight -= request->bytes;
	read->slot->in_flight--;
	read->shard->in_flight--;
	STAILQ_INSERT_HEAD(&ring->idle_reads, request, link);
}

/* Finishes every read that has ended. With `waits`, it first waits a short time for one. */
static lt_status collect(const char *op, struct ring *ring, bool waits)
{
	struct request *request = NULL;

	for (; ring->engine->in_flight; waits = false) {
		if (engine_reap(ring->engine, waits, &request))
			return disk_rename_error(op);
		if (!request)
			return waits ? disk_check_interrupt(op) : LT_OK;
		finish_read(ring, (struct read *)request);
	}
	return LT_OK;
}

static void give_up_windows_before(struct ring *ring, int64_t window)
{
	while (!STAILQ_EMPTY(&ring->in_use) && STAILQ_FIRST(&ring->in_use)->window < window) {
		STAILQ_FIRST(&ring->in_use)->is_in_use = false;
		STAILQ_REMOVE_HEAD(&ring->in_use, link);
	}
}

lt_status ring_read_ahead(const char *op, struct ring *ring, int64_t window)
{
	give_up_windows_before(ring, window);
	TRY(collect(op, ring, false));
	start_reads(ring);
	return collect(op, ring, false);
}

/* A forked child has a copy of the buffers, but the reads in flight are the parent's. */
static lt_status restart_after_fork(const char *op, struct ring *ring)
{
	if (ring->dataset->nvme)
		return fail(LT_ERR_STATE, op,
			    "a forked child cannot use its parent's NVMe controller");
	for (int i = 0; i < MAX_OPEN_SHARDS; i++)
		if (ring->dataset->open_shards[i])
			ring->dataset->open_shards[i]->in_flight = 0;
	ring->has_place = false;
	return start_engine(op, ring);
}

static lt_status move_to(const char *op, struct ring *ring, int64_t epoch, int64_t window)
{
	ring->has_place = false;
	while (ring->engine->in_flight)
		TRY(collect(op, ring, true));
	give_up_windows_before(ring, INT64_MAX);
	ring->epoch = epoch;
	ring->next_window = window;
	ring->has_place = true;
	return LT_OK;
}

/* Returns whether the window is the first in use, or follows a first one that has been read. */
static bool is_next(const struct ring *ring, int64_t epoch, int64_t window)
{
	const struct slot *first = STAILQ_FIRST(&ring->in_use);

	if (!ring->has_place || epoch != ring->epoch)
		return false;
	return first ? window == first->window || (window == first->window + 1 && first->is_ready) :
		       window == ring->next_window;
}

static void swap_byte_order(char *data, int64_t bytes, size_t size)
{
	for (char *element = data; size > 1 && element < data + bytes; element += size) {
		uint64_t bits = 0;

		memcpy(&bits, element, size);
		bits = __builtin_bswap64(bits) >> (64 - 8 * size);
		memcpy(element, &bits, size);
	}
}

static void make_ready(const struct ring *ring, struct slot *slot)
{
	const struct piece *piece = slot->pieces;

	for (size_t i = 0; i < ring->dataset->column_count; i++)
		for (; piece < slot->pieces + slot->column_ends[i]; piece++)
			if (piece->shard->big_endian)
				swap_byte_order(piece->data, piece->bytes,
						lt_dtype_size(ring->dataset->columns[i].dtype));
	slot->is_ready = true;
}

static lt_status await_first(const char *op, struct ring *ring, int64_t epoch, int64_t window)
{
	struct slot *slot;

	if (engine_is_inherited(ring->engine))
		TRY(restart_after_fork(op, ring));
	if (!is_next(ring, epoch, window))
		TRY(move_to(op, ring, epoch, window));
	give_up_windows_before(ring, window);
	slot = STAILQ_FIRST(&ring->in_use) ?: assign_free_slot(ring);
	while (slot->next_piece < slot->piece_count || slot->in_flight) {
		start_reads(ring);
		TRY(collect(op, ring, true));
	}
	if (slot->failed_shard) {
		ring->has_place = false;
		return request_fail(op, slot->failed_shard->path, &slot->failure);
	}
	if (slot->is_ready)
		return LT_OK;
	TRY(ring_read_ahead(op, ring, window));
	make_ready(ring, slot);
	return LT_OK;
}

struct slot *ring_await(const char *op, struct ring *ring, int64_t epoch, int64_t window)
{
	return await_first(op, ring, epoch, window) ? NULL : STAILQ_FIRST(&ring->in_use);
}

bool ring_can_lend(const struct ring *ring, const struct slot *slot)
{
	int lent = 0;

	for (int i = 0; i < ring->slot_count; i++)
		lent += &ring->slots[i] != slot && lt_buffer_has_tensors(ring->slots[i].buffer);
	return lent < ring->slot_count / 2;
}

void ring_describe(const struct ring *ring, lt_reader_info *info)
{
	int64_t run_bytes = 1;

	for (size_t i = 0; i < ring->dataset->column_count; i++)
		run_bytes = MAX(run_bytes, ring->dataset->columns[i].row_bytes);
	run_bytes *= MIN(ring->schedule->block_rows, ring->schedule->window_rows);
	info->ring_bytes = ring->slot_count * buffer_bytes(ring);
	info->request_bytes = MIN(align_up(run_bytes), ring->engine->max_bytes);
	info->depth = most_bytes_in_flight(ring) / MAX(info->request_bytes, ALIGNMENT);
	info->depth = MIN(MAX(info->depth, 1), ring->engine->depth);
	info->method = ring->engine->kind->name;
	info->pinned = true;
	for (int i = 0; i < ring->slot_count; i++)
		info->pinned &= strcmp(lt_buffer_pinning(ring->slots[i].buffer), "none") != 0;
}
