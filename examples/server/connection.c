/* SPDX-License-Identifier: MIT */
/* Accepting clients, and moving their bytes without ever blocking on one of them. */
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../common.h"
#include "server.h"
#include "sockets.h"

#define DEFAULT_CONNECTIONS 256
#define MAX_PINNED_BYTES (1 << 30)

/*
 * A connection holds its socket, two descriptors for its buffer, and one that the client has
 * passed. OTHER_FDS is for the rest of the server.
 */
#define FDS_PER_CONNECTION 4
#define OTHER_FDS 128

static rlim_t raise_limit(int resource)
{
	struct rlimit limit;

	getrlimit(resource, &limit);
	setrlimit(resource, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* Returns the bytes that are pinned already, such as the batches that a GPU fetches. */
static size_t pinned_already(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	size_t bytes = 0;
	char line[256];

	if (!status)
		return 0;
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmLck:", 6) || !strncmp(line, "VmPin:", 6))
			bytes += strtoull(line + 6, NULL, 10) << 10;
	fclose(status);
	return bytes;
}

static void divide_limits(struct server *server, size_t wanted)
{
	size_t page = getpagesize(), memlock = raise_limit(RLIMIT_MEMLOCK);
	size_t share = roundup(max_input_bytes(server->model) + output_bytes(server->model), page);
	size_t fds = raise_limit(RLIMIT_NOFILE);
	size_t by_fds = fds > OTHER_FDS ? (fds - OTHER_FDS) / FDS_PER_CONNECTION : 0;
	size_t pinned = pinned_already();

	memlock =
		MIN(memlock > pinned ? memlock - pinned : 0, MAX(MAX_PINNED_BYTES, wanted * share));
	if (!wanted)
		wanted = MAX(1, MIN(MIN(DEFAULT_CONNECTIONS, by_fds), memlock / 8 * 7 / share));
	if (wanted * share > memlock)
		errx(EXIT_FAILURE,
		     "%zu connection(s) pin %zu KiB: the memlock limit leaves %zu KiB (raise it "
		     "with `ulimit -l` or LimitMEMLOCK=)",
		     wanted, wanted * share >> 10, memlock >> 10);
	if (wanted > by_fds)
		errx(EXIT_FAILURE,
		     "%zu connection(s) need %zu descriptors: over the limit of %zu (raise it with "
		     "`ulimit -n` or LimitNOFILE=)",
		     wanted, wanted * FDS_PER_CONNECTION + OTHER_FDS, fds);
	server->max_connections = (int)wanted;
	server->share_bytes = share;
	server->spare_bytes = memlock - wanted * share;
}

void connections_open(struct server *server, int wanted)
{
	divide_limits(server, wanted);
	server->connections = allocate(server->max_connections, sizeof(*server->connections));
	for (int i = 0; i < server->max_connections; i++)
		server->connections[i].message =
			allocate(1, FRAME_BYTES + MAX(MAX_TEXT, output_bytes(server->model)));
}

void connections_close(struct server *server)
{
	for (int i = 0; i < server->max_connections; i++) {
		if (server->connections[i].phase != UNUSED)
			connection_close(server, &server->connections[i]);
		free(server->connections[i].message);
	}
	free(server->connections);
}

static void enter(struct connection *connection, enum phase phase, size_t bytes)
{
	connection->phase = phase;
	connection->bytes = bytes;
	connection->moved = 0;
}

void connection_expect_body(struct connection *connection)
{
	enter(connection, READING_BODY, connection->frame.body_bytes);
}

static void drop_passed_fd(struct connection *connection)
{
	if (connection->passed_fd >= 0)
		close(connection->passed_fd);
	connection->passed_fd = -1;
}

void connection_close(struct server *server, struct connection *connection)
{
	close(connection->fd);
	drop_passed_fd(connection);
	drop_buffer(server, connection);
	*connection = (struct connection){ .message = connection->message };
	server->connection_count--;
}

/*
 * Asks for one event at a time. So a busy client cannot starve the others, and a client is not read
 * while its request runs.
 */
static void await_socket(struct server *server, struct connection *connection, int operation)
{
	struct epoll_event event = {
		EPOLLONESHOT | (connection->phase == WRITING ? EPOLLOUT : EPOLLIN),
		{ .u64 = SOURCE(FROM_CONNECTION, connection - server->connections) }
	};

	if (epoll_ctl(server->epoll, operation, connection->fd, &event))
		connection_close(server, connection);
}

static struct peer peer_of(int fd)
{
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} address = { .ipv6 = { AF_UNSPEC } };
	struct ucred process = { 0 };
	struct peer peer = { 0 };

	getpeername(fd, &address.any, &(socklen_t){ sizeof(address) });
	peer.family = address.any.sa_family;
	if (peer.family == AF_INET)
		peer.ipv4 = address.ipv4.sin_addr;
	else if (peer.family == AF_INET6)
		peer.ipv6 = address.ipv6.sin6_addr;
	else if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process,
			     &(socklen_t){ sizeof(process) }))
		peer.user = process.uid;
	return peer;
}

static bool is_from(const struct connection *connection, const struct peer *peer)
{
	return connection->phase != UNUSED && !memcmp(&connection->peer, peer, sizeof(*peer));
}

static bool peer_is_at_limit(const struct server *server, const struct peer *peer)
{
	int count = 0;

	for (int i = 0; i < server->max_connections; i++)
		count += is_from(&server->connections[i], peer);
	return count >= server->max_per_peer;
}

/*
 * Returns a free connection. If all are taken, it evicts the client that has been inactive longest,
 * if that is at least `patience`. A peer at its limit can only replace one of its own connections.
 */
static struct connection *find_slot(struct server *server, const struct peer *peer, double now)
{
	bool only_its_own = peer_is_at_limit(server, peer);
	struct connection *stalest = NULL;

	for (int i = 0; i < server->max_connections; i++) {
		struct connection *connection = &server->connections[i];

		if (only_its_own && !is_from(connection, peer))
			continue;
		if (connection->phase == UNUSED)
			return connection;
		if (connection->phase != RUNNING &&
		    (!stalest || connection->active_at < stalest->active_at))
			stalest = connection;
	}
	if (!stalest || now - stalest->active_at < server->patience)
		return NULL;
	connection_close(server, stalest);
	return stalest;
}

static void reject_as_busy(int fd)
{
	uint8_t message[FRAME_BYTES + MAX_TEXT];
	struct connection refused = { .message = message };

	answer_text(&refused, STATUS_BUSY, "the server has no connection free for this client");
	send(fd, message, refused.bytes, MSG_NOSIGNAL);
	close(fd);
}

void connection_accept(struct server *server, int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	double now = seconds_on(CLOCK_MONOTONIC);
	struct connection *connection;
	struct peer peer;

	if (fd < 0)
		return;
	peer = peer_of(fd);
	connection = find_slot(server, &peer, now);
	if (!connection) {
		reject_as_busy(fd);
		return;
	}
	set_no_delay(fd);
	connection->fd = fd;
	connection->peer = peer;
	connection->passed_fd = -1;
	connection->active_at = now;
	server->connection_count++;
	enter(connection, READING_FRAME, FRAME_BYTES);
	await_socket(server, connection, EPOLL_CTL_ADD);
}

void *answer_body(const struct connection *connection)
{
	return connection->message + FRAME_BYTES;
}

void answer(struct connection *connection, enum status status, size_t body_bytes)
{
	const struct frame *asked = &connection->frame;

	frame_encode(&(struct frame){ asked->kind, asked->id, status, body_bytes },
		     connection->message);
	enter(connection, WRITING, FRAME_BYTES + body_bytes);
}

void answer_text(struct connection *connection, enum status status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(answer_body(connection), MAX_TEXT, format, arguments);
	va_end(arguments);
	answer(connection, status, strlen(answer_body(connection)));
}

/* The control buffer has room for one descriptor, so the kernel closes any others. */
static ssize_t receive_frame(struct connection *connection)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec rest = { connection->message + connection->moved,
			      connection->bytes - connection->moved };
	struct msghdr message = { .msg_iov = &rest,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t count = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);
	struct cmsghdr *passed = count < 0 ? NULL : CMSG_FIRSTHDR(&message);

	if (passed && passed->cmsg_level == SOL_SOCKET && passed->cmsg_type == SCM_RIGHTS) {
		drop_passed_fd(connection);
		memcpy(&connection->passed_fd, CMSG_DATA(passed), sizeof(int));
	}
	return count;
}

static ssize_t move_bytes(struct connection *connection)
{
	size_t moved = connection->moved, rest = connection->bytes - moved;

	if (connection->phase == READING_FRAME)
		return receive_frame(connection);
	if (connection->phase == READING_BODY)
		return recv(connection->fd, (char *)lt_buffer_data(connection->buffer) + moved,
			    rest, 0);
	return send(connection->fd, connection->message + moved, rest, MSG_NOSIGNAL);
}

/* Returns whether the next phase can start at once. */
static bool end_phase(struct server *server, struct connection *connection)
{
	if (connection->phase == READING_FRAME) {
		handle_frame(server, connection);
		drop_passed_fd(connection);
	} else if (connection->phase == READING_BODY) {
		handle_body(server, connection);
	} else if (connection->is_last_answer || server->is_stopping) {
		connection_close(server, connection);
	} else {
		connection->active_at = seconds_on(CLOCK_MONOTONIC);
		enter(connection, READING_FRAME, FRAME_BYTES);
		await_socket(server, connection, EPOLL_CTL_MOD);
		return false;
	}
	return true;
}

void connection_advance(struct server *server, struct connection *connection)
{
	while (connection->phase != UNUSED && connection->phase != RUNNING) {
		ssize_t count;

		if (connection->moved == connection->bytes) {
			if (!end_phase(server, connection))
				return;
			continue;
		}
		count = move_bytes(connection);
		if (!count || (count < 0 && errno != EAGAIN)) {
			connection_close(server, connection);
			return;
		}
		connection->moved += MAX(count, 0);
		/* If a message arrives in pieces, read one piece for each event. */
		if (connection->moved < connection->bytes) {
			await_socket(server, connection, EPOLL_CTL_MOD);
			return;
		}
	}
}
