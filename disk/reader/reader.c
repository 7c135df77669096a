/* SPDX-License-Identifier: MIT */
/* The reader's public functions. */
#include "disk/reader/reader.h"

#define DEFAULT_RING_BYTES (32 * MiB)
#define DEFAULT_TIMEOUT_MS 30000
#define MAX_ROWS (INT64_C(1) << 40) /* of a batch, a block or a window */
#define MAX_RANKS (INT64_C(1) << 30)

static lt_status check_options(const char *op, int64_t batch_size, const lt_reader_options *options)
{
	TRY(disk_check_range(op, "batch_size", batch_size, 1, MAX_ROWS));
	TRY(disk_check_range(op, "block_rows", options->block_rows, 0, MAX_ROWS));
	TRY(disk_check_range(op, "window_rows", options->window_rows, 0, MAX_ROWS));
	TRY(disk_check_range(op, "ranks", options->ranks, 0, MAX_RANKS));
	TRY(disk_check_range(op, "rank", options->rank, 0, MAX(options->ranks, 1) - 1));
	TRY(disk_check_range(op, "ring_bytes", options->ring_bytes, 0, MAX_BYTES));
	TRY(disk_check_range(op, "timeout_ms", options->timeout_ms, 0, INT32_MAX));
	if (!options->shuffle && (options->seed || options->block_rows || options->window_rows))
		return fail(LT_ERR_ARGUMENT, op,
			    "`seed`, `block_rows` and `window_rows` need `shuffle`");
	return LT_OK;
}

/* Returns the device's own name, which lasts as long as the process. */
static const char *find_device(const char *op, const char *name)
{
	lt_stream *stream = name ? lt_default_stream(name) : lt_current_stream();

	if (stream)
		return lt_stream_device(stream);
	disk_explain(op, "`device`");
	return NULL;
}

lt_reader *lt_reader_new(int64_t batch_size, const lt_reader_options *options)
{
	const char *op = "reader_new", *device;
	lt_reader_options known = { 0 };
	lt_reader *reader;

	if (disk_read_options(op, &known, sizeof(known), options) ||
	    check_options(op, batch_size, &known))
		return NULL;
	device = find_device(op, known.device);
	reader = device ? disk_allocate(op, 1, sizeof(*reader)) : NULL;
	if (!reader)
		return NULL;
	reader->device = device;
	reader->host = is_host(device) ? device : "cpu";
	reader->ring_bytes = known.ring_bytes ?: DEFAULT_RING_BYTES;
	reader->has_default_window = !known.window_rows;
	reader->dataset.is_cached = known.cached;
	reader->dataset.timeout_ms = known.timeout_ms ?: DEFAULT_TIMEOUT_MS;
	reader->schedule = (struct schedule){
		batch_size,	 known.rank, known.ranks ?: 1, known.shuffle,
		known.drop_last, known.seed, known.block_rows, known.window_rows,
	};
	return reader;
}

static void free_ring(lt_reader *reader)
{
	if (reader->ring)
		ring_free(reader->ring);
	free(reader->ring);
	free(reader->mixed_rows);
	reader->ring = NULL;
	reader->mixed_rows = NULL;
}

void lt_reader_free(lt_reader *reader)
{
	if (!reader)
		return;
	reader_leave_twins(reader);
	free_ring(reader);
	dataset_free(&reader->dataset);
	free(reader);
}

static lt_status check_source(const char *op, const lt_source_options *options)
{
	TRY(disk_check_range(op, "dtype", options->dtype, LT_NO_DTYPE, LT_F64));
	TRY(disk_check_range(op, "offset", options->offset, 0, MAX_BYTES));
	TRY(disk_check_range(op, "rows", options->rows, 0, MAX_BYTES));
	if (options->row_shape.ndim && !options->dtype)
		return fail(LT_ERR_ARGUMENT, op,
			    "`row_shape` is for raw rows, which need a `dtype` too");
	if (options->row_shape.ndim >= LT_MAX_RANK)
		return fail(LT_ERR_LIMIT, op, "`row_shape` may have %d axes at most",
			    LT_MAX_RANK - 1);
	return lt_shape_validate(options->row_shape) ? disk_explain(op, "`row_shape`") : LT_OK;
}

lt_status lt_reader_add(lt_reader *reader, size_t column, const char *path,
			const lt_source_options *options)
{
	const char *op = "reader_add";
	lt_source_options known = { 0 };

	CHECK_POINTER(op, reader);
	CHECK_POINTER(op, path);
	TRY(disk_read_options(op, &known, sizeof(known), options));
	TRY(check_source(op, &known));
	if (column > reader->dataset.column_count)
		return fail(LT_ERR_INDEX, op, "`column` is %zu, but the next new column is %zu",
			    column, reader->dataset.column_count);
	if (reader->has_schedule)
		return fail(LT_ERR_STATE, op,
			    "the `reader` is in use already (add every source first)");
	return dataset_add(op, &reader->dataset, column, path, &known);
}

/* Each shard takes up to two pages beyond its rows, which matters if the shards are tiny. */
static int64_t row_cost(const lt_reader *reader, int64_t rows)
{
	int64_t shards = 0;

	for (size_t i = 0; i < reader->dataset.column_count; i++)
		shards += MAX((int64_t)reader->dataset.columns[i].shard_count - 1, 0);
	return reader->row_bytes + shards * 2 * ALIGNMENT / MAX(rows, 1);
}

lt_status reader_prepare(const char *op, lt_reader *reader)
{
	const struct column *columns;
	int64_t rows;

	CHECK_POINTER(op, reader);
	if (reader->has_schedule)
		return LT_OK;
	if (!reader->dataset.column_count)
		return fail(LT_ERR_STATE, op, "the `reader` has no source");
	columns = reader->dataset.columns;
	rows = columns[0].shape.dims[0];
	reader->row_bytes = 0;
	for (size_t i = 0; i < reader->dataset.column_count; i++) {
		if (columns[i].shape.dims[0] != rows)
			return fail(LT_ERR_SHAPE, op,
				    "column %zu has %" PRId64 " rows, but column 0 has %" PRId64, i,
				    columns[i].shape.dims[0], rows);
		reader->row_bytes = MIN(reader->row_bytes + columns[i].row_bytes, MAX_BYTES);
	}
	TRY(schedule_finish(op, &reader->schedule, rows, row_cost(reader, rows),
			    reader->ring_bytes));
	reader->has_schedule = true;
	return LT_OK;
}

static lt_status make_ring(const char *op, lt_reader *reader)
{
	const struct schedule *schedule = &reader->schedule;

	reader->ring = disk_allocate(op, 1, sizeof(*reader->ring));
	reader->mixed_rows = disk_allocate(op, schedule->shuffle ? schedule->window_rows : 0,
					   reader->dataset.column_count * sizeof(char *));
	if (!reader->ring || !reader->mixed_rows)
		return failed();
	return ring_init(op, reader->ring, &reader->dataset, schedule, reader->device,
			 reader->ring_bytes);
}

static lt_status prepare_ring(const char *op, lt_reader *reader)
{
	TRY(reader_prepare(op, reader));
	if (reader->ring || !make_ring(op, reader))
		return LT_OK;
	free_ring(reader);
	return failed();
}

static lt_status check_next(const char *op, lt_reader *reader, lt_tensor **batch, size_t count)
{
	CHECK_POINTER(op, reader);
	CHECK_POINTER(op, batch);
	TRY(prepare_ring(op, reader));
	if (count != reader->dataset.column_count)
		return fail(LT_ERR_ARGUMENT, op, "`count` is %zu, but the number of columns is %zu",
			    count, reader->dataset.column_count);
	if (lt_is_capturing())
		return fail(LT_ERR_STATE, op,
			    "a graph cannot read a batch (pass it in as an input)");
	return reader_check_twins(op, reader);
}

static lt_status move_to_device(const char *op, const lt_reader *reader, lt_tensor **batch,
				size_t count)
{
	for (size_t i = 0; i < count && !is_host(reader->device); i++) {
		lt_tensor *on_host = batch[i];

		batch[i] = lt_to_device(on_host, reader->device);
		lt_release(on_host);
		if (!batch[i])
			return disk_rename_error(op);
	}
	return LT_OK;
}

int64_t lt_reader_next(lt_reader *reader, lt_tensor **batch, size_t count)
{
	const char *op = "reader_next";
	int64_t start, end;

	if (check_next(op, reader, batch, count))
		return -1;
	memset(batch, 0, count * sizeof(lt_tensor *));
	if (reader->batch == reader->schedule.batches) {
		reader->epoch++;
		reader->batch = 0;
		return 0;
	}
	start = schedule_batch_start(&reader->schedule, reader->batch);
	end = schedule_batch_start(&reader->schedule, reader->batch + 1);
	/* A signal that came meanwhile is handled first, or its handler would drop this batch. */
	if (!reader_assemble(op, reader, start, end, batch) &&
	    !move_to_device(op, reader, batch, count) && !disk_check_interrupt(op)) {
		reader->batch++;
		return end - start;
	}
	for (size_t i = 0; i < count; i++) {
		lt_release(batch[i]);
		batch[i] = NULL;
	}
	return -1;
}

lt_status reader_move(const char *op, lt_reader *reader, int64_t epoch, int64_t batch)
{
	TRY(disk_check_range(op, "epoch", epoch, 0, MAX_BYTES));
	TRY(disk_check_range(op, "batch", batch, 0, reader->schedule.batches));
	reader->epoch = epoch;
	reader->batch = batch;
	/*
	 * The program may have changed batches that lie in the ring, so their rows are read again.
	 */
	if (reader->ring)
		reader->ring->has_place = false;
	return LT_OK;
}

lt_status lt_reader_seek(lt_reader *reader, int64_t epoch, int64_t batch)
{
	TRY(reader_prepare("reader_seek", reader));
	return reader_move("reader_seek", reader, epoch, batch);
}

static bool is_direct(const struct dataset *dataset)
{
	for (size_t i = 0; i < dataset->column_count; i++)
		for (size_t j = 0; j < dataset->columns[i].shard_count; j++)
			if (!dataset->columns[i].shards[j]->is_direct)
				return false;
	return true;
}

lt_status lt_reader_get_info(lt_reader *reader, lt_reader_info *info)
{
	const char *op = "reader_get_info";
	lt_reader_info known;

	TRY(prepare_ring(op, reader));
	known = (lt_reader_info){
		.rows = reader->schedule.rows,
		.batches = reader->schedule.batches,
		.epoch = reader->epoch,
		.batch = reader->batch,
		.direct = is_direct(&reader->dataset),
	};
	ring_describe(reader->ring, &known);
	return disk_write_answer(op, "info", info, &known, sizeof(known));
}
