/* SPDX-License-Identifier: MIT */
/* The engine that uses io_uring. */
#include <errno.h>
#include <liburing.h>

#include "disk/engine/engine.h"

struct uring_engine {
	struct engine engine;
	struct io_uring ring;
	bool has_registered;
};

/*
 * Registered buffers spare the kernel pinning the pages at each transfer. They count against the
 * memlock limit, so they are done without if the kernel refuses.
 */
static lt_status attach(struct engine *engine, lt_buffer *const *buffers, int count)
{
	struct uring_engine *uring = (struct uring_engine *)engine;
	struct iovec ranges[MAX_ATTACHED];

	for (int i = 0; i < count; i++)
		ranges[i] =
			(struct iovec){ lt_buffer_data(buffers[i]), lt_buffer_size(buffers[i]) };
	uring->has_registered = !io_uring_register_buffers(&uring->ring, ranges, count);
	return LT_OK;
}

/* The ring has an entry for each request that may be in flight, so one is always free. */
static void submit(struct engine *engine, struct request *request)
{
	struct uring_engine *uring = (struct uring_engine *)engine;
	struct io_uring_sqe *entry = io_uring_get_sqe(&uring->ring);
	bool is_fixed = uring->has_registered && request->buffer != NOT_ATTACHED;
	int reads = is_fixed ? IORING_OP_READ_FIXED : IORING_OP_READ;
	int writes = is_fixed ? IORING_OP_WRITE_FIXED : IORING_OP_WRITE;

	io_uring_prep_rw(request->is_write ? writes : reads, entry, request->handle,
			 request->data + request->done, request->bytes - request->done,
			 request->offset + request->done);
	entry->buf_index = is_fixed ? request->buffer : 0;
	io_uring_sqe_set_data(entry, request);
}

static bool is_lasting_error(int result)
{
	return result < 0 && result != -ETIME && result != -EINTR && result != -EAGAIN &&
	       result != -EBUSY && result != -ENOMEM;
}

static lt_status reap(struct engine *engine, bool waits, struct request **request)
{
	struct io_uring *ring = &((struct uring_engine *)engine)->ring;
	struct __kernel_timespec limit = { .tv_nsec = WAIT_MS * 1000000LL };
	int result = io_uring_sq_ready(ring) ? io_uring_submit(ring) : 0;
	struct io_uring_cqe *completion = NULL;

	*request = NULL;
	if (!is_lasting_error(result))
		result = waits ? io_uring_wait_cqe_timeout(ring, &completion, &limit) :
				 io_uring_peek_cqe(ring, &completion);
	if (is_lasting_error(result))
		return disk_fail_errno(-result, "io_uring", "io_uring_enter");
	if (!result && completion) {
		*request = io_uring_cqe_get_data(completion);
		request_note_result(*request, completion->res);
		io_uring_cqe_seen(ring, completion);
	}
	return LT_OK;
}

static void free_engine(struct engine *engine)
{
	struct uring_engine *uring = (struct uring_engine *)engine;

	/* The kernel frees a ring in the background, and would hold the memlock allowance till
	 * then. */
	if (uring->has_registered && !engine_is_inherited(engine))
		io_uring_unregister_buffers(&uring->ring);
	io_uring_queue_exit(&uring->ring);
	free(uring);
}

static const struct engine_kind kind = { "io_uring", attach, submit, reap, free_engine };

/* A wait with a time-out needs Linux 5.11, and a filter may forbid only the call that submits. */
static bool is_usable(struct io_uring *ring)
{
	struct io_uring_cqe *completion;

	io_uring_prep_nop(io_uring_get_sqe(ring));
	if (!(ring->features & IORING_FEAT_EXT_ARG) || io_uring_submit(ring) != 1 ||
	    io_uring_wait_cqe(ring, &completion))
		return false;
	io_uring_cqe_seen(ring, completion);
	return true;
}

struct engine *uring_engine_new(void)
{
	struct uring_engine *uring = calloc(1, sizeof(*uring));

	if (!uring || io_uring_queue_init(MAX_DEPTH, &uring->ring, 0)) {
		free(uring);
		return NULL;
	}
	uring->engine = (struct engine){ &kind, MAX_DEPTH, MAX_REQUEST_BYTES,
					 .fork_depth = disk_fork_depth() };
	if (is_usable(&uring->ring))
		return &uring->engine;
	free_engine(&uring->engine);
	return NULL;
}
