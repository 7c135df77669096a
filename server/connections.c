/* SPDX-License-Identifier: MIT */
/*
 * The connections, their peers and their deadlines. libmicrohttpd's own time-out starts again at
 * every byte, so a client that trickles would never meet it.
 */
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include "server.h"

#define LEAST_BYTES_A_SECOND (64 * KIB)

static LIST_HEAD(, connection) connections;
static LIST_HEAD(, peer) peers;

static struct peer *find_peer(const struct sockaddr *from)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };
	struct peer *peer;

	if (from->sa_family == AF_INET6)
		address = ((const struct sockaddr_in6 *)from)->sin6_addr;
	else
		address.s6_addr32[3] = ((const struct sockaddr_in *)from)->sin_addr.s_addr;
	LIST_FOREACH(peer, &peers, link)
		if (IN6_ARE_ADDR_EQUAL(&peer->address, &address))
			return peer;
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->address = address;
	if (IN6_IS_ADDR_V4MAPPED(&address))
		inet_ntop(AF_INET, &address.s6_addr32[3], peer->name, sizeof(peer->name));
	else
		inet_ntop(AF_INET6, &address, peer->name, sizeof(peer->name));
	LIST_INSERT_HEAD(&peers, peer, link);
	return peer;
}

static void stop_counting(struct connection *connection)
{
	server.connection_count -= !connection->is_surplus;
	connection->is_surplus = true;
}

/* libmicrohttpd sees the shutdown, and closes the connection. */
static void hang_up(struct connection *connection)
{
	shutdown(connection->fd, SHUT_RDWR);
	connection->state = CLOSING;
	stop_counting(connection);
}

/* libmicrohttpd cannot answer in the middle of a request, so this does, except under TLS. */
static void interrupt(struct connection *connection, unsigned status, const char *message)
{
	struct text text = { 0 };

	log_line("%s: %u: %s", connection->peer->name, status, message);
	server.responses[status]++;
	text_printf(&text,
		    "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
		    "Content-Length: %zu\r\n\r\n{\"error\":\"%s\"}",
		    status, MHD_get_reason_phrase_for(status),
		    strlen(message) + strlen("{\"error\":\"\"}"), message);
	if (!server.key.length && !text.has_failed && connection->state != SENDING)
		send(connection->fd, text.data, text.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	text_free(&text);
	hang_up(connection);
}

static bool should_go_before(const struct connection *a, const struct connection *b)
{
	if (a->peer->connections != b->peer->connections)
		return a->peer->connections > b->peer->connections;
	return a->since < b->since;
}

/*
 * Closes a connection that has no request in the server, and returns whether there was one to
 * close. It must have been idle or slow for a second, or its peer must have more than the newcomer.
 */
static bool make_room(const struct peer *newcomer)
{
	struct connection *connection, *victim = NULL;
	int64_t time = now();

	LIST_FOREACH(connection, &connections, link) {
		bool is_greedy = connection->peer->connections > newcomer->connections + 1;
		bool is_slow = time > connection->deadline - (server.options.timeout - 1) * SECOND;

		if (!connection->is_surplus && connection->state <= RECEIVING &&
		    (is_greedy || is_slow) && (!victim || should_go_before(connection, victim)))
			victim = connection;
	}
	if (victim && victim->state == RECEIVING)
		interrupt(victim, UNAVAILABLE, "the connection had to give way to another client");
	else if (victim)
		hang_up(victim);
	return victim;
}

struct connection *connection_open(struct MHD_Connection *handle)
{
	int fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	struct connection *connection = calloc(1, sizeof(*connection));
	const struct sockaddr *from =
		MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
	struct peer *peer = connection ? find_peer(from) : NULL;

	if (!peer) {
		log_line("out of memory for a connection");
		shutdown(fd, SHUT_RDWR);
		free(connection);
		return NULL;
	}
	connection->handle = handle;
	connection->fd = fd;
	connection->peer = peer;
	connection->is_surplus =
		server.connection_count >= (size_t)server.options.connections && !make_room(peer);
	server.connection_count += !connection->is_surplus;
	peer->connections++;
	LIST_INSERT_HEAD(&connections, connection, link);
	connection_enter(connection, IDLE);
	return connection;
}

void connection_close(struct connection *connection)
{
	stop_counting(connection);
	if (!--connection->peer->connections) {
		LIST_REMOVE(connection->peer, link);
		free(connection->peer);
	}
	LIST_REMOVE(connection, link);
	free(connection);
}

void connection_allow(struct connection *connection, size_t bytes)
{
	int64_t seconds = connection->is_surplus ? 1 : server.options.timeout;

	connection->deadline =
		connection->since + (seconds + bytes / LEAST_BYTES_A_SECOND) * SECOND;
}

void connection_enter(struct connection *connection, enum connection_state state)
{
	if (connection->state != CLOSING)
		connection->state = state;
	connection->since = now();
	connection_allow(connection, 0);
}

bool connection_is_gone(const struct connection *connection)
{
	return poll(&(struct pollfd){ connection->fd, POLLRDHUP }, 1, 0) > 0;
}

void connections_expire(void)
{
	struct connection *connection;
	int64_t time = now();
	char byte;

	LIST_FOREACH(connection, &connections, link) {
		bool is_late = time > connection->deadline;

		if (connection->state == WAITING || connection->state == CLOSING)
			continue;
		if (is_late && connection->state != IDLE)
			interrupt(connection, TOO_SLOW, "the client is too slow (see --timeout)");
		/* libmicrohttpd misses the end of a stream that arrives together with data. */
		else if (is_late || (connection->state != SENDING &&
				     !recv(connection->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT)))
			hang_up(connection);
	}
}

void connections_abandon(void)
{
	struct connection *connection;

	LIST_FOREACH(connection, &connections, link)
		if (connection->state == RECEIVING || connection->state == WAITING)
			interrupt(connection, UNAVAILABLE, STOPPING);
}
