/* SPDX-License-Identifier: MIT */
/* The server's state. One thread owns all of it. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <netinet/in.h>
#include <signal.h>

#include "instance.h"

enum phase { UNUSED, READING_FRAME, READING_BODY, RUNNING, WRITING };

/*
 * A peer is an IP address, or a user of the Unix socket. The struct has no padding, for memcmp().
 */
struct peer {
	int family;
	uid_t user;
	struct in_addr ipv4;
	struct in6_addr ipv6;
};

/*
 * A connection has one request at a time and its own memory, so a slow client delays only itself.
 */
struct connection {
	struct request request; /* first, so that a request can be cast to its connection */
	enum phase phase;
	int fd, passed_fd;
	struct peer peer;
	double active_at; /* when it was accepted, or last had an answer */

	struct frame frame;
	uint8_t *message;    /* the frame that is arriving, or the answer that is leaving */
	size_t bytes, moved; /* the bytes to move in this phase, and those moved so far */
	bool is_last_answer;

	lt_buffer *buffer; /* the client's if `is_attached`, and else ours, for bodies */
	bool is_attached;
	size_t extra_bytes; /* what its buffer has taken from the server's `spare_bytes` */
};

/* An epoll event's data is SOURCE(kind, index), which says where the event comes from. */
enum source { FROM_SIGNAL, FROM_LISTENER, FROM_INSTANCE, FROM_CONNECTION };
#define SOURCE(kind, index) ((uint64_t)(index) << 2 | (kind))

struct server {
	const struct model *model;
	struct instance *instances;
	int instance_count;
	struct requests waiting;

	struct connection *connections;
	int max_connections, max_per_peer, connection_count;
	int patience; /* in seconds */

	/*
	 * Each connection is guaranteed `share_bytes` of the memlock limit. Larger buffers draw on
	 * `spare_bytes`, which is the rest.
	 */
	size_t share_bytes, spare_bytes;

	int epoll, listeners[2], listener_count;
	const char *socket_path;
	bool is_stopping;
};

/* In connection.c. `wanted` is 0 for as many connections as the limits allow. */
void connections_open(struct server *server, int wanted);
void connections_close(struct server *server);
void connection_accept(struct server *server, int listener);
void connection_advance(struct server *server, struct connection *connection);
void connection_close(struct server *server, struct connection *connection);
void connection_expect_body(struct connection *connection);

/* Write the body to answer_body(), which has room for MAX_TEXT or an output, then call answer(). */
#define MAX_TEXT 1024
void *answer_body(const struct connection *connection);
void answer(struct connection *connection, enum status status, size_t body_bytes);
__attribute__((format(printf, 3, 4))) void answer_text(struct connection *connection,
						       enum status status, const char *format, ...);

/* In request.c. Each handler moves the connection to another phase. */
void handle_frame(struct server *server, struct connection *connection);
void handle_body(struct server *server, struct connection *connection);
void handle_result(struct server *server, struct connection *connection);
void drop_buffer(struct server *server, struct connection *connection);

/* In listen.c. These print where they listen. */
int listen_on_tcp(const char *host, int port);
int listen_on_unix(const char *path);

/*
 * In loop.c. After one of `signals` arrives, it answers the requests that it has read and closes
 * the connections.
 */
void serve(struct server *server, const sigset_t *signals);

#endif
