/* SPDX-License-Identifier: MIT */
/* What all the engines share: counting requests, and continuing those that stop short. */
#include "disk/engine/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct engine *engine_for_files(const char *op)
{
	return uring_engine_new() ?: thread_engine_new(op);
}

lt_status engine_attach(struct engine *engine, lt_buffer *const *buffers, int count)
{
	return engine->kind->attach ? engine->kind->attach(engine, buffers, count) : LT_OK;
}

void engine_submit(struct engine *engine, struct request *request)
{
	engine->in_flight++;
	engine->kind->submit(engine, request);
}

/*
 * A file system may accept O_DIRECT, and then refuse our alignment, or the rest of a short
 * transfer. From then on the descriptor uses the page cache.
 */
static bool falls_back_to_cache(struct request *request)
{
	int flags = request->is_cached ? -1 : fcntl(request->handle, F_GETFL);

	request->is_cached = true;
	return flags >= 0 && !fcntl(request->handle, F_SETFL, flags & ~O_DIRECT);
}

static bool continues(struct request *request)
{
	/* io_uring cancels the requests of a thread that exits, though another may want them. */
	if (request->error == EINTR || request->error == EAGAIN || request->error == ECANCELED ||
	    (request->error == EINVAL && falls_back_to_cache(request)))
		request->error = 0;
	return !request->error && request->done < request->needed;
}

lt_status engine_reap(struct engine *engine, bool waits, struct request **request)
{
	TRY(engine->kind->reap(engine, waits, request));
	if (*request && continues(*request)) {
		engine->kind->submit(engine, *request);
		*request = NULL;
	}
	engine->in_flight -= !!*request;
	return LT_OK;
}

bool engine_drain(struct engine *engine)
{
	struct request *request;

	while (engine && engine->in_flight && !engine_is_inherited(engine))
		if (engine_reap(engine, true, &request))
			return false;
	return true;
}

bool engine_free(struct engine *engine)
{
	if (!engine_drain(engine))
		return false;
	if (engine)
		engine->kind->free(engine);
	return true;
}

void request_note_result(struct request *request, int64_t result)
{
	if (result > 0)
		request->done += result;
	else if (result)
		request->error = (int)-result;
	else
		request->error = request->is_write ? EIO : END_OF_FILE;
}

void request_perform(struct request *request)
{
	char *data = request->data + request->done;
	size_t bytes = request->bytes - request->done;
	off_t offset = request->offset + request->done;
	ssize_t result = request->is_write ? pwrite(request->handle, data, bytes, offset) :
					     pread(request->handle, data, bytes, offset);

	request_note_result(request, result < 0 ? -errno : result);
}

void request_perform_whole(struct request *request)
{
	request->is_cached = true;
	while (continues(request))
		request_perform(request);
}

lt_status request_fail(const char *op, const char *path, const struct request *request)
{
	static const struct {
		lt_status status;
		const char *text;
	} causes[] = {
		[-END_OF_FILE] = { LT_ERR_FORMAT, "the file ends there, or before" },
		[-FILE_SHRANK] = { LT_ERR_STATE, "the file has shrunk since it was opened" },
		[-FILE_CHANGED] = { LT_ERR_STATE, "the file has changed since it was opened" },
		[-DEVICE_SILENT] = { LT_ERR_TIMEOUT,
				     "the disk does not answer, even after resets" },
		[-DEVICE_LOST] = { LT_ERR_DEVICE, "the controller has stopped (free its readers, "
						  "and make new ones)" },
	};
	int64_t offset = request->offset + request->done;

	if (request->error < 0)
		return lt_error_set_in(causes[-request->error].status, op,
				       "read \"%s\" at offset %" PRId64 ": %s", path, offset,
				       causes[-request->error].text);
	if (request->nvme_status)
		return fail(LT_ERR_DEVICE, op,
			    "read \"%s\" at offset %" PRId64 ": the disk reports status %#x", path,
			    offset, request->nvme_status);
	return disk_fail_errno(request->error, op, "%s \"%s\" at offset %" PRId64,
			       request->is_write ? "write" : "read", path, offset);
}
