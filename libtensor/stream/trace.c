/* SPDX-License-Identifier: MIT */
/*
 * The trace is a JSON array of events, which are written as they happen. Each thread, and so each
 * stream, has its own track.
 */
#include "stream/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "stream/queue.h"

#define NS_PER_MICROSECOND 1e3

atomic_bool is_tracing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *file;
static const char *separator = "";
static int64_t opened_ns;
static pid_t process;
static bool has_lost_events;
static char file_name[PATH_MAX + 16];

/* The file is emptied only if no other process is writing it. */
static int open_alone(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666), error;

	if (fd < 0)
		return -errno;
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		error = EWOULDBLOCK;
	else if (ftruncate(fd, 0) && errno != EINVAL) /* a pipe has no length */
		error = errno;
	else
		return fd;
	close(fd);
	return -error;
}

lt_status trace_open(void)
{
	const char *path = secure_getenv("LT_TRACE");
	FILE *opened;
	int fd;

	if (process || !path || !*path)
		return LT_OK;
	snprintf(file_name, sizeof(file_name), "%s", path);
	fd = open_alone(path);
	if (fd == -EWOULDBLOCK) {
		snprintf(file_name, sizeof(file_name), "%s.%d", path, getpid());
		fd = open_alone(file_name);
	}
	if (fd < 0)
		return fail_errno(-fd, NULL, "LT_TRACE=%s", path);
	opened = fdopen(fd, "w");
	if (!opened) {
		close(fd);
		return fail(LT_ERR_MEMORY, NULL, "LT_TRACE=%s: out of memory", path);
	}
	if (fputs("[\n", opened) < 0 || fflush(opened)) {
		lt_status status = fail_errno(errno, NULL, "LT_TRACE=%s: write", path);

		fclose(opened);
		return status;
	}
	pthread_mutex_lock(&lock);
	file = opened;
	opened_ns = clock_ns();
	process = getpid();
	is_tracing = true;
	pthread_mutex_unlock(&lock);
	return LT_OK;
}

/*
 * Ends the trace, under the lock. An error goes to stderr: the op that was being traced has
 * succeeded, and at exit no caller is left to tell.
 */
static void stop(int error)
{
	is_tracing = false;
	if (fclose(file) && !error)
		error = errno;
	file = NULL;
	if (error)
		fprintf(stderr, "libtensor: LT_TRACE: the trace in %s is incomplete: %s\n",
			file_name, strerror(error));
}

/* Writes and releases `event`, which is NULL if there was no memory to make it. */
static void write_event(json_t *event)
{
	char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(15));
	json_free_t free_text;

	pthread_mutex_lock(&lock);
	if (file && !text)
		has_lost_events = true;
	else if (file && fprintf(file, "%s%s", separator, text) < 0)
		stop(errno);
	else
		separator = ",\n";
	pthread_mutex_unlock(&lock);
	json_get_alloc_funcs(NULL, &free_text); /* the program may have given Jansson its own */
	if (text)
		free_text(text);
	json_decref(event);
}

static void name_track(pid_t thread)
{
	const lt_stream *stream = running_stream();

	write_event(json_pack("{ss ss si si s{so}}", "name", "thread_name", "ph", "M", "pid",
			      process, "tid", thread, "args", "name",
			      stream ? json_sprintf("stream %u on %s", queue_number(stream),
						    stream->device->name) :
				       json_string("default streams")));
}

void trace_span(const char *op, const struct view *result, const struct device *device,
		int64_t start_ns)
{
	static _Thread_local pid_t thread;
	int64_t end_ns = clock_ns();

	if (!thread) {
		thread = gettid();
		name_track(thread);
	}
	write_event(json_pack(
		"{ss ss ss si si sf sf s{ss ss ss}}", "name", op, "cat",
		device_memory_of(device) ? "submission" : "run", "ph", "X", "pid", process, "tid",
		thread, "ts", (double)(start_ns - opened_ns) / NS_PER_MICROSECOND, "dur",
		(double)(end_ns - start_ns) / NS_PER_MICROSECOND, "args", "device", device->name,
		"dtype", lt_dtype_name(result->dtype), "shape", SHAPE_TEXT(&result->shape)));
}

__attribute__((destructor)) static void finish(void)
{
	pthread_mutex_lock(&lock);
	if (file && fputs("\n]\n", file) < 0)
		stop(errno);
	else if (file)
		stop(has_lost_events ? ENOMEM : 0);
	pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

/* The buffered events belong to the parent, so the child discards them. */
static void after_fork_in_child(void)
{
	if (file) {
		__fpurge(file);
		stop(0);
	}
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
