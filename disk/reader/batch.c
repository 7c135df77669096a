/* SPDX-License-Identifier: MIT */
/* Making a batch's tensors: over the ring's memory where that is possible, and else as copies. */
#include "disk/reader/reader.h"

#define CACHE_LINE 64
#define PREFETCH_ROWS 8
#define PREFETCH_BYTES 1024
#define TASK_BYTES (256 * KiB)

/* A narrow column, such as labels, is copied. To keep it would otherwise hold a whole slot. */
#define NARROW_FRACTION 16

static const struct piece *piece_at(const struct slot *slot, size_t column, int64_t position)
{
	size_t low = column ? slot->column_ends[column - 1] : 0;

	for (size_t high = slot->column_ends[column]; high - low > 1;) {
		size_t middle = low + (high - low) / 2;

		if (slot->pieces[middle].position <= position)
			low = middle;
		else
			high = middle;
	}
	return &slot->pieces[low];
}

static const char **mixed_rows_of(const lt_reader *reader, size_t column)
{
	return reader->mixed_rows + column * reader->schedule.window_rows;
}

static void mix(const lt_reader *reader, struct slot *slot)
{
	const struct piece *piece = slot->pieces;

	for (size_t i = 0; i < reader->dataset.column_count; i++) {
		int64_t row_bytes = reader->dataset.columns[i].row_bytes;
		const char **rows = mixed_rows_of(reader, i);

		for (; piece < slot->pieces + slot->column_ends[i]; piece++)
			for (int64_t row = 0; row < piece->rows; row++)
				rows[piece->position + row] = piece->data + row * row_bytes;
		schedule_mix(&reader->schedule, reader->epoch, slot->window, rows, slot->rows);
	}
	slot->is_mixed = true;
}

struct gather {
	char *to;
	const char *const *rows;
	int64_t count, row_bytes, task_rows;
};

/* The processor cannot foresee where the next rows lie, so their first lines are fetched ahead. */
static void gather_task(int64_t task, void *context)
{
	const struct gather *gather = context;
	int64_t start = task * gather->task_rows,
		end = MIN(start + gather->task_rows, gather->count);
	int64_t row_bytes = gather->row_bytes;

	for (int64_t i = start; i < end; i++) {
		const char *ahead = gather->rows[MIN(i + PREFETCH_ROWS, end - 1)];

		for (int64_t at = 0; at < MIN(row_bytes, PREFETCH_BYTES); at += CACHE_LINE)
			__builtin_prefetch(ahead + at);
		memcpy(gather->to + i * row_bytes, gather->rows[i], row_bytes);
	}
}

/* One thread cannot gather as fast as a fast disk reads. A short row still costs a cache line. */
static lt_status gather_rows(const char *device, struct gather gather)
{
	gather.task_rows = howmany(TASK_BYTES, MAX(gather.row_bytes, CACHE_LINE));
	return lt_parallel_for(device, howmany(gather.count, gather.task_rows), gather_task,
			       &gather);
}

static void copy_rows(char *to, const struct piece *piece, int64_t position, int64_t count,
		      int64_t row_bytes)
{
	for (int64_t end = position + count; position < end; piece++) {
		int64_t skipped = position - piece->position,
			rows = MIN(piece->rows - skipped, end - position);

		to = mempcpy(to, piece->data + skipped * row_bytes, rows * row_bytes);
		position += rows;
	}
}

/* Returns the rows' offset in the slot's buffer if a tensor can lie over them there, or else -1. */
static int64_t offset_to_lend(const lt_reader *reader, const struct slot *slot, size_t index,
			      int64_t position, int64_t rows)
{
	const struct column *column = &reader->dataset.columns[index];
	const struct piece *piece;
	int64_t offset;

	if (reader->schedule.shuffle || column->row_bytes < reader->row_bytes / NARROW_FRACTION)
		return -1;
	piece = piece_at(slot, index, position);
	offset = piece->data - (char *)lt_buffer_data(slot->buffer) +
		 (position - piece->position) * column->row_bytes;
	if (position + rows > piece->position + piece->rows ||
	    offset % lt_dtype_size(column->dtype))
		return -1;
	return ring_can_lend(reader->ring, slot) ? offset : -1;
}

/* The part of a batch that lies in one window. */
struct part {
	struct slot *slot;
	int64_t position, rows; /* within the window */
	int64_t done, total;	/* the batch's rows before this part, and in all */
};

static lt_status add_part(const lt_reader *reader, const struct part *part, size_t index,
			  lt_tensor **x)
{
	const struct column *column = &reader->dataset.columns[index];
	char *to;

	if (!part->done) {
		int64_t offset =
			offset_to_lend(reader, part->slot, index, part->position, part->total);
		lt_shape shape = column->shape;

		shape.dims[0] = part->total;
		if (offset >= 0) {
			*x = lt_from_buffer(part->slot->buffer, offset, shape, column->dtype);
			return *x ? LT_OK : failed();
		}
		*x = lt_empty(shape, column->dtype, LT_PLACE(.device = reader->host));
	}
	to = lt_mutable_data(*x);
	if (!to)
		return failed();
	to += part->done * column->row_bytes;
	if (reader->schedule.shuffle)
		return gather_rows(reader->host,
				   (struct gather){ to,
						    mixed_rows_of(reader, index) + part->position,
						    part->rows, column->row_bytes });
	copy_rows(to, piece_at(part->slot, index, part->position), part->position, part->rows,
		  column->row_bytes);
	return LT_OK;
}

lt_status reader_assemble(const char *op, lt_reader *reader, int64_t start, int64_t end,
			  lt_tensor **batch)
{
	int64_t size = reader->schedule.window_rows;

	for (struct part part = { .total = end - start }; part.done < part.total;
	     part.done += part.rows) {
		int64_t window = (start + part.done) / size;

		part.slot = ring_await(op, reader->ring, reader->epoch, window);
		if (!part.slot)
			return failed();
		part.position = (start + part.done) % size;
		part.rows = MIN(part.slot->rows - part.position, part.total - part.done);
		if (reader->schedule.shuffle && !part.slot->is_mixed)
			mix(reader, part.slot);
		for (size_t i = 0; i < reader->dataset.column_count; i++)
			if (add_part(reader, &part, i, &batch[i]))
				return disk_rename_error(op);
	}
	return ring_read_ahead(op, reader->ring, end / size);
}
