// SPDX-License-Identifier: MIT
/*
 * The output of a run in batches. It grows as PATH.partial: the finished safetensors file with
 * holes, followed by a count of the batches that are safely on the disk. Only a complete file loses
 * that count and is renamed to PATH.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorctl.h"

#define PAGE 4096
#define QUEUED_WRITES 8 /* each holds a batch's output */

static bool complain_of(const char *verb, const char *path)
{
	return complain("%s %s: %s", verb, path, strerror(errno));
}

/* The count lies within one sector, which a disk writes whole or not at all. */
static off_t count_offset(const struct output *output)
{
	return roundup(output->bytes, PAGE);
}

static json_t *describe_tensor(const lt_tensor *first, int64_t rows, int64_t begin, int64_t end)
{
	struct text dtype = format_text("%s", lt_dtype_name(lt_dtype_of(first)));
	json_t *shape = json_array();

	for (char *letter = dtype.s; *letter; letter++)
		*letter = (char)toupper(*letter);
	for (int axis = 0; axis < lt_ndim(first); axis++)
		json_array_append_new(shape, json_integer(axis ? lt_dim(first, axis) : rows));
	return json_pack("{s:s, s:o, s:[II]}", "dtype", dtype.s, "shape", shape, "data_offsets",
			 (json_int_t)begin, (json_int_t)end);
}

/* The widest dtypes come first, so that every tensor is aligned. Returns the header's JSON. */
static char *lay_out(struct output *output, const struct job *job, int64_t rows,
		     const char *identity)
{
	json_t *header = json_pack("{s:{s:s}}", "__metadata__", "job", identity);
	bool is_whole = header;
	char *text;

	for (size_t width = sizeof(double); width; width /= 2) {
		for (size_t i = 0; i < job->info.output_count; i++) {
			const lt_tensor *first = job->outputs[i];
			struct output_tensor *tensor = &output->tensors[i];

			if (lt_dtype_size(lt_dtype_of(first)) != width)
				continue;
			*tensor = (struct output_tensor){ output->bytes,
							  lt_nbytes(first) / lt_dim(first, 0),
							  lt_shape_of(first) };
			output->bytes += rows * tensor->row_bytes;
			is_whole &= !json_object_set_new(
				header, lt_model_output(job->model, i)->name,
				describe_tensor(first, rows, tensor->offset, output->bytes));
		}
	}
	text = is_whole ? json_dumps(header, JSON_COMPACT) : NULL;
	json_decref(header);
	return text;
}

/* Spaces pad the header to whole pages, so that batches are more often aligned for O_DIRECT. */
static bool make_header(struct output *output, const struct job *job, int64_t rows,
			const char *identity)
{
	char *json = lay_out(output, job, rows, identity);
	uint64_t length;

	output->header_bytes = json ? roundup(sizeof(length) + strlen(json), PAGE) : 0;
	output->header = json ? malloc(output->header_bytes) : NULL;
	if (output->header) {
		length = output->header_bytes - sizeof(length);
		memset(output->header, ' ', output->header_bytes);
		mempcpy(mempcpy(output->header, &length, sizeof(length)), json, strlen(json));
		output->bytes += (int64_t)output->header_bytes;
	}
	free(json);
	return output->header || complain("out of memory, or an output's name is not UTF-8");
}

static int64_t offset_of(const struct output *output, size_t index, int64_t row)
{
	return (int64_t)output->header_bytes + output->tensors[index].offset +
	       row * output->tensors[index].row_bytes;
}

static bool holds(int fd, off_t offset, const char *data, size_t bytes)
{
	char page[PAGE];

	for (size_t done = 0, size; done < bytes; done += size) {
		size = MIN(bytes - done, sizeof(page));
		if (!data || pread(fd, page, size, offset + (off_t)done) != (ssize_t)size ||
		    memcmp(page, data + done, size) != 0)
			return false;
	}
	return true;
}

/* The header names the model's file, but only the values show a change in its external weights. */
static bool holds_first_batch(int fd, const struct output *output, const struct job *job)
{
	for (size_t i = 0; i < job->info.output_count; i++)
		if (!holds(fd, offset_of(output, i, 0), lt_data(job->outputs[i]),
			   lt_nbytes(job->outputs[i])))
			return false;
	return true;
}

static bool is_finished_already(const struct output *output, const struct job *job)
{
	int fd = open(output->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	bool is_ours = fd >= 0 && lseek(fd, 0, SEEK_END) == output->bytes &&
		       holds(fd, 0, output->header, output->header_bytes) &&
		       holds_first_batch(fd, output, job);

	if (fd >= 0)
		close(fd);
	return is_ours;
}

/* Another run may have finished, and renamed the file, between our open() and our lock. */
static bool lock_partial(struct output *output)
{
	const char *path = output->partial.s;
	struct stat opened, named;

	output->fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
	if (output->fd < 0)
		return complain_of("open", path);
	if ((flock(output->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) ||
	    fstat(output->fd, &opened) || stat(path, &named) || opened.st_ino != named.st_ino)
		return complain("another run is writing %s", path);
	return opened.st_nlink == 1 || complain("%s has another name too, and is left alone", path);
}

/* Returns how many batches the partial file has, or -1 if it is not this job's. */
static int64_t count_done(const struct output *output, const struct job *job, int64_t batches)
{
	off_t size = lseek(output->fd, 0, SEEK_END);
	int64_t done = 0;

	if (!size)
		return 0;
	if (!holds(output->fd, 0, output->header, output->header_bytes))
		return -1;
	if (pread(output->fd, &done, sizeof(done), count_offset(output)) != sizeof(done))
		return 0;
	return done >= 0 && done <= batches &&
			       (!done || holds_first_batch(output->fd, output, job)) ?
		       done :
		       -1;
}

/* The room is taken at once, so that a full disk is reported before hours have been spent. */
static bool start_afresh(const struct output *output)
{
	off_t size = count_offset(output) + (off_t)sizeof(int64_t);

	errno = ENOSPC; /* the reason for a short write */
	if (ftruncate(output->fd, 0) ||
	    pwrite(output->fd, output->header, output->header_bytes, 0) !=
		    (ssize_t)output->header_bytes ||
	    fdatasync(output->fd) ||
	    (fallocate(output->fd, 0, 0, size) &&
	     (errno != EOPNOTSUPP || ftruncate(output->fd, size)))) {
		complain_of("write", output->partial.s);
		/* The file holds no work, but may have taken all the room that the disk had. */
		unlink(output->partial.s);
		return false;
	}
	return true;
}

static bool open_partial(struct output *output, const struct job *job, int64_t batches)
{
	if (!lock_partial(output))
		return false;
	output->done = count_done(output, job, batches);
	if (output->done < 0 && !output->replaces)
		return complain("%s is from another model, other inputs or other options (start "
				"again with --force)",
				output->partial.s);
	if (output->done <= 0 && !start_afresh(output))
		return false;
	output->done = MAX(output->done, 0);
	output->file = lt_file_open(output->partial.s, LT_FILE(.writable = true));
	output->stream =
		output->file ? lt_stream_new("cpu", LT_STREAM(.capacity = QUEUED_WRITES)) : NULL;
	return output->stream || complain_of_library();
}

bool open_output(struct output *output, const struct job *job, const lt_reader_info *input,
		 const char *identity)
{
	struct stat facts;

	output->partial = format_text(PARTIAL_PATH, output->path);
	output->tensors = calloc(job->info.output_count + 1, sizeof(*output->tensors));
	if (!output->tensors)
		return complain("out of memory");
	if (!make_header(output, job, input->rows, identity))
		return false;
	if (lstat(output->path, &facts) || (output->replaces && S_ISREG(facts.st_mode)))
		return open_partial(output, job, input->batches);
	output->is_finished = is_finished_already(output, job);
	if (!output->is_finished && !S_ISREG(facts.st_mode))
		return complain("%s is a folder, link, pipe or device, and is left alone",
				output->path);
	return output->is_finished ||
	       complain("%s exists, and is not this job's output (replace it with --force)",
			output->path);
}

bool write_output(struct output *output, const struct job *job, int64_t first_row)
{
	lt_stream *before = lt_current_stream();
	bool is_queued = !lt_use_stream(output->stream) || complain_of_library();

	for (size_t i = 0; is_queued && i < job->info.output_count; i++) {
		lt_shape shape = lt_shape_of(job->outputs[i]);

		shape.dims[0] = output->tensors[i].shape.dims[0];
		if (!lt_shape_equal(shape, output->tensors[i].shape))
			is_queued = complain(
				"the rows of \"%s\" change their shape from batch to batch",
				lt_model_output(job->model, i)->name);
		else if (lt_file_write(output->file, offset_of(output, i, first_row),
				       job->outputs[i]))
			is_queued = complain_of_library();
	}
	lt_use_stream(before);
	output->done += is_queued;
	return is_queued;
}

bool commit_output(const struct output *output)
{
	if (lt_file_sync(output->file))
		return complain_of_library();
	return pwrite(output->fd, &output->done, sizeof(output->done), count_offset(output)) ==
		       sizeof(output->done) ||
	       complain_of("write", output->partial.s);
}

static int rename_output(const struct output *output)
{
	if (!output->replaces) {
		if (!renameat2(AT_FDCWD, output->partial.s, AT_FDCWD, output->path,
			       RENAME_NOREPLACE))
			return 0;
		/* Some file systems lack that flag, but none lets link() replace a file. */
		if (errno != EINVAL)
			return -1;
		return link(output->partial.s, output->path) ?: unlink(output->partial.s);
	}
	return rename(output->partial.s, output->path);
}

bool finish_output(const struct output *output)
{
	if (!commit_output(output))
		return false;
	if (ftruncate(output->fd, output->bytes) || fsync(output->fd))
		return complain_of("write", output->partial.s);
	if (!rename_output(output))
		return true;
	complain_of("rename the output to", output->path);
	/* The count goes back, so that the work is not lost. */
	commit_output(output);
	return false;
}

void close_output(struct output *output)
{
	lt_stream_free(output->stream);
	lt_file_close(output->file);
	if (output->fd >= 0)
		close(output->fd);
	free(output->tensors);
	free(output->header);
}
