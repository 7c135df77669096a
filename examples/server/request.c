/* SPDX-License-Identifier: MIT */
/* Handling each kind of request, and checking what the client sent. */
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "../common.h"
#include "server.h"

static void describe(const struct server *server, struct connection *connection)
{
	const struct model *model = server->model;
	uint64_t requests = 0, batches = 0;
	double model_seconds = 0;

	for (int i = 0; i < server->instance_count; i++) {
		requests += server->instances[i].requests;
		batches += server->instances[i].finished;
		model_seconds += server->instances[i].model_seconds;
	}
	answer_text(connection, STATUS_OK,
		    "{\"model\": \"%s\", \"vocabulary\": %" PRId64 ", \"max_input_bytes\": %zu, "
		    "\"output_bytes\": %zu, \"buffer_bytes\": %zu, \"streams\": %d, "
		    "\"connections\": %d, \"max_connections\": %d, \"requests\": %" PRIu64 ", "
		    "\"batches\": %" PRIu64 ", \"model_seconds\": %.6f, \"cpu_seconds\": %.6f, "
		    "\"loop_cpu_seconds\": %.6f}",
		    model->name, model->vocabulary, max_input_bytes(model), output_bytes(model),
		    server->share_bytes, server->instance_count, server->connection_count,
		    server->max_connections, requests, batches, model_seconds,
		    seconds_on(CLOCK_PROCESS_CPUTIME_ID), seconds_on(CLOCK_THREAD_CPUTIME_ID));
}

void drop_buffer(struct server *server, struct connection *connection)
{
	lt_buffer_release(connection->buffer);
	server->spare_bytes += connection->extra_bytes;
	connection->buffer = NULL;
	connection->is_attached = false;
	connection->extra_bytes = 0;
}

/*
 * A client can punch holes even in a sealed file. If no huge page is left to fill a hole, the
 * server would get SIGBUS.
 */
static bool is_hugetlb(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) && system.f_type == HUGETLBFS_MAGIC;
}

/*
 * Checks the size first, so as not to pin too much, and again after the import, because the file
 * may have grown.
 */
static lt_buffer *import(struct connection *connection, size_t most)
{
	int fd = connection->passed_fd;
	lt_buffer *buffer = NULL;
	struct stat file;

	if (fstat(fd, &file) || (uint64_t)file.st_size <= most) {
		buffer = lt_buffer_import(fd, NULL);
		if (!buffer) {
			answer_text(connection, STATUS_BAD_BUFFER, "%s", lt_error_message());
			return NULL;
		}
	}
	if (!buffer || lt_buffer_size(buffer) > most)
		answer_text(connection, STATUS_BUSY,
			    "the server's memlock limit leaves only %zu bytes for the buffer",
			    most);
	else if (!strcmp(lt_buffer_pinning(buffer), "none"))
		answer_text(connection, STATUS_BAD_BUFFER, "the buffer's pages cannot be pinned");
	else
		return buffer;
	lt_buffer_release(buffer);
	return NULL;
}

static void attach(struct server *server, struct connection *connection)
{
	size_t page = getpagesize(), pinned;

	drop_buffer(server, connection);
	if (connection->passed_fd < 0) {
		answer_text(connection, STATUS_BAD_BUFFER, "no descriptor came with the frame");
		return;
	}
	if (is_hugetlb(connection->passed_fd)) {
		answer_text(connection, STATUS_BAD_BUFFER, "a hugetlb buffer cannot be attached");
		return;
	}
	connection->buffer =
		import(connection, (server->share_bytes + server->spare_bytes) / page * page);
	if (!connection->buffer)
		return;
	pinned = roundup(lt_buffer_size(connection->buffer), page);
	connection->is_attached = true;
	connection->extra_bytes = MAX(pinned, server->share_bytes) - server->share_bytes;
	server->spare_bytes -= connection->extra_bytes;
	answer(connection, STATUS_OK, 0);
}

static void enqueue(struct server *server, struct connection *connection, const void *input,
		    size_t bytes, void *output)
{
	if (!is_input_size(server->model, bytes)) {
		answer_text(connection, STATUS_BAD_INPUT, "%s takes no input of %zu bytes",
			    server->model->name, bytes);
		return;
	}
	connection->request =
		(struct request){ .input = input, .input_bytes = bytes, .output = output };
	connection->phase = RUNNING;
	TAILQ_INSERT_TAIL(&server->waiting, &connection->request, link);
}

static bool lies_in(const lt_buffer *buffer, uint64_t offset, size_t bytes)
{
	return offset <= lt_buffer_size(buffer) && bytes <= lt_buffer_size(buffer) - offset;
}

static void run_shared(struct server *server, struct connection *connection)
{
	const struct frame *frame = &connection->frame;
	const lt_buffer *buffer = connection->buffer;

	if (!connection->is_attached)
		answer_text(connection, STATUS_BAD_BUFFER, "no buffer is attached");
	else if (!lies_in(buffer, frame->input_offset, frame->input_bytes) ||
		 !lies_in(buffer, frame->output_offset, output_bytes(server->model)))
		answer_text(connection, STATUS_BAD_BUFFER,
			    "the input or the output lies outside the buffer's %zu bytes",
			    lt_buffer_size(buffer));
	else
		enqueue(server, connection, (char *)lt_buffer_data(buffer) + frame->input_offset,
			frame->input_bytes, (char *)lt_buffer_data(buffer) + frame->output_offset);
}

/*
 * Answers and then closes the connection, because with a body unread the server cannot tell where
 * the next frame starts.
 */
static void hang_up(struct connection *connection, enum status status, const char *reason)
{
	connection->is_last_answer = true;
	answer_text(connection, status, "%s", reason);
}

static void expect_body(struct server *server, struct connection *connection)
{
	if (!connection->buffer)
		connection->buffer = lt_buffer_new(max_input_bytes(server->model), NULL);
	if (connection->is_attached)
		hang_up(connection, STATUS_UNSUPPORTED, "with a buffer attached, send offsets");
	else if (!connection->buffer)
		hang_up(connection, STATUS_BUSY, lt_error_message());
	else
		connection_expect_body(connection);
}

void handle_frame(struct server *server, struct connection *connection)
{
	const char *reason;
	enum status status = frame_decode_request(
		connection->message, max_input_bytes(server->model), &connection->frame, &reason);

	if (status)
		hang_up(connection, status, reason);
	else if (connection->frame.kind == KIND_INFO)
		describe(server, connection);
	else if (connection->frame.kind == KIND_ATTACH)
		attach(server, connection);
	else if (connection->frame.kind == KIND_RUN)
		expect_body(server, connection);
	else
		run_shared(server, connection);
}

void handle_body(struct server *server, struct connection *connection)
{
	enqueue(server, connection, lt_buffer_data(connection->buffer),
		connection->frame.body_bytes, answer_body(connection));
}

void handle_result(struct server *server, struct connection *connection)
{
	const struct request *request = &connection->request;

	if (request->status)
		answer_text(connection, request->status, "%s", request->reason);
	else
		answer(connection, STATUS_OK,
		       connection->is_attached ? 0 : output_bytes(server->model));
}
