/* SPDX-License-Identifier: MIT */
/* Adding sources to a data set, and keeping a few of its files open. */
#include "disk/reader/dataset.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "disk/descriptor.h"
#include "disk/nvme/nvme.h"

/* A source that is being added. */
struct source {
	const char *op, *path;
	const lt_source_options *options;
	struct dataset *dataset;
	struct shard *shard;
	int64_t bytes; /* from the options' offset to the end of the file or the disk */
};

static lt_status open_namespace(struct source *source, const char *name)
{
	struct dataset *dataset = source->dataset;

	source->shard->is_direct = true;
	source->shard->path = strdup(source->path);
	if (!source->shard->path)
		return fail(LT_ERR_MEMORY, source->op, "out of memory");
	source->shard->handle =
		nvme_open_namespace(&dataset->nvme, name, dataset->timeout_ms, &source->bytes);
	return source->shard->handle < 0 ? disk_explain(source->op, "\"%s\"", source->path) : LT_OK;
}

static lt_status open_file(struct source *source)
{
	struct shard *shard = source->shard;

	shard->handle = descriptor_open(source->op, source->path, O_RDONLY, &shard->facts);
	if (shard->handle < 0)
		return failed();
	source->bytes = lseek(shard->handle, 0, SEEK_END);
	if (source->bytes < 0)
		return disk_fail_errno(errno, source->op, "\"%s\"", source->path);
	/*
	 * A file that has no name, such as a memfd, can only be found by the path that was given.
	 */
	shard->path = realpath(source->path, NULL) ?: strdup(source->path);
	return shard->path ? LT_OK : fail(LT_ERR_MEMORY, source->op, "out of memory");
}

static lt_status read_header(void *data, size_t bytes, int64_t offset, void *context)
{
	const struct source *source = context;
	struct request request = { source->shard->handle, .data = data,
				   .offset = source->options->offset + offset,
				   .bytes = (int64_t)bytes, .needed = (int64_t)bytes };

	if (source->dataset->nvme)
		TRY(nvme_perform_whole(source->dataset->nvme, &request));
	else
		request_perform_whole(&request);
	return request.error ? request_fail(source->op, source->path, &request) : LT_OK;
}

/* Bytes that no row accounts for are a sign of a mistake, unless only a part was asked for. */
static bool must_fill_file(const struct source *source)
{
	return S_ISREG(source->shard->facts.st_mode) && !source->options->rows;
}

static lt_status locate_raw_rows(const struct source *source, lt_stored_tensor *stored)
{
	const lt_shape *row = &source->options->row_shape;
	int64_t row_bytes = lt_shape_numel(*row) * (int64_t)lt_dtype_size(source->options->dtype);

	stored->dtype = source->options->dtype;
	stored->shape = (lt_shape){ row->ndim + 1, { row_bytes ? source->bytes / row_bytes : 0 } };
	memcpy(stored->shape.dims + 1, row->dims, row->ndim * sizeof(*row->dims));
	if (row_bytes && source->bytes % row_bytes && must_fill_file(source))
		return fail(LT_ERR_FORMAT, source->op,
			    "\"%s\": its %" PRId64 " bytes are not whole rows of %" PRId64
			    " (check `dtype`, `row_shape` and `offset`)",
			    source->path, source->bytes, row_bytes);
	return LT_OK;
}

/* The two orders are the same if at most one extent is above 1. */
static bool lies_row_major(const lt_stored_tensor *stored)
{
	int long_axes = 0;

	for (int i = 0; i < stored->shape.ndim; i++)
		long_axes += stored->shape.dims[i] > 1;
	return !stored->column_major || long_axes <= 1;
}

static lt_status locate_by_header(struct source *source, lt_stored_tensor *stored)
{
	const char *op = source->op, *path = source->path;

	if (lt_locate_tensor(read_header, source, source->bytes, source->options->name, stored))
		return disk_explain(op, "\"%s\"", path);
	if (stored->file_bytes < source->bytes && must_fill_file(source) &&
	    !source->options->offset)
		return fail(LT_ERR_FORMAT, op, "\"%s\": %" PRId64 " stray bytes follow the data",
			    path, source->bytes - stored->file_bytes);
	if (!stored->shape.ndim)
		return fail(LT_ERR_SHAPE, op, "\"%s\" holds a scalar, which has no rows", path);
	if (!lies_row_major(stored))
		return fail(LT_ERR_FORMAT, op,
			    "\"%s\" is in Fortran order, so its rows are scattered (save it again, "
			    "row-major)",
			    path);
	return LT_OK;
}

struct row_text {
	char text[24 * LT_MAX_RANK];
};

/* Describes a row, as in "f32 [28, 28]". */
static struct row_text describe_row(lt_dtype dtype, const lt_shape *shape)
{
	struct row_text row;
	int length = sprintf(row.text, "%s [", lt_dtype_name(dtype));

	for (int i = 1; i < shape->ndim; i++)
		length +=
			sprintf(row.text + length, "%s%" PRId64, i > 1 ? ", " : "", shape->dims[i]);
	memcpy(row.text + length, "]", 2);
	return row;
}

/* Checks the source's rows against the column's, or gives a new column their type. */
static lt_status match_rows(const struct source *source, const lt_stored_tensor *stored,
			    struct column *column)
{
	lt_shape shape = stored->shape;
	int64_t elements;

	shape.dims[0] = 1;
	elements = lt_shape_numel(shape);
	shape.dims[0] = column->shape.dims[0];
	if (elements <= 0)
		return fail(LT_ERR_SHAPE, source->op, "\"%s\": rows of %s cannot be read",
			    source->path, describe_row(stored->dtype, &shape).text);
	if (column->dtype &&
	    (column->dtype != stored->dtype || !lt_shape_equal(shape, column->shape)))
		return fail(column->dtype != stored->dtype ? LT_ERR_DTYPE : LT_ERR_SHAPE,
			    source->op, "\"%s\" has rows of %s, but the files before it have %s",
			    source->path, describe_row(stored->dtype, &shape).text,
			    describe_row(column->dtype, &column->shape).text);
	column->dtype = stored->dtype;
	column->shape = shape;
	column->row_bytes = elements * (int64_t)lt_dtype_size(stored->dtype);
	return LT_OK;
}

static lt_status describe_shard(struct source *source, struct column *column)
{
	const lt_source_options *options = source->options;
	lt_stored_tensor stored = { sizeof(stored) };
	struct shard *shard = source->shard;

	if (options->offset > source->bytes)
		return fail(LT_ERR_ARGUMENT, source->op,
			    "\"%s\": `offset` is past its %" PRId64 " bytes", source->path,
			    source->bytes);
	source->bytes -= options->offset;
	TRY(options->dtype ? locate_raw_rows(source, &stored) : locate_by_header(source, &stored));
	if (options->rows > stored.shape.dims[0])
		return fail(LT_ERR_ARGUMENT, source->op,
			    "\"%s\": `rows` is %" PRId64 ", but it has only %" PRId64, source->path,
			    options->rows, stored.shape.dims[0]);
	shard->first_row = column->shape.dims[0];
	shard->rows = options->rows ?: stored.shape.dims[0];
	shard->offset = options->offset + stored.offset;
	shard->big_endian = stored.big_endian;
	if (shard->rows > MAX_BYTES - shard->first_row)
		return fail(LT_ERR_LIMIT, source->op, "\"%s\": the column has too many rows",
			    source->path);
	return match_rows(source, &stored, column);
}

static lt_status open_source(struct source *source)
{
	const char *name = nvme_name_in(source->path);

	if (source->dataset->column_count && !name != !source->dataset->nvme)
		return fail(LT_ERR_ARGUMENT, source->op,
			    "\"%s\": a reader takes either files or NVMe namespaces, not both",
			    source->path);
	return name ? open_namespace(source, name) : open_file(source);
}

static void close_shard(const struct dataset *dataset, struct shard *shard)
{
	if (shard->handle >= 0 && !dataset->nvme)
		close(shard->handle);
	shard->handle = -1;
}

static void free_shard(const struct dataset *dataset, struct shard *shard)
{
	close_shard(dataset, shard);
	free(shard->path);
	free(shard);
}

/* Returns a free place among the open shards, for which it may close an idle one; or NULL. */
static struct shard **vacate(struct dataset *dataset)
{
	for (int i = 0; i < MAX_OPEN_SHARDS; i++) {
		struct shard **place =
			&dataset->open_shards[dataset->next_to_close++ % MAX_OPEN_SHARDS];

		if (*place && (*place)->in_flight)
			continue;
		if (*place)
			close_shard(dataset, *place);
		*place = NULL;
		return place;
	}
	return NULL;
}

/* Makes room for column `index`, and for one more shard in it. */
static lt_status make_room(const char *op, struct dataset *dataset, size_t index,
			   struct column *column)
{
	struct column *columns;
	struct shard **shards;

	if (index == dataset->column_count) {
		columns = reallocarray(dataset->columns, index + 1, sizeof(*columns));
		if (!columns)
			return fail(LT_ERR_MEMORY, op, "out of memory");
		dataset->columns = columns;
	}
	if (column->shard_count < column->shard_room)
		return LT_OK;
	shards = reallocarray(column->shards, 2 * column->shard_room + 1, sizeof(struct shard *));
	if (!shards)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	column->shards = shards;
	column->shard_room = 2 * column->shard_room + 1;
	return LT_OK;
}

static void append(struct dataset *dataset, struct column *column, struct shard *shard)
{
	column->shards[column->shard_count++] = shard;
	column->shape.dims[0] += shard->rows;
	if (dataset->nvme)
		return;
	shard->is_direct = !dataset->is_cached && descriptor_bypass_cache(shard->handle);
	*vacate(dataset) = shard;
}

lt_status dataset_add(const char *op, struct dataset *dataset, size_t index, const char *path,
		      const lt_source_options *options)
{
	struct source source = { op, path, options, dataset,
				 disk_allocate(op, 1, sizeof(struct shard)) };
	struct column column = { 0 };
	lt_status status;

	if (!source.shard)
		return failed();
	source.shard->handle = -1;
	if (index < dataset->column_count)
		column = dataset->columns[index];
	status = open_source(&source)			  ?:
			 describe_shard(&source, &column) ?:
							    make_room(op, dataset, index, &column);
	if (!status && source.shard->rows)
		append(dataset, &column, source.shard);
	else
		free_shard(dataset, source.shard);
	if (!status) {
		dataset->columns[index] = column;
		dataset->column_count = MAX(dataset->column_count, index + 1);
	} else if (!dataset->column_count) {
		engine_free(dataset->nvme);
		dataset->nvme = NULL;
	}
	return status;
}

void dataset_free(struct dataset *dataset)
{
	for (size_t i = 0; i < dataset->column_count; i++) {
		for (size_t j = 0; j < dataset->columns[i].shard_count; j++)
			free_shard(dataset, dataset->columns[i].shards[j]);
		free(dataset->columns[i].shards);
	}
	free(dataset->columns);
	engine_free(dataset->nvme);
}

int dataset_open_shard(struct dataset *dataset, struct shard *shard)
{
	struct shard **place;

	if (shard->handle >= 0)
		return 0;
	place = vacate(dataset);
	if (!place)
		return EBUSY;
	/* The path may now be a named pipe's. The check after each read finds any other file. */
	shard->handle = open(shard->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (shard->handle < 0)
		return errno;
	fcntl(shard->handle, F_SETFL, shard->is_direct ? O_DIRECT : 0);
	*place = shard;
	return 0;
}

int shard_check_unchanged(const struct shard *shard)
{
	const struct stat *before = &shard->facts;
	struct stat now;

	if (!S_ISREG(before->st_mode))
		return 0;
	if (fstat(shard->handle, &now))
		return errno;
	if (now.st_size < before->st_size)
		return FILE_SHRANK;
	if (!is_same_file(&now, before) || now.st_size != before->st_size ||
	    now.st_mtim.tv_sec != before->st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != before->st_mtim.tv_nsec)
		return FILE_CHANGED;
	return 0;
}

struct shard *column_shard_at(const struct column *column, int64_t row)
{
	size_t low = 0;

	for (size_t high = column->shard_count; high - low > 1;) {
		size_t middle = low + (high - low) / 2;

		if (column->shards[middle]->first_row <= row)
			low = middle;
		else
			high = middle;
	}
	return column->shards[low];
}

/* The worst runs start at the last row of a shard. */
int64_t column_most_shards(const struct column *column, int64_t rows)
{
	size_t most = 1, end = 0;

	for (size_t i = 0; i < column->shard_count; i++) {
		int64_t start = column->shards[i]->first_row + column->shards[i]->rows - 1;

		while (end < column->shard_count && column->shards[end]->first_row < start + rows)
			end++;
		most = MAX(most, end - i);
	}
	return (int64_t)most;
}
