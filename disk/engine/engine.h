/* SPDX-License-Identifier: MIT */
/* An engine keeps many reads and writes in flight. One thread at a time may use it. */
#ifndef LT_DISK_ENGINE_H
#define LT_DISK_ENGINE_H

#include <sys/queue.h>

#include "disk/base.h"

#define MAX_DEPTH 512
#define MAX_REQUEST_BYTES MiB
#define MAX_ATTACHED 64
#define NOT_ATTACHED (-1)

/* A wait returns after this long, so that the caller can check for an interrupt. */
#define WAIT_MS 50

/* These stand in for errno values. */
enum {
	END_OF_FILE = -1,
	FILE_SHRANK = -2,
	FILE_CHANGED = -3,
	DEVICE_SILENT = -4,
	DEVICE_LOST = -5
};

struct request {
	int handle; /* a file descriptor, or what nvme_open_namespace() gave */
	bool is_write;
	int buffer; /* which of the attached buffers holds `data`, or NOT_ATTACHED */
	char *data;
	int64_t offset, bytes;
	int64_t needed; /* the rest of `bytes` only aligns the end, and may lie past the file's */

	/* These are valid once the request has been reaped. */
	int64_t done;
	int error;	      /* 0, an errno value, or one of its stand-ins */
	unsigned nvme_status; /* what a controller reported with EIO */

	/* The remaining fields are the engine's. */
	bool is_cached;
	STAILQ_ENTRY(request) link;
};

STAILQ_HEAD(requests, request);

/* Removes and returns the list's first request, or returns NULL. */
static inline struct request *requests_pop(struct requests *list)
{
	struct request *request = STAILQ_FIRST(list);

	if (request)
		STAILQ_REMOVE_HEAD(list, link);
	return request;
}

struct engine {
	const struct engine_kind *kind;
	int depth;	   /* the most requests that may be in flight */
	int64_t max_bytes; /* of one request; a multiple of ALIGNMENT */
	int in_flight;
	unsigned fork_depth;
};

struct engine_kind {
	const char *name;
	/* Prepares buffers for many transfers. It may be NULL. */
	lt_status (*attach)(struct engine *engine, lt_buffer *const *buffers, int count);
	/*
	 * Queues a transfer of the bytes after `done`. It starts by the next reap() at the latest.
	 */
	void (*submit)(struct engine *engine, struct request *request);
	/*
	 * Stores a request that has ended, with `done` or `error` updated, or else NULL. It fails
	 * only if the engine itself no longer works.
	 */
	lt_status (*reap)(struct engine *engine, bool waits, struct request **request);
	/* In a forked child, this must not disturb the parent's transfers. */
	void (*free)(struct engine *engine);
};

/* Returns an engine for files: io_uring if the process may use it, and otherwise threads. */
struct engine *engine_for_files(const char *op);

/* These make one kind of engine. uring_engine_new() records no error when it returns NULL. */
struct engine *uring_engine_new(void);
struct engine *thread_engine_new(const char *op);

lt_status engine_attach(struct engine *engine, lt_buffer *const *buffers, int count);
void engine_submit(struct engine *engine, struct request *request);

/* Works like the kind's reap(), but submits a transfer that has stopped short again. */
lt_status engine_reap(struct engine *engine, bool waits, struct request **request);

/*
 * Both of these wait for the requests in flight, and ignore NULL. They return false if some could
 * not be waited for. The engine and those requests' memory must then never be freed.
 */
bool engine_drain(struct engine *engine);
bool engine_free(struct engine *engine);

static inline bool engine_is_inherited(const struct engine *engine)
{
	return engine->fork_depth != disk_fork_depth();
}

/* Notes the result of a read() or a write(): a count of bytes, or a negated errno value. */
void request_note_result(struct request *request, int64_t result);

/* Makes one blocking system call for the request, and notes its result. */
void request_perform(struct request *request);

/* Performs the whole of a request, on a descriptor that has no O_DIRECT. */
void request_perform_whole(struct request *request);

/* Records the error of a failed request, with the file and the offset. */
lt_status request_fail(const char *op, const char *path, const struct request *request);

#endif
