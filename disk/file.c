/* SPDX-License-Identifier: MIT */
/* Reading and writing a range of a file, as ops of a stream. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "disk/descriptor.h"
#include "disk/engine/engine.h"

/* A transfer has this many requests in flight, each with its own part of the staging buffer. */
#define LANES 8
#define LANE_BYTES (512 * KiB)

struct lt_file {
	/*
	 * This tensor stands for the file's contents. The ops list it as an operand, so that
	 * streams order them, and hold the file until they have run. Its deleter destroys the file.
	 */
	lt_tensor *token;
	char token_byte;
	char *path;
	int fd, direct_fd; /* the second has O_DIRECT, or is -1 */
	bool is_writable;
	unsigned fork_depth;
	_Atomic int sync_error; /* the kernel reports lost writes only once, so this remembers */

	/* The lock guards the fields below it, which are made when they are first needed. */
	pthread_mutex_t lock;
	struct engine *engine;
	lt_buffer *staging;
	struct request lanes[LANES];
};

struct transfer {
	lt_file *file;
	bool is_write;
	int64_t offset, bytes;
	char *data;
};

static const char *op_of(const struct transfer *transfer)
{
	return transfer->is_write ? "file_write" : "file_read";
}

static struct request request_for(const struct transfer *transfer, int fd, int64_t start,
				  int64_t end)
{
	return (struct request){ fd,
				 transfer->is_write,
				 NOT_ATTACHED,
				 .data = transfer->data + (start - transfer->offset),
				 .offset = start,
				 .bytes = end - start,
				 .needed = end - start };
}

static lt_status move_through_cache(const struct transfer *transfer, int64_t start, int64_t end)
{
	struct request request = request_for(transfer, transfer->file->fd, start, end);

	request_perform_whole(&request);
	return request.error ? request_fail(op_of(transfer), transfer->file->path, &request) :
			       LT_OK;
}

static lt_status prepare(const char *op, lt_file *file, bool needs_staging)
{
	if (!file->engine)
		file->engine = engine_for_files(op);
	if (!file->engine)
		return failed();
	if (!needs_staging || file->staging)
		return LT_OK;
	file->staging = lt_buffer_new_best_effort(LANES * LANE_BYTES, NULL);
	return file->staging ? engine_attach(file->engine, &file->staging, 1) : failed();
}

static void start_lane(const struct transfer *transfer, struct request *lane, bool is_staged,
		       int64_t start, int64_t end)
{
	lt_file *file = transfer->file;

	*lane = request_for(transfer, file->direct_fd, start, end);
	if (is_staged) {
		char *stage =
			(char *)lt_buffer_data(file->staging) + (lane - file->lanes) * LANE_BYTES;

		if (transfer->is_write)
			memcpy(stage, lane->data, lane->bytes);
		lane->data = stage;
		lane->buffer = 0;
	}
	engine_submit(file->engine, lane);
}

/*
 * Moves whole pages with O_DIRECT: in place if the tensor's memory is aligned as the file is, and
 * otherwise through the staging buffer. It returns only when nothing is in flight.
 */
static lt_status move_directly(const struct transfer *transfer, int64_t start, int64_t end)
{
	bool is_staged = ((uintptr_t)transfer->data - transfer->offset) % ALIGNMENT;
	struct request *lane, failure = { .offset = INT64_MAX };
	lt_file *file = transfer->file;

	if (prepare(op_of(transfer), file, is_staged))
		return disk_explain(op_of(transfer), "\"%s\"", file->path);
	for (int i = 0; i < LANES && start < end; i++, start += LANE_BYTES)
		start_lane(transfer, &file->lanes[i], is_staged, start,
			   MIN(start + LANE_BYTES, end));
	while (file->engine->in_flight) {
		if (engine_reap(file->engine, true, &lane))
			return disk_explain(op_of(transfer), "\"%s\"", file->path);
		if (lane && lane->error && lane->offset < failure.offset)
			failure = *lane;
		if (!lane || failure.error)
			continue;
		if (is_staged && !transfer->is_write)
			memcpy(transfer->data + (lane->offset - transfer->offset), lane->data,
			       lane->bytes);
		if (start < end)
			start_lane(transfer, lane, is_staged, start, MIN(start + LANE_BYTES, end));
		start += LANE_BYTES;
	}
	return failure.error ? request_fail(op_of(transfer), file->path, &failure) : LT_OK;
}

/* The partial pages at the two ends go through the page cache, which keeps their other bytes. */
static lt_status run_transfer(const lt_host_data *data, void *context)
{
	struct transfer transfer = *(struct transfer *)context;
	int64_t start = transfer.offset, end = start + transfer.bytes;
	lt_file *file = transfer.file;
	lt_status status;

	transfer.data = transfer.is_write ? (char *)data->inputs[1] : data->outputs[0];
	if (file->direct_fd < 0 || align_up(start) >= align_down(end))
		return move_through_cache(&transfer, start, end);
	TRY(move_through_cache(&transfer, start, align_up(start)));
	pthread_mutex_lock(&file->lock);
	if (file->engine && file->engine->in_flight)
		status = fail(LT_ERR_STATE, op_of(&transfer),
			      "\"%s\": an earlier transfer was lost (open the file again)",
			      file->path);
	else
		status = move_directly(&transfer, align_up(start), align_down(end));
	pthread_mutex_unlock(&file->lock);
	return status ?: move_through_cache(&transfer, align_down(end), end);
}

static lt_status check_file(const char *op, const lt_file *file)
{
	CHECK_POINTER(op, file);
	if (file->fork_depth != disk_fork_depth())
		return fail(LT_ERR_STATE, op, "\"%s\" was opened before a fork (open it again)",
			    file->path);
	return LT_OK;
}

static lt_status check_transfer(const char *op, const lt_file *file, int64_t offset,
				const lt_tensor *x)
{
	TRY(check_file(op, file));
	CHECK_POINTER(op, x);
	if (x == LT_NONE || lt_is_quantized(x))
		return fail(LT_ERR_ARGUMENT, op, "`x` is %s, and must be a plain tensor",
			    x == LT_NONE ? "LT_NONE" : "quantized or packed");
	return disk_check_range(op, "offset", offset, 0, MAX_BYTES);
}

static bool lies_as_in_file(const lt_tensor *x)
{
	return lt_is_contiguous(x) && is_host(lt_device_of(x));
}

static lt_status submit(lt_file *file, bool is_write, int64_t offset, lt_tensor *x)
{
	struct transfer transfer = { file, is_write, offset, x ? lt_nbytes(x) : 0 };

	if (!x)
		return failed();
	return lt_call_host(run_transfer, &transfer, (lt_tensor *[]){ file->token, x },
			    1 + is_write, is_write ? &file->token : &x, 1,
			    LT_HOST(.name = op_of(&transfer), .context_size = sizeof(transfer)));
}

/* Closes the op's scope, and gives the op's name to an error of one of the calls within it. */
static lt_status finish(const char *op, lt_scope scope, lt_status status)
{
	lt_scope_close(scope);
	return status && strcmp(lt_last_error()->function, op) != 0 ? disk_rename_error(op) :
								      status;
}

lt_status lt_file_read(lt_file *file, int64_t offset, lt_tensor *x)
{
	const char *op = "file_read";
	lt_tensor *host;
	lt_scope scope;

	TRY(check_transfer(op, file, offset, x));
	scope = lt_scope_open();
	if (lies_as_in_file(x))
		return finish(op, scope, submit(file, false, offset, x));
	host = lt_empty(lt_shape_of(x), lt_dtype_of(x), LT_PLACE(.device = "cpu"));
	return finish(op, scope, submit(file, false, offset, host) ?: lt_copy_(x, host));
}

lt_status lt_file_write(lt_file *file, int64_t offset, const lt_tensor *x)
{
	const char *op = "file_write";
	lt_tensor *host;
	lt_scope scope;

	TRY(check_transfer(op, file, offset, x));
	if (!file->is_writable)
		return fail(LT_ERR_STATE, op, "\"%s\" was not opened as `writable`", file->path);
	scope = lt_scope_open();
	host = lt_detach(x);
	if (host && !lies_as_in_file(host))
		host = lt_contiguous(lt_to_device(host, "cpu"));
	return finish(op, scope, submit(file, true, offset, host));
}

lt_status lt_file_sync(lt_file *file)
{
	const char *op = "file_sync";

	TRY(check_file(op, file));
	if (lt_synchronize(file->token))
		return disk_rename_error(op);
	if (fdatasync(file->fd))
		file->sync_error = errno;
	return file->sync_error ? disk_fail_errno(file->sync_error, op, "\"%s\"", file->path) :
				  LT_OK;
}

static void destroy(void *context)
{
	lt_file *file = context;

	if (!engine_free(file->engine))
		return;
	lt_buffer_release(file->staging);
	if (file->fd >= 0)
		close(file->fd);
	if (file->direct_fd >= 0)
		close(file->direct_fd);
	free(file->path);
	free(file);
}

static lt_status open_descriptors(const char *op, lt_file *file, const lt_file_options *options)
{
	int flags = options->writable ? O_RDWR : O_RDONLY;
	struct stat first, second;

	file->fd =
		descriptor_open(op, file->path, flags | (options->writable ? O_CREAT : 0), &first);
	if (file->fd < 0)
		return failed();
	if (options->cached)
		return LT_OK;
	file->direct_fd = descriptor_open(op, file->path, flags, &second);
	if (file->direct_fd < 0)
		return failed();
	if (is_same_file(&first, &second) && descriptor_bypass_cache(file->direct_fd)) {
		/* Only partial pages will go through the page cache, so it must not read ahead. */
		posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
	} else {
		close(file->direct_fd);
		file->direct_fd = -1;
	}
	return LT_OK;
}

static lt_status open_file(const char *op, lt_file *file, const char *path,
			   const lt_file_options *options)
{
	file->path = strdup(path);
	if (!file->path)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	TRY(open_descriptors(op, file, options));
	file->token = lt_keep(lt_wrap(&file->token_byte, 1, LT_SHAPE(1), LT_U8,
				      LT_WRAP(.deleter = destroy, .context = file)));
	return file->token ? LT_OK : disk_rename_error(op);
}

lt_file *lt_file_open(const char *path, const lt_file_options *options)
{
	const char *op = "file_open";
	lt_file_options known = { 0 };
	lt_file *file;

	if (check_pointer(op, "path", path) ||
	    disk_read_options(op, &known, sizeof(known), options))
		return NULL;
	file = disk_allocate(op, 1, sizeof(*file));
	if (!file)
		return NULL;
	*file = (lt_file){ .fd = -1,
			   .direct_fd = -1,
			   .is_writable = known.writable,
			   .fork_depth = disk_fork_depth(),
			   .lock = PTHREAD_MUTEX_INITIALIZER };
	if (!open_file(op, file, path, &known))
		return file;
	destroy(file);
	return NULL;
}

void lt_file_close(lt_file *file)
{
	if (file)
		lt_release(file->token);
}
